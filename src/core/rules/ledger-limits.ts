import { LIMITS } from "../limits";
import { describeNode } from "../node";
import type { Footprint } from "../occupancy";
import type { Rule } from "./rule";

const BOUNDS: readonly [keyof Footprint, number, string][] = [
  ["pods", LIMITS.podsPerNode, "pods"],
  ["claims", LIMITS.claimsPerNode, "claims"],
  ["servedBytes", LIMITS.servedBytesPerNode, "bytes of pods for its kubelet"],
  ["storedBytes", LIMITS.storedBytesPerNode, "bytes of pods"],
];

export const ledgerLimits: Rule = ({ footprint: added }, { node, footprint }) => {
  if (!added) return [];
  return BOUNDS.flatMap(([measure, limit, what]) => {
    const total = footprint[measure] + added[measure];
    if (added[measure] <= 0 || total <= limit) return [];
    const message = `${describeNode(node)} would have ${total} ${what}; the limit is ${limit}`;
    // The queue counts against the same limits.
    return [{ reason: "OutOfpods", message, final: true }];
  });
};
