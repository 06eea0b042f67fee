// What a pod's own constraints say about where it can be, whatever the nodes are like.
import { spend } from "../core/budget";
import type { Demand, Requirement } from "../core/pod/schema";
import { satisfiable } from "../core/selectors";

/** Names no label, since a label's key has no space. */
const NAME = "node name";

/** Whether some node could suit both pods. */
export function canMeet(a: Demand, b: Demand): boolean {
  if (!(a.nodeSelector || a.nodeTerms) || !(b.nodeSelector || b.nodeTerms)) return true;
  const others = waysToQualify(b);
  return waysToQualify(a).some((ours) =>
    others.some((theirs) => satisfiable([...ours, ...theirs])),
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

/** The labels that every node which suits the pod has, with their values. */
export function insistsOn({
  nodeSelector = [],
  nodeTerms = [],
}: Demand): Map<string, string | undefined> {
  const [all = []] = waysToQualify({
    nodeSelector,
    nodeTerms: nodeTerms.length === 1 ? nodeTerms : undefined,
  });
  spend(all.length);
  return new Map(
    all
      .filter(({ operator, values }) => operator === "In" && values.length === 1)
      .map(({ key, values }) => [key, values[0]]),
  );
}

function waysToQualify({
  nodeSelector = [],
  nodeTerms,
}: Pick<Demand, "nodeSelector" | "nodeTerms">): Requirement[][] {
  if (!nodeTerms) return [nodeSelector];
  spend(nodeTerms.length * (5 + nodeSelector.length));
  return nodeTerms.map(({ labels, fields }) => [
    ...nodeSelector,
    ...labels,
    ...fields.map((field) => ({ ...field, key: NAME })),
  ]);
}
