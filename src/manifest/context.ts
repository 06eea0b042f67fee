import type { JsonObject } from "../core/json";
import type { Location } from "../core/location";
import type { Workload } from "../core/pod/workload";
import type { Claim } from "../core/values";

/** A workload, with what the edge needs beside: the pod to store, and where it was written. */
export interface ReadWorkload extends Workload {
  /** A Pod without its name, namespace, status and whatever else the ledger fills in. */
  manifest: JsonObject & { metadata: JsonObject; spec: JsonObject };
  bytes: number;
  served: boolean;
  status?: unknown;
  uid?: string;
  resourceVersion?: string;
  where: Location;
  claimLocations: { claim: Claim; where: Location }[];
}

export interface ReadContext {
  /** For documents that name none. */
  namespace: string;
  /** Whether a running pod's status counts, as it does in a check. */
  facts: boolean;
  /** About the input as a whole. */
  warnings: string[];
}
