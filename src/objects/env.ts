import type { Directory } from "../scheduling/directory";
import type { Clock, Remote } from "../scheduling/fleet";
import type { PlacingFleet } from "../scheduling/placement";
import type { Workloads } from "../scheduling/workloads/workloads";
import type { ObjectClass } from "./data-folder";
import { fileOf } from "./data-folder";
import type { PodDirectory } from "./directory/pod-directory";
import type { PendingTable } from "./directory/tables";
import type { FleetIndex } from "./fleet/fleet-index";
import type { IndexShard } from "./fleet/index-shard";
import { FLEET_VIEW } from "./fleet/isolate-view";
import type { NodeLedger } from "./ledger/node-ledger";
import type { LedgerReads } from "./ledger/reads";
import type { Caller } from "./ledger/stored-ledger";
import type { LedgerWrites } from "./ledger/writes";
import type { Callee } from "./rpc";
import { type Answer, call, remote } from "./rpc";

export interface Env {
  NODE_LEDGER: DurableObjectNamespace<NodeLedger>;
  FLEET_INDEX: DurableObjectNamespace<FleetIndex>;
  POD_DIRECTORY: DurableObjectNamespace<PodDirectory>;
  /** The folder of the objects' files, under `portledger serve`. */
  DATA_FOLDER?: Fetcher;
  PORTLEDGER_ADMIN_TOKEN?: string | null;
  PORTLEDGER_PREVIOUS_ADMIN_TOKEN?: string | null;
}

export const CLOCK: Clock = { now: () => Date.now(), newUid: () => crypto.randomUUID() };

function ledgerOf(env: Env, { node }: Caller): Callee {
  const remedy = `delete the node by force (portledger delete node ${node} --force), and then import it from a backup`;
  return {
    what: `the ledger of node ${node}`,
    advice: () => damaged(env, "NodeLedger", env.NODE_LEDGER, node, remedy),
  };
}

function indexShardOf(env: Env, shard: number): Callee {
  const advice = (): string =>
    damaged(
      env,
      "FleetIndex",
      env.FLEET_INDEX,
      `${shard}`,
      "rebuild it with POST /v1/fleet/rebuild",
    );
  return { what: `shard ${shard} of the fleet index`, advice };
}

function directoryShardOf(env: Env, shard: number): Callee {
  const advice = (): string =>
    damaged(
      env,
      "PodDirectory",
      env.POD_DIRECTORY,
      `${shard}`,
      "stop the service, remove that file, and start it again",
    );
  return { what: `shard ${shard} of the pod directory`, advice };
}

function damaged(
  env: Env,
  type: ObjectClass,
  objects: Pick<DurableObjectNamespace, "idFromName">,
  name: string,
  remedy: string,
): string {
  return env.DATA_FOLDER
    ? `see the log: if ${fileOf(type, objects.idFromName(name))} is damaged, ${remedy}`
    : "see the log";
}

export function readsOf(env: Env, caller: Caller): Remote<LedgerReads> {
  return remote(ledgerOf(env, caller), true, (sent) =>
    env.NODE_LEDGER.getByName(caller.node).read(caller, sent),
  );
}

/** A write is `repeatable` if it is a dry run, or if doing it twice does what doing it once does. */
export function writesOf(env: Env, caller: Caller, repeatable = false): Remote<LedgerWrites> {
  return remote(ledgerOf(env, caller), repeatable, (sent) =>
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
  return call(ledgerOf(env, caller), open, true);
}

/** Whatever a caller does to the index, it can do again. */
export function indexOf(env: Env, shard: number): Remote<IndexShard> {
  return remote(indexShardOf(env, shard), true, (sent) =>
    env.FLEET_INDEX.getByName(`${shard}`).call(shard, sent),
  );
}

export function directoryOf(env: Env, shard: number, repeatable = false): Remote<Directory> {
  return remote(directoryShardOf(env, shard), repeatable, (sent) =>
    env.POD_DIRECTORY.getByName(`${shard}`).call(shard, sent),
  );
}

/** Remembering a pod twice does no harm. */
export function pendingOf(env: Env, shard: number): Remote<PendingTable> {
  return remote(directoryShardOf(env, shard), true, (sent) =>
    env.POD_DIRECTORY.getByName(`${shard}`).callPart(shard, "pending", sent),
  );
}

export function workloadsOf(env: Env, shard: number, repeatable = false): Remote<Workloads> {
  return remote(directoryShardOf(env, shard), repeatable, (sent) =>
    env.POD_DIRECTORY.getByName(`${shard}`).callPart(shard, "workloads", sent),
  );
}

export function fleetOf(env: Env): PlacingFleet {
  return {
    ...CLOCK,
    random: Math.random,
    view: FLEET_VIEW,
    index: (shard) => indexOf(env, shard),
    directory: (shard, repeatable) => directoryOf(env, shard, repeatable),
    findNamesakes: (node, pods) => readsOf(env, { node, role: "admin" }).findNamesakes(pods),
    readPods: (node, pods) => readsOf(env, { node, role: "admin" }).getPods(pods),
  };
}
