import { spend } from "../budget";
import { describeNode, type Taint } from "../node";
import type { Demand, Toleration } from "../pod/schema";
import { abridge } from "../text";
import type { Rule } from "./rule";

/** The API server gives these to every pod. */
const IMPLIED: readonly Toleration[] = [
  { key: "node.kubernetes.io/not-ready", effect: "NoExecute" },
  { key: "node.kubernetes.io/unreachable", effect: "NoExecute" },
];

export function tolerates(demand: Demand, taint: Taint): boolean {
  spend(2 + (demand.tolerations?.length ?? 0) / 2);
  const covers = ({ key, value, effect }: Toleration): boolean =>
    (key === "" || key === taint.key) &&
    (effect === "" || effect === taint.effect) &&
    (value === undefined || value === taint.value);
  return demand.tolerations?.some(covers) || IMPLIED.some(covers);
}

export const taints: Rule = ({ demand, scheduled }, { node }) => {
  spend(node.taints?.length ?? 0);
  const barring = (node.taints ?? [])
    .filter(({ effect }) => effect === "NoExecute" || (scheduled && effect === "NoSchedule"))
    .filter((taint) => !tolerates(demand, taint))
    .map(({ key, value, effect }) => `${key}${value && `=${value}`}:${effect}`);
  if (barring.length === 0) return [];
  const message = `the pod does not tolerate taint ${abridge(barring, 3)} of ${describeNode(node)}`;
  return [{ reason: "TaintToleration", message }];
};
