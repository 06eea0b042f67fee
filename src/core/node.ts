import { spend } from "./budget";
import { own } from "./json";
import type { PortPick } from "./pod/schema";
import type { PortRange } from "./ports/claim";
import type { Amounts } from "./quantity";
import type { Labels } from "./selectors";
import { abridge, quote } from "./text";
import type { Claim } from "./values";

export const DEFAULT_POOL = "default";

/** Below Kubernetes' NodePort range and Linux's ephemeral one. */
const DEFAULT_RANGE: PortRange = { first: 20_000, last: 29_999 };

export interface Taint {
  key: string;
  value: string;
  effect: string;
}

export interface Reservation {
  name: string;
  claims: Claim[];
}

/** All that the rules know of a node. What is absent was never stated, and is not judged. */
export interface NodeSettings {
  /** Absent for the stand-in nodes of a check. */
  name?: string;
  address?: string;
  labels?: Labels;
  allocatable?: Amounts;
  unschedulable?: boolean;
  /** Workloads move their replicas away. */
  draining?: boolean;
  /** It has a kubelet, though no agent says so. */
  unwatched?: boolean;
  /** An agent writes its kubelet's pods, and their files. */
  fed?: true;
  taints?: Taint[];
  reservations?: Reservation[];
  pools?: Record<string, PortRange>;
}

export function poolRange(node: NodeSettings, pool: PortPick["pool"]): PortRange | undefined {
  if (typeof pool !== "string") return pool;
  return own(node.pools ?? {}, pool) ?? (pool === DEFAULT_POOL ? DEFAULT_RANGE : undefined);
}

export function poolsOf(node: NodeSettings): [name: string, range: PortRange][] {
  return Object.entries({ [DEFAULT_POOL]: DEFAULT_RANGE, ...node.pools });
}

/** What is wrong with a pool that none of `nodes` has. */
export function unknownPool(pool: string, nodes: readonly NodeSettings[]): string | undefined {
  const index = nodes.findIndex((node) => poolRange(node, pool));
  spend(index + 1);
  if (index >= 0) return undefined;
  const known = new Set([DEFAULT_POOL, ...nodes.flatMap((node) => Object.keys(node.pools ?? {}))]);
  return `unknown pool ${quote(pool)}; spec.portPools has ${abridge([...known], 10)}`;
}

export function describeNode(node: NodeSettings): string {
  return node.name ?? "the node";
}
