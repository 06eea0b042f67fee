import { requireWithin } from "../errors";
import type { JsonObject } from "../json";
import { LIMITS } from "../limits";
import type { Location } from "../location";
import type { Labels } from "../selectors";
import type { Claim } from "../values";
import type { PodName } from "./record";
import type { Demand, Requirement } from "./schema";

/** A pod as written: itself, or a template and how many pods it makes. Every reader produces these. */
export interface PodTemplate extends PodName {
  /** As written: `Pod`, `Deployment`, `Service` for Compose, ... */
  kind: string;
  generateName?: boolean;
  createdAt?: number;
  phase?: string;
  labels: Labels;
  controller?: { kind: string; name: string };
  demand: Demand;
  /** The named pools that it uses. Only a node can tell if one is wrong. */
  pools: { pool: string; where: Location }[];
  /** `spread`: a scheduler finds nodes for the replicas. `compose`: they start on one host. */
  replication: "none" | "spread" | "everyNode" | "compose";
  replicas: number;
  /** The stem of its pods' names: its own name, unless another kind in the input has that too. */
  podName: string;
  firstOrdinal?: number;
  /** The running pods that it takes over. */
  selector?: Requirement[];
  /** Set if an update starts new pods before it stops any old one. */
  surgesFirst?: boolean;
  /** Helm runs it for a moment, before or after the release. */
  isHook?: boolean;
  warnings: string[];

  /** A Pod without its name, namespace, status and whatever else the ledger fills in. */
  manifest: JsonObject & { metadata: JsonObject; spec: JsonObject };
  bytes: number;
  served: boolean;
  /** It comes from a dump of the cluster, so nothing is said against it. */
  given?: boolean;
  status?: unknown;
  uid?: string;
  resourceVersion?: string;
  where: Location;
  claimLocations: { claim: Claim; where: Location }[];
}

/** The kinds that the service can keep up. */
export const KEPT_KINDS = ["Deployment", "ReplicaSet", "ReplicationController", "DaemonSet"];

/** A count, or a percentage of `total`. */
export function amountOf(
  amount: number | string,
  total: number,
  round: (exact: number) => number,
): number {
  return typeof amount === "number" ? amount : round((Number.parseInt(amount, 10) * total) / 100);
}

/** Whatever in the input asks for ports. */
export type Claimant = Pick<
  PodTemplate,
  "kind" | "namespace" | "name" | "where" | "claimLocations"
>;

export const LONGEST_NAME = 253;

export function suffixed(stem: string, suffix: string): string {
  return `${stem.slice(0, LONGEST_NAME - suffix.length - 1).replace(/[.-]+$/, "")}-${suffix}`;
}

/** A kept replica is named by this, its version, and five random letters. */
export function replicaPrefix({ name }: PodName): string {
  return `${name.slice(0, 46).replace(/[.-]+$/, "")}-`;
}

/** Undefined unless `pod` is named as a replica of `template` is. */
export function versionInName(template: PodName, pod: PodName): string | undefined {
  const prefix = replicaPrefix(template);
  if (pod.namespace !== template.namespace || !pod.name.startsWith(prefix)) return undefined;
  return /^([\da-f]{10})-[a-z\d]{5}$/.exec(pod.name.slice(prefix.length))?.[1];
}

/** Scaling up or down renames none of the pods that stay. */
export function replicaNames(template: PodTemplate): string[] {
  const { replication, replicas, podName, firstOrdinal = 0 } = template;
  requireWithin(`replicas of ${describeTemplate(template)}`, replicas, LIMITS.podsPerRequest);
  return Array.from({ length: replicas }, (_, index) => {
    if (replication === "spread" && !template.generateName)
      return suffixed(podName, `${firstOrdinal + index}`);
    return index === 0 || template.generateName ? podName : suffixed(podName, `${index + 1}`);
  });
}

export function describeTemplate({ kind, namespace, name }: Claimant): string {
  return `${kind} ${namespace}/${name}`;
}

export function requireRequestWithin(pods: number, claims: number, offline = false): void {
  const { offlinePods, podsPerRequest, claimsPerRequest } = LIMITS;
  requireWithin(
    "pods in one request, replicas expanded",
    pods,
    offline ? offlinePods : podsPerRequest,
  );
  requireWithin("claims in one request", claims, offline ? offlinePods : claimsPerRequest);
}

/** Its controller, else its name or prefix: refusals of one owner fold into one event. */
export function ownerOf(
  pod: Pick<PodTemplate, "controller" | "kind" | "name">,
  prefix: unknown,
): string {
  const { kind, name } = pod.controller ?? pod;
  return prefix && !pod.controller ? `prefix ${prefix}` : `${kind} ${name}`;
}
