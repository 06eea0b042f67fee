// Warnings about workloads that fit as they are, but will give trouble.

import { at } from "../core/json";
import { isClaim } from "../core/pod/demand";
import { describeTemplate, type PodTemplate } from "../core/pod/template";
import { describeClaims } from "../core/ports/claim";
import { whyUnpickable } from "../core/ports/pick";

export function unpickable({ demand, namespace, manifest }: PodTemplate): string[] {
  const { picks } = demand;
  const why =
    namespace === "kube-system"
      ? "the webhook leaves kube-system alone"
      : whyUnpickable(picks, at(manifest, "spec", "hostNetwork") === true);
  return why && picks.length > 0 && !isClaim(demand)
    ? [`a Kubernetes cluster would not pick its ports: ${why}`]
    : [];
}

export function nodesNeeded(template: PodTemplate): string[] {
  const { replicas, demand } = template;
  if (replicas < 2 || demand.claims.length === 0) return [];
  return [
    `${describeTemplate(template)} needs ${replicas} nodes: each of its ${replicas} replicas takes ` +
      `host port ${describeClaims(demand.claims)}`,
  ];
}

/** `spareNode` is whether one more replica would fit somewhere; undefined if nobody can tell. */
export function stallingRollout(template: PodTemplate, spareNode: boolean | undefined): string[] {
  if (!template.surgesFirst || template.demand.claims.length === 0 || spareNode) return [];
  const unless = spareNode === undefined ? " unless a spare node is free" : "";
  const fix = template.replication === "everyNode" ? "" : ", or strategy type Recreate";
  return [
    `a rollout of ${describeTemplate(template)} will stall${unless}: a new pod must start before ` +
      `an old one gives up host port ${describeClaims(template.demand.claims)}; ` +
      `set maxSurge: 0 and maxUnavailable: 1${fix}`,
  ];
}
