import { unavailable } from "../core/errors";
import type { Run } from "../core/ledger/resume";
import { quote } from "../core/text";
import type { Clock } from "../placement/fleet";
import type { DirectoryStub, IndexStub, LedgerStub } from "./rpc/methods";

interface Namespace<Stub> extends Pick<DurableObjectNamespace, "idFromName" | "idFromString"> {
  get(id: DurableObjectId): Stub;
  getByName(name: string, options: DurableObjectNamespaceGetDurableObjectOptions): Stub;
}

export interface Env {
  NODE_LEDGER: Namespace<LedgerStub>;
  FLEET_INDEX: Namespace<IndexStub>;
  POD_DIRECTORY: Namespace<DirectoryStub>;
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
export function locationOf(env: Env): DurableObjectLocationHint | undefined {
  const given = env.PORTLEDGER_LOCATION?.trim().toLowerCase();
  const location = LOCATIONS.find((each) => each === given);
  if (location || !given) return location;
  throw unavailable(
    `PORTLEDGER_LOCATION is ${quote(given)}, and must be one of ${LOCATIONS.join(", ")}`,
  );
}
