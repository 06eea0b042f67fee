import { LIMITS } from "../limits";
import { claimsOfPick, type PortPick } from "../ports/pick";
import type { Amounts } from "../quantity";
import type { NodeTerm, Requirement } from "../selectors";
import { compareText } from "../text";
import type { Claim } from "../values";

export interface Toleration {
  key: string;
  /** Absent for the operator `Exists`. */
  value?: string;
  effect: string;
}

/** All that the rules know of a pod. Spec digests hash `claims`, `picks` and `resources` as they are. */
export interface Demand {
  claims: Claim[];
  /** The first ports of the claims that it makes only by being on the host's network. */
  implied?: number[];
  picks: PortPick[];
  /** The names of its port requests, fixed or picked, whose numbers the workload is told. */
  requests?: string[];
  /** Includes the pod's slot, as `pods`. */
  resources: Amounts;
  nodeName?: string;
  nodeSelector?: Requirement[];
  /** A node must meet one of these; so an empty list matches no node. */
  nodeTerms?: NodeTerm[];
  tolerations?: Toleration[];
}

/** A PortClaim runs nothing, and so takes no pod's slot. */
export function isClaim({ resources }: Demand): boolean {
  return resources.pods === undefined;
}

export function askedPorts({ claims, picks }: Demand): Claim[] {
  return [...claims, ...picks.flatMap((pick) => claimsOfPick(pick, 0))];
}

export function claimCount({ claims, picks }: Pick<Demand, "claims" | "picks">): number {
  return picks.reduce((count, pick) => count + pick.protocols.length, claims.length);
}

/** How many conflicts one pod of a request may list, which bounds the size of the answer. */
export function effortPerPod(pods: number): number {
  return Math.max(4, Math.min(LIMITS.claimsPerPod, Math.floor(LIMITS.conflictsPerAnswer / pods)));
}

interface Dated {
  namespace: string;
  name: string;
  createdAt?: number;
}

/** Who wins within a request. For a stable sort, which leaves undated pods as written. */
export function oldestFirst(now: number): (a: Dated, b: Dated) => number {
  return (a, b) => {
    const age = (a.createdAt ?? now) - (b.createdAt ?? now);
    if (age !== 0) return age;
    if (a.createdAt === undefined || b.createdAt === undefined) {
      return Number(a.createdAt === undefined) - Number(b.createdAt === undefined);
    }
    return compareText(a.namespace, b.namespace) || compareText(a.name, b.name);
  };
}

export function impliedPorts(claims: readonly Claim[]): number[] | undefined {
  return claims.length > 0 ? [...new Set(claims.map(({ hostPort }) => hostPort))] : undefined;
}
