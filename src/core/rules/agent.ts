import { describeNode } from "../node";
import type { Rule } from "./rule";

export const NO_AGENT = {
  reason: "NoAgent",
  message:
    "a volume of a ConfigMap or a Secret, and imagePullSecrets, need an agent that feeds the kubelet; join the host with portledger invite, or run portledger agent --out with the kubelet's static pod folder",
};

export const agent: Rule = ({ demand }, { node }) => {
  if (!demand.needsAgent || node.fed) return [];
  return [{ ...NO_AGENT, message: `${describeNode(node)} cannot run it: ${NO_AGENT.message}` }];
};
