import { unavailable } from "../core/errors";
import type { Run } from "../core/ledger/resume";
import { quote } from "../core/text";
import type { Directory } from "../placement/directory";
import type { Clock, Remote } from "../placement/fleet";
import type { PlacingFleet } from "../placement/placement";
import { DURABLE_OBJECTS } from "../protocol/bindings";
import type { Workloads } from "../workloads/workloads";
import type { DirectoryPart, PodDirectory } from "./directory/pod-directory";
import type { PendingTable } from "./directory/tables";
import type { TokenTable } from "./directory/token-table";
import type { FleetIndex } from "./index/fleet-index";
import type { IndexShard } from "./index/index-shard";
import { FLEET_VIEW } from "./index/isolate-view";
import type { NodeLedger } from "./ledger/node-ledger";
import type { LedgerReads } from "./ledger/reads";
import type { Caller } from "./ledger/stored-ledger";
import type { LedgerWrites } from "./ledger/writes";
import type { Callee, CallTerms } from "./rpc/call";
import { type Answer, call, remote } from "./rpc/call";
import { fileOf } from "./storage/data-folder";
import { lacksRoom } from "./storage/disk";
import { newIdempotencyKey } from "./storage/idempotency";

export interface Env {
  NODE_LEDGER: DurableObjectNamespace<NodeLedger>;
  FLEET_INDEX: DurableObjectNamespace<FleetIndex>;
  POD_DIRECTORY: DurableObjectNamespace<PodDirectory>;
  /** The folder of the objects' files, under a single `portledger serve`. */
  PORTLEDGER_DATA?: Fetcher;
  /** This instance's port for its peers, under `portledger serve --cluster`. */
  PORTLEDGER_CLUSTER?: Fetcher;
  /** When `portledger serve` started this process, in milliseconds. */
  PORTLEDGER_STARTED_AT?: string | null;
  PORTLEDGER_ADMIN_TOKEN?: string | null;
  PORTLEDGER_PREVIOUS_ADMIN_TOKEN?: string | null;
  /** Set by `miniflareOptions`, whose admin token may be a short one. */
  PORTLEDGER_TESTING?: string | null;
  /** The region in which Cloudflare should make new objects. */
  PORTLEDGER_LOCATION?: string | null;
}

export const CLOCK: Clock = { now: () => Date.now(), newUid: () => crypto.randomUUID() };

export function runOf({ PORTLEDGER_STARTED_AT, PORTLEDGER_CLUSTER }: Env): Run | undefined {
  const startedAt = Number(PORTLEDGER_STARTED_AT);
  return startedAt ? { startedAt, inCluster: PORTLEDGER_CLUSTER !== undefined } : undefined;
}

const LOCATIONS: readonly DurableObjectLocationHint[] = [
  "wnam",
  "enam",
  "sam",
  "weur",
  "eeur",
  "apac",
  "apac-ne",
  "apac-se",
  "oc",
  "afr",
  "me",
];

/** An object never moves, so a misspelt region must not be passed over. */
function locationOf(env: Env): DurableObjectLocationHint | undefined {
  const given = env.PORTLEDGER_LOCATION?.trim().toLowerCase();
  const location = LOCATIONS.find((each) => each === given);
  if (location || !given) return location;
  throw unavailable(
    `PORTLEDGER_LOCATION is ${quote(given)}, and must be one of ${LOCATIONS.join(", ")}`,
  );
}

type Binding = keyof typeof DURABLE_OBJECTS;

/** `remedy` is for a damaged file. */
function calleeOf<B extends Binding>(
  env: Env,
  binding: B,
  name: string,
  what: string,
  remedy: string,
): Callee<ReturnType<Env[B]["getByName"]>> {
  const locationHint = locationOf(env);
  return {
    what,
    inCluster: env.PORTLEDGER_CLUSTER !== undefined,
    stub: () => env[binding].getByName(name, { locationHint }) as ReturnType<Env[B]["getByName"]>,
    lacksRoom: () => lacksRoom(env.PORTLEDGER_DATA),
    advice: () =>
      env.PORTLEDGER_DATA
        ? `see the log: if ${fileOf(DURABLE_OBJECTS[binding], env[binding].idFromName(name))} is damaged, ${remedy}`
        : "see the log",
  };
}

export function ledgerOf(env: Env, node: string): Callee<DurableObjectStub<NodeLedger>> {
  const remedy = `delete the node by force (portledger delete node ${node} --force), and then import it from a backup`;
  return calleeOf(env, "NODE_LEDGER", node, `the ledger of node ${node}`, remedy);
}

export function indexShardOf(env: Env, shard: number): Callee<DurableObjectStub<FleetIndex>> {
  return calleeOf(
    env,
    "FLEET_INDEX",
    `${shard}`,
    `shard ${shard} of the fleet index`,
    "rebuild it with POST /v1/fleet/rebuild",
  );
}

const READING: CallTerms = { repeatable: true, readOnly: true };

export function readsOf(env: Env, caller: Caller, optional = false): Remote<LedgerReads> {
  return remote((sent) =>
    call(ledgerOf(env, caller.node), (ledger, tryId) => ledger.read(caller, sent, tryId), {
      ...READING,
      optional,
    }),
  );
}

const ALWAYS_REPEATABLE: ReadonlySet<string> = new Set<keyof LedgerWrites>([
  "report",
  "renew",
  "guard",
  "bind",
  "resolve",
  "applyReplicaOrder",
  "restore",
]);

/** In a cluster any write can be sent again, since the ledger stores its answer in the same commit. */
export function writesOf(env: Env, caller: Caller, repeatable = false): Remote<LedgerWrites> {
  return remote(([method, args]) => {
    const id = env.PORTLEDGER_CLUSTER && newIdempotencyKey();
    return call(
      ledgerOf(env, caller.node),
      (ledger, tryId) => ledger.write(caller, [method, args, id], tryId),
      {
        repeatable: repeatable || id !== undefined || ALWAYS_REPEATABLE.has(method),
      },
    );
  });
}

/** Without `upgrade`, it only says why a watch would fail. */
export function watchOf(
  env: Env,
  caller: Caller,
  since: number | undefined,
  upgrade: boolean,
): Promise<WebSocket> {
  const open = async (
    ledger: DurableObjectStub<NodeLedger>,
    tryId?: string,
  ): Promise<Answer<WebSocket>> => {
    const url = `http://ledger/?${new URLSearchParams({ watch: JSON.stringify({ caller, since, tryId }) })}`;
    const response = await ledger.fetch(url, { headers: upgrade ? { Upgrade: "websocket" } : {} });
    return response.webSocket ? { ok: true, value: response.webSocket } : response.json();
  };
  return call(ledgerOf(env, caller.node), open, READING);
}

export function closeWatches(env: Env, node: string, tokenId: string): Promise<void> {
  return call(ledgerOf(env, node), (ledger, tryId) => ledger.closeWatches(tokenId, tryId), READING);
}

/** Whatever a caller does to the index, it can do again. */
export function indexOf(env: Env, shard: number, optional = false): Remote<IndexShard> {
  return remote((sent) =>
    call(indexShardOf(env, shard), (index, tryId) => index.call(shard, sent, tryId), {
      ...READING,
      optional,
    }),
  );
}

const DIRECTORY_READS = new Set([
  "find",
  "list",
  "get",
  "backUp",
  "recall",
  "listRefusals",
  "listLabels",
]);

function partOf<Service>(
  env: Env,
  shard: number,
  part: DirectoryPart,
  terms: CallTerms,
): Remote<Service> {
  const remedy = "stop the service, remove that file, and start it again";
  return remote(([method, args]) => {
    // Here a stored answer takes a commit of its own.
    const id = env.PORTLEDGER_CLUSTER && !terms.repeatable ? newIdempotencyKey() : undefined;
    return call(
      calleeOf(env, "POD_DIRECTORY", `${shard}`, `shard ${shard} of the pod directory`, remedy),
      (directory, tryId) => directory.call(shard, part, [method, args, id], tryId),
      {
        ...terms,
        repeatable: terms.repeatable || id !== undefined,
        readOnly: DIRECTORY_READS.has(method),
      },
    );
  });
}

export function directoryOf(env: Env, shard: number, repeatable = false): Remote<Directory> {
  return partOf(env, shard, "pods", { repeatable });
}

/** Remembering a pod twice does no harm. */
export function pendingOf(env: Env, shard: number): Remote<PendingTable> {
  return partOf(env, shard, "pending", { repeatable: true });
}

export function workloadsOf(env: Env, shard: number, repeatable = false): Remote<Workloads> {
  return partOf(env, shard, "workloads", { repeatable });
}

/** Whatever a caller does to the tokens, it can do again. */
export function tokensOf(env: Env, optional = false): Remote<TokenTable> {
  const remedy = "stop the service, remove that file, start it again, and import a backup";
  return remote((sent) =>
    call(
      calleeOf(env, "POD_DIRECTORY", "tokens", "the list of tokens", remedy),
      (directory, tryId) => directory.tokens(sent, tryId),
      { repeatable: true, readOnly: sent[0].startsWith("list"), optional },
    ),
  );
}

export function fleetOf(env: Env): PlacingFleet {
  const readsOn = (node: string): Remote<LedgerReads> =>
    readsOf(env, { node, role: "admin" }, true);
  return {
    ...CLOCK,
    random: Math.random,
    view: FLEET_VIEW,
    index: (shard) => indexOf(env, shard, true),
    directory: (shard, repeatable) => directoryOf(env, shard, repeatable),
    isAway:
      env.PORTLEDGER_CLUSTER &&
      ((shard) =>
        partOf<Directory>(env, shard, "pods", { repeatable: true, optional: true })
          .list({ limit: 1 })
          .then(
            () => false,
            () => true,
          )),
    getAbsence: (node) => readsOn(node).getAbsence(),
    findNamesakes: (node, pods) => readsOn(node).findNamesakes(pods),
    readPods: (node, pods) => readsOn(node).getPods(pods),
  };
}
