// Every call between objects, and whether it may be sent again. See `RPC_VERSION` before you change one.

import { areNamed } from "../../core/pod/submission";
import type { DirectoryCalls } from "../../placement/directory";
import type { Allocator } from "../../workloads/allocator";
import type { Workloads } from "../../workloads/workloads";
import type { ConfigCalls } from "../directory/config-table";
import type { PendingTable } from "../directory/tables";
import type { TicketLog } from "../directory/ticket-log";
import type { TokenTable } from "../directory/token-table";
import type { IndexShard } from "../index/index-shard";
import type { LedgerReads } from "../ledger/reads";
import type { LedgerLabel } from "../ledger/sql-store";
import type { Caller } from "../ledger/stored-ledger";
import type { LedgerWrites } from "../ledger/writes";
import type { Answer, Effect, Exposed, Header, MethodTable } from "./message";

export type PendingCalls = Omit<PendingTable, "expire">;

const idempotentIf = (condition: boolean | undefined): Effect =>
  condition ? "idempotent" : "once";

export const LEDGER_READS: MethodTable<LedgerReads> = {
  getNode: "read",
  getPod: "read",
  getPods: "read",
  listPods: "read",
  listEndpoints: "read",
  listPorts: "read",
  findPorts: "read",
  findPods: "read",
  listReplicas: "read",
  inspect: "read",
  findHolder: "read",
  findUnseen: "read",
  findNamesakes: "read",
  listEvents: "read",
  listRefusals: "read",
  getKubeletManifest: "read",
  getFeed: "read",
  getAbsence: "read",
  getTokenEpoch: "read",
  getSummary: "read",
  getBackup: "read",
};

export const LEDGER_WRITES: MethodTable<LedgerWrites> = {
  admit: (pods, { dryRun }) => idempotentIf(dryRun || areNamed(pods)),
  putPod: "once",
  deletePod: "once",
  writeStatus: "once",
  renew: "idempotent",
  putNode: "once",
  patchNode: "once",
  deleteNode: "once",
  report: "idempotent",
  forgetReporter: "once",
  bind: "idempotent",
  resolve: "idempotent",
  applyReplicaOrder: "idempotent",
  allocate: "idempotent",
  guard: "idempotent",
  leaveCluster: "once",
  join: "once",
  leave: "once",
  restore: "idempotent",
  issueToken: "idempotent",
  revokeTokens: "once",
};

export const INDEX: MethodTable<IndexShard> = {
  publish: "idempotent",
  changes: "read",
  listNames: "read",
  lookUp: "read",
  bury: "idempotent",
  listNodes: "read",
  listProblems: "read",
  noteShedding: "idempotent",
  findPods: "read",
  listPorts: "read",
  countPorts: "read",
  listRefusing: "read",
  listEndpoints: "read",
  findObstacles: "read",
  refresh: "idempotent",
};

export const DIRECTORY: MethodTable<DirectoryCalls> = {
  create: (pods, { dryRun }) => idempotentIf(dryRun || areNamed(pods)),
  find: "read",
  list: "read",
  listRefusals: "read",
  bind: "once",
  // A repeat finds its pods, unless their names were made up: they would then look taken.
  place: (asked) => idempotentIf(asked.every(({ pod }) => pod.uid || !pod.generateName)),
  delete: "once",
  released: "idempotent",
  restore: "once",
};

export const PENDING_PODS: MethodTable<PendingCalls> = {
  remember: "idempotent",
  recall: "read",
};

export const TICKETS: MethodTable<TicketLog> = { offerTickets: "idempotent" };

export const WORKLOADS: MethodTable<Workloads> = {
  getWorkload: "read",
  listWorkloads: "read",
  listProblems: "read",
  listHosts: "read",
  putWorkload: ({ resourceVersion }, dryRun) => idempotentIf(dryRun || !resourceVersion),
  listRevisions: "read",
  undoWorkload: "once",
  deleteWorkload: "once",
  replicasChanged: "idempotent",
  configChanged: "idempotent",
  listLabels: "read",
  wake: "idempotent",
  backUpWorkloads: "read",
  restoreWorkloads: "idempotent",
};

export const ALLOCATOR: MethodTable<Allocator> = {
  allocate: "idempotent",
};

export const CONFIGS: MethodTable<ConfigCalls> = {
  getConfig: "read",
  listConfigs: "read",
  putConfig: "idempotent",
  deleteConfig: "once",
  resolveConfig: "read",
  restoreConfigs: "idempotent",
  announceConfigs: "idempotent",
};

export const TOKENS: MethodTable<TokenTable> = {
  addToken: "idempotent",
  listTokens: "read",
  listRevoked: "read",
  revokeToken: "idempotent",
  isUnspent: "read",
  spend: "once",
  forgetNode: "idempotent",
  keepTombstones: "idempotent",
  listTombstones: "read",
  noteWatch: "idempotent",
  restoreTokens: "idempotent",
};

export type LedgerHeader = Header & { caller: Caller };

/** Without a header, since repair must reach an object whatever it runs. */
interface AnyStub {
  ping(tryId: string): Promise<boolean>;
  wipe(): Promise<void>;
}

export interface LedgerStub
  extends AnyStub,
    Pick<Fetcher, "fetch">,
    Exposed<LedgerReads, LedgerHeader>,
    Exposed<LedgerWrites, LedgerHeader> {
  closeWatches(header: Header, tokenId: string): Promise<Answer<void>>;
  label(): Promise<LedgerLabel | undefined>;
}

export interface IndexStub extends AnyStub, Exposed<IndexShard> {}

export interface DirectoryStub
  extends AnyStub,
    Exposed<DirectoryCalls>,
    Exposed<PendingCalls>,
    Exposed<TicketLog>,
    Exposed<Workloads>,
    Exposed<Allocator>,
    Exposed<ConfigCalls>,
    Exposed<TokenTable> {}
