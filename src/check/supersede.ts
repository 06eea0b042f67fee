import { isFinished, keyOf } from "../core/pod/record";
import type { Workload } from "../core/pod/workload";
import { matchesLabels } from "../core/selectors";

/** A pod that describes what a cluster has, not what someone wants. */
export function isFact({ replication, phase }: Workload): boolean {
  return replication === "none" && (phase === "Running" || isFinished(phase));
}

/** Drops what the rest of the input takes over, so that a release does not clash with itself. */
export function withoutSuperseded(workloads: readonly Workload[]): Workload[] {
  const wanted = workloads.filter((workload) => !isFact(workload));
  const names = new Set(wanted.map((each) => `${each.kind} ${keyOf(each)}`));
  const controlled = ({ controller, namespace }: Workload): boolean =>
    controller !== undefined && names.has(`${controller.kind} ${namespace}/${controller.name}`);
  const selects = selectorIndex(wanted);
  return workloads.filter((workload) => {
    if (isFinished(workload.phase)) return true;
    // A Deployment stands for its ReplicaSets, and a CronJob for its Jobs.
    if (controlled(workload)) return false;
    if (workload.replication !== "none") return true;
    if (isFact(workload)) return !names.has(`Pod ${keyOf(workload)}`) && !selects(workload);
    return !(workload.controller && selects(workload));
  });
}

/** Selectors by one label that they insist on, so that a pod is not tried against them all. */
function selectorIndex(workloads: readonly Workload[]): (pod: Workload) => boolean {
  const selecting = workloads.filter(({ selector }) => selector?.length);
  const anchorsOf = ({ namespace, selector = [] }: Workload): string[][] =>
    selector
      .filter(({ operator }) => operator === "In")
      .map(({ key, values }) => values.map((value) => `${namespace} ${key}=${value}`));
  const uses = new Map<string, number>();
  for (const anchor of selecting.flatMap(anchorsOf).flat())
    uses.set(anchor, (uses.get(anchor) ?? 0) + 1);
  const crowding = (anchors: string[]): number =>
    anchors.reduce((sum, each) => sum + (uses.get(each) ?? 0), 0);

  const index = new Map<string, Workload[]>();
  for (const workload of selecting) {
    const [rarest = [workload.namespace]] = anchorsOf(workload).sort(
      (a, b) => crowding(a) - crowding(b),
    );
    for (const anchor of rarest) {
      if (!index.get(anchor)?.push(workload)) index.set(anchor, [workload]);
    }
  }
  return ({ namespace, labels }) =>
    [
      namespace,
      ...Object.entries(labels).map(([key, value]) => `${namespace} ${key}=${value}`),
    ].some((anchor) =>
      index.get(anchor)?.some(({ selector = [] }) => matchesLabels(selector, labels)),
    );
}
