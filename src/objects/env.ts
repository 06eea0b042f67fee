import type { Role } from "../core/values";
import type { Fleet } from "../scheduling/placement";
import type { PodDirectory } from "./directory/pod-directory";
import type { FleetIndex } from "./fleet/fleet-index";
import type { NodeLedger } from "./ledger/node-ledger";
import { type Remote, remote } from "./rpc";

export interface Env {
  NODE_LEDGER: DurableObjectNamespace<NodeLedger>;
  FLEET_INDEX: DurableObjectNamespace<FleetIndex>;
  POD_DIRECTORY: DurableObjectNamespace<PodDirectory>;
  PORTLEDGER_ADMIN_TOKEN?: string | null;
  PORTLEDGER_PREVIOUS_ADMIN_TOKEN?: string | null;
}

/** Who calls on which ledger. The ledger checks it, so that revocation costs no extra call. */
export interface Caller {
  node: string;
  role: Role;
  /** Of a node token. */
  epoch?: number;
  expiresAt?: number;
}

export function ledgerOf(
  env: Env,
  caller: Caller,
  repeatable = false,
): Remote<NodeLedger, [Caller]> {
  const stub = (): object => env.NODE_LEDGER.getByName(caller.node);
  return remote(`the ledger of node ${caller.node}`, stub, [caller], repeatable);
}

/** Whatever a caller does to the index, it can do again. */
export function indexOf(env: Env, shard: number): Remote<FleetIndex> {
  return remote(
    `shard ${shard} of the fleet index`,
    () => env.FLEET_INDEX.getByName(`${shard}`),
    [],
    true,
  );
}

export function directoryOf(env: Env, shard: number): Remote<PodDirectory, [number]> {
  return remote(
    `shard ${shard} of the pod directory`,
    () => env.POD_DIRECTORY.getByName(`${shard}`),
    [shard],
  );
}

export function fleetOf(env: Env): Fleet {
  return {
    random: Math.random,
    view: (shard) => indexOf(env, shard),
    directory: (shard) => directoryOf(env, shard),
  };
}
