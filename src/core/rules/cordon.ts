import { describeNode } from "../node";
import type { Rule } from "./rule";
import { tolerates } from "./taints";

const CORDON = { key: "node.kubernetes.io/unschedulable", value: "", effect: "NoSchedule" };

export const cordon: Rule = ({ demand, scheduled }, { node }) => {
  if (!scheduled || !node.unschedulable || tolerates(demand, CORDON)) return [];
  return [{ reason: "NodeUnschedulable", message: `${describeNode(node)} is cordoned` }];
};
