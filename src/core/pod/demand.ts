import { LIMITS } from "../limits";
import { claimsOfPick } from "../ports/pick";
import { compareText } from "../text";
import type { Claim } from "../values";
import type { Demand } from "./schema";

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
