import type { Directory } from "../scheduling/directory";
import type { Clock, Remote } from "../scheduling/fleet";
import type { Fleet } from "../scheduling/ticket";
import type { PodDirectory } from "./directory/pod-directory";
import type { PendingTable } from "./directory/tables";
import type { FleetIndex } from "./fleet/fleet-index";
import type { IndexShard } from "./fleet/index-shard";
import type { NodeLedger } from "./ledger/node-ledger";
import type { LedgerReads } from "./ledger/reads";
import type { Caller } from "./ledger/stored-ledger";
import type { LedgerWrites } from "./ledger/writes";
import { type Answer, call, remote } from "./rpc";

export interface Env {
  NODE_LEDGER: DurableObjectNamespace<NodeLedger>;
  FLEET_INDEX: DurableObjectNamespace<FleetIndex>;
  POD_DIRECTORY: DurableObjectNamespace<PodDirectory>;
  PORTLEDGER_ADMIN_TOKEN?: string | null;
  PORTLEDGER_PREVIOUS_ADMIN_TOKEN?: string | null;
}

export const CLOCK: Clock = { now: () => Date.now(), newUid: () => crypto.randomUUID() };

export function readsOf(env: Env, caller: Caller): Remote<LedgerReads> {
  const what = `the ledger of node ${caller.node}`;
  return remote(what, true, (sent) => env.NODE_LEDGER.getByName(caller.node).read(caller, sent));
}

/** A write is `repeatable` if it is a dry run, or if doing it twice does what doing it once does. */
export function writesOf(env: Env, caller: Caller, repeatable = false): Remote<LedgerWrites> {
  const what = `the ledger of node ${caller.node}`;
  return remote(what, repeatable, (sent) =>
    env.NODE_LEDGER.getByName(caller.node).write(caller, sent),
  );
}

/** Without `upgrade`, it only says why a watch would fail. */
export function watchOf(
  env: Env,
  caller: Caller,
  since: number | undefined,
  upgrade: boolean,
): Promise<WebSocket> {
  const url = `http://ledger/?${new URLSearchParams({ watch: JSON.stringify([caller, since]) })}`;
  const open = async (): Promise<Answer<WebSocket>> => {
    const stub = env.NODE_LEDGER.getByName(caller.node);
    const response = await stub.fetch(url, { headers: upgrade ? { Upgrade: "websocket" } : {} });
    return response.webSocket ? { ok: true, value: response.webSocket } : response.json();
  };
  return call(`the ledger of node ${caller.node}`, open, true);
}

/** Whatever a caller does to the index, it can do again. */
export function indexOf(env: Env, shard: number): Remote<IndexShard> {
  const what = `shard ${shard} of the fleet index`;
  return remote(what, true, (sent) => env.FLEET_INDEX.getByName(`${shard}`).call(sent));
}

export function directoryOf(env: Env, shard: number, repeatable = false): Remote<Directory> {
  const what = `shard ${shard} of the pod directory`;
  return remote(what, repeatable, (sent) =>
    env.POD_DIRECTORY.getByName(`${shard}`).call(shard, sent),
  );
}

/** Remembering a pod twice does no harm. */
export function pendingOf(env: Env, shard: number): Remote<PendingTable> {
  const what = `shard ${shard} of the pod directory`;
  return remote(what, true, (sent) => env.POD_DIRECTORY.getByName(`${shard}`).callPending(sent));
}

export function fleetOf(env: Env): Fleet {
  return {
    ...CLOCK,
    random: Math.random,
    view: (shard) => indexOf(env, shard),
    directory: (shard, repeatable) => directoryOf(env, shard, repeatable),
    findNamesakes: (node, pods) => readsOf(env, { node, role: "admin" }).findNamesakes(pods),
    readPods: (node, pods) => readsOf(env, { node, role: "admin" }).getPods(pods),
  };
}
