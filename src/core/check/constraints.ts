// What a pod's own constraints say about where it can be, whatever the nodes are like.
import type { Demand } from "../pod/demand";
import { type Requirement, satisfiable } from "../selectors";

/** Names no label, since a label's key has no space. */
const NAME = "node name";

/** Whether some node could suit both pods. */
export function canMeet(a: Demand, b: Demand): boolean {
  if (!(a.nodeSelector || a.nodeTerms) || !(b.nodeSelector || b.nodeTerms)) return true;
  return waysToQualify(a).some((ours) =>
    waysToQualify(b).some((theirs) => satisfiable([...ours, ...theirs])),
  );
}

/** Whether only one node can ever suit the pod. */
export function isPinned(demand: Demand): boolean {
  if (demand.nodeName !== undefined) return true;
  const pins = waysToQualify(demand).map(
    (way) =>
      way.find(
        ({ key, operator }) =>
          operator === "In" && (key === NAME || key === "kubernetes.io/hostname"),
      )?.values,
  );
  return pins.every(Boolean) && new Set(pins.flat()).size === 1;
}

function waysToQualify({ nodeSelector = [], nodeTerms }: Demand): Requirement[][] {
  if (!nodeTerms) return [nodeSelector];
  return nodeTerms.map(({ labels, fields }) => [
    ...nodeSelector,
    ...labels,
    ...fields.map((field) => ({ ...field, key: NAME })),
  ]);
}
