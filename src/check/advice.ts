// Warnings about workloads that fit as they are, but will give trouble.

import { describeWorkload, type Workload } from "../core/pod/workload";
import { describeClaims } from "../core/ports/claim";

export function nodesNeeded(workload: Workload): string[] {
  const { replicas, demand } = workload;
  if (replicas < 2 || demand.claims.length === 0) return [];
  return [
    `${describeWorkload(workload)} needs ${replicas} nodes: each of its ${replicas} replicas takes ` +
      `host port ${describeClaims(demand.claims)}`,
  ];
}

/** `spareNode` is whether one more replica would fit somewhere; undefined if nobody can tell. */
export function stallingRollout(workload: Workload, spareNode: boolean | undefined): string[] {
  if (!workload.surgesFirst || workload.demand.claims.length === 0 || spareNode) return [];
  const unless = spareNode === undefined ? " unless a spare node is free" : "";
  const fix = workload.replication === "everyNode" ? "" : ", or strategy type Recreate";
  return [
    `a rollout of ${describeWorkload(workload)} will stall${unless}: a new pod must start before ` +
      `an old one gives up host port ${describeClaims(workload.demand.claims)}; ` +
      `set maxSurge: 0 and maxUnavailable: 1${fix}`,
  ];
}
