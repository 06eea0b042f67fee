// The objects, by name, as their callers see them.

import type { DirectoryCalls } from "../../placement/directory";
import type { Remote } from "../../placement/fleet";
import type { PlacingFleet } from "../../placement/placement";
import { shardOf } from "../../placement/shards";
import { DURABLE_OBJECTS } from "../../protocol/bindings";
import type { Allocator } from "../../workloads/allocator";
import type { Workloads } from "../../workloads/workloads";
import type { ConfigCalls } from "../directory/config-table";
import type { TicketLog } from "../directory/ticket-log";
import type { TokenTable } from "../directory/token-table";
import { CLOCK, type Env, locationOf } from "../env";
import type { IndexShard } from "../index/index-shard";
import { FLEET_VIEW } from "../index/isolate-view";
import type { LedgerReads } from "../ledger/reads";
import type { Caller } from "../ledger/stored-ledger";
import type { Stream } from "../ledger/watchers";
import type { LedgerWrites } from "../ledger/writes";
import { fileOf } from "../storage/data-folder";
import { lacksRoom } from "../storage/disk";
import { type Callee, call, remote } from "./call";
import type { Answer } from "./message";
import {
  ALLOCATOR,
  CONFIGS,
  DIRECTORY,
  type DirectoryStub,
  INDEX,
  type IndexStub,
  LEDGER_READS,
  LEDGER_WRITES,
  type LedgerStub,
  PENDING_PODS,
  type PendingCalls,
  TICKETS,
  TOKENS,
  WORKLOADS,
} from "./methods";

type Patience = Pick<Callee<unknown>, "optional" | "inBackground">;
export const IN_BACKGROUND: Patience = { inBackground: true };
export const OPTIONAL: Patience = { optional: true };

/** `remedy` is for a damaged file. */
function calleeOf<B extends keyof typeof DURABLE_OBJECTS>(
  env: Env,
  binding: B,
  name: string,
  what: string,
  remedy: string,
): Callee<ReturnType<Env[B]["get"]>> {
  const locationHint = locationOf(env);
  return {
    what,
    inCluster: env.PORTLEDGER_CLUSTER !== undefined,
    keepsEveryAnswer: binding === "NODE_LEDGER",
    stub: () => env[binding].getByName(name, { locationHint }) as ReturnType<Env[B]["get"]>,
    lacksRoom: () => lacksRoom(env.PORTLEDGER_DATA),
    advice: () =>
      env.PORTLEDGER_DATA
        ? `see the log: if ${fileOf(DURABLE_OBJECTS[binding], env[binding].idFromName(name))} is damaged, ${remedy}`
        : "see the log",
  };
}

export function ledgerOf(env: Env, node: string): Callee<LedgerStub> {
  const remedy = `delete the node by force (portledger delete node ${node} --force), and then import it from a backup`;
  return calleeOf(env, "NODE_LEDGER", node, `the ledger of node ${node}`, remedy);
}

export function indexShardOf(env: Env, shard: number): Callee<IndexStub> {
  const remedy = "rebuild it with POST /v1/fleet/rebuild";
  return calleeOf(env, "FLEET_INDEX", `${shard}`, `shard ${shard} of the fleet index`, remedy);
}

function directoryShardOf(env: Env, shard: number): Callee<DirectoryStub> {
  const remedy = "stop the service, remove that file, and start it again";
  return calleeOf(env, "POD_DIRECTORY", `${shard}`, `shard ${shard} of the pod directory`, remedy);
}

export function readsOf(env: Env, caller: Caller, patience?: Patience): Remote<LedgerReads> {
  return remote(LEDGER_READS, { ...ledgerOf(env, caller.node), ...patience }, { caller });
}

export function writesOf(env: Env, caller: Caller, patience?: Patience): Remote<LedgerWrites> {
  return remote(LEDGER_WRITES, { ...ledgerOf(env, caller.node), ...patience }, { caller });
}

/** RPC cannot carry a WebSocket, so the arguments go in a URL. Without `upgrade`, it only says why one would fail. */
export function streamOf(
  env: Env,
  caller: Caller,
  stream: Stream,
  upgrade: boolean,
): Promise<Response> {
  return call(ledgerOf(env, caller.node), "read", async (ledger, header) => {
    const query = new URLSearchParams({ call: JSON.stringify({ ...header, caller, stream }) });
    const headers = upgrade && stream.kind !== "log" ? { Upgrade: "websocket" } : undefined;
    const response = await ledger.fetch(`http://ledger/?${query}`, { headers });
    const isAnswer = response.headers.get("Content-Type")?.includes("json");
    return isAnswer ? response.json<Answer<Response>>() : { ok: true, value: response };
  });
}

export function closeWatches(env: Env, node: string, tokenId: string): Promise<void> {
  return call(ledgerOf(env, node), "idempotent", (ledger, header) =>
    ledger.closeWatches(header, tokenId),
  );
}

export function indexOf(env: Env, shard: number, patience?: Patience): Remote<IndexShard> {
  return remote(INDEX, { ...indexShardOf(env, shard), ...patience }, {});
}

export function directoryOf(env: Env, shard: number, patience?: Patience): Remote<DirectoryCalls> {
  return remote(DIRECTORY, { ...directoryShardOf(env, shard), ...patience }, {});
}

export function pendingOf(env: Env, shard: number): Remote<PendingCalls> {
  return remote(PENDING_PODS, directoryShardOf(env, shard), {});
}

export function ticketsOf(env: Env): Remote<TicketLog> {
  return remote(TICKETS, directoryShardOf(env, 0), {});
}

export function workloadsOf(env: Env, shard: number, patience?: Patience): Remote<Workloads> {
  return remote(WORKLOADS, { ...directoryShardOf(env, shard), ...patience }, {});
}

export function allocatorOf(env: Env, shard: number): Remote<Allocator> {
  return remote(ALLOCATOR, directoryShardOf(env, shard), {});
}

export function configShardOf(env: Env, shard: number, patience?: Patience): Remote<ConfigCalls> {
  return remote(CONFIGS, { ...directoryShardOf(env, shard), ...patience }, {});
}

/** One shard has all of a namespace's, so a pod's bundle is of one moment. */
export function configsOf(env: Env, namespace: string, patience?: Patience): Remote<ConfigCalls> {
  return configShardOf(env, shardOf(namespace), patience);
}

export function tokensOf(env: Env, patience?: Patience): Remote<TokenTable> {
  const remedy = "stop the service, remove that file, start it again, and import a backup";
  const callee = calleeOf(env, "POD_DIRECTORY", "tokens", "the list of tokens", remedy);
  return remote(TOKENS, { ...callee, ...patience }, {});
}

export function fleetOf(env: Env): PlacingFleet {
  const readsOn = (node: string): Remote<LedgerReads> =>
    readsOf(env, { node, role: "admin" }, OPTIONAL);
  const isAway = (shard: number): Promise<boolean> =>
    directoryOf(env, shard, OPTIONAL)
      .list({ limit: 1 })
      .then(
        () => false,
        () => true,
      );
  return {
    ...CLOCK,
    random: Math.random,
    view: FLEET_VIEW,
    index: (shard) => indexOf(env, shard, OPTIONAL),
    directory: (shard) => directoryOf(env, shard),
    isAway: env.PORTLEDGER_CLUSTER && isAway,
    getAbsence: (node) => readsOn(node).getAbsence(),
    findHolder: (node, claims) => readsOn(node).findHolder(claims),
    findNamesakes: (node, pods) => readsOn(node).findNamesakes(pods),
    readPods: (node, pods) => readsOn(node).getPods(pods),
  };
}
