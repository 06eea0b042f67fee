import { isFinished, keyOf } from "../core/pod/record";
import type { PodTemplate } from "../core/pod/template";
import { matchesLabels } from "../core/selectors";

/** A pod that describes what a cluster has, not what someone wants. */
export function isFact({ replication, phase }: PodTemplate): boolean {
  return replication === "none" && (phase === "Running" || isFinished(phase));
}

/** Drops what the rest of the input takes over, so that a release does not clash with itself. */
export function withoutSuperseded(templates: readonly PodTemplate[]): PodTemplate[] {
  const wanted = templates.filter((template) => !isFact(template));
  const names = new Set(wanted.map((each) => `${each.kind} ${keyOf(each)}`));
  const controlled = ({ controller, namespace }: PodTemplate): boolean =>
    controller !== undefined && names.has(`${controller.kind} ${namespace}/${controller.name}`);
  const selects = selectorIndex(wanted);
  return templates.filter((template) => {
    if (isFinished(template.phase)) return true;
    // A Deployment stands for its ReplicaSets, and a CronJob for its Jobs.
    if (controlled(template)) return false;
    if (template.replication !== "none") return true;
    if (isFact(template)) return !names.has(`Pod ${keyOf(template)}`) && !selects(template);
    return !(template.controller && selects(template));
  });
}

/** Selectors by one label that they insist on, so that a pod is not tried against them all. */
function selectorIndex(templates: readonly PodTemplate[]): (pod: PodTemplate) => boolean {
  const selecting = templates.filter(({ selector }) => selector?.length);
  const anchorsOf = ({ namespace, selector = [] }: PodTemplate): string[][] =>
    selector
      .filter(({ operator }) => operator === "In")
      .map(({ key, values }) => values.map((value) => `${namespace} ${key}=${value}`));
  const uses = new Map<string, number>();
  for (const anchor of selecting.flatMap(anchorsOf).flat())
    uses.set(anchor, (uses.get(anchor) ?? 0) + 1);
  const crowding = (anchors: string[]): number =>
    anchors.reduce((sum, each) => sum + (uses.get(each) ?? 0), 0);

  const index = new Map<string, PodTemplate[]>();
  for (const template of selecting) {
    const [rarest = [template.namespace]] = anchorsOf(template).sort(
      (a, b) => crowding(a) - crowding(b),
    );
    for (const anchor of rarest) {
      if (!index.get(anchor)?.push(template)) index.set(anchor, [template]);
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
