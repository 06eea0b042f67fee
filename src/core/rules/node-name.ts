import { describeNode } from "../node";
import type { Rule } from "./rule";

export const nodeName: Rule = ({ demand }, { node }) => {
  if (demand.nodeName === undefined || demand.nodeName === node.name) return [];
  const message = `the pod names node ${demand.nodeName}, not ${describeNode(node)}`;
  return [{ reason: "NodeName", message, final: true }];
};
