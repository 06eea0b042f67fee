import { spend } from "../budget";
import { describeNode } from "../node";
import type { NodeTerm } from "../pod/schema";
import { accepts, matchesLabels } from "../selectors";
import { quote } from "../text";
import type { Rule } from "./rule";

export const affinity: Rule = ({ demand }, { node }) => {
  const { name, labels } = node;
  const unmet = labels && demand.nodeSelector?.find((pair) => !matchesLabels([pair], labels));
  if (unmet) {
    const label = quote(`${unmet.key}=${unmet.values[0]}`);
    const message = `${describeNode(node)} lacks the label ${label} of the pod's nodeSelector`;
    return [{ reason: "NodeAffinity", message }];
  }
  spend(3 * (demand.nodeTerms?.length ?? 0));
  const meets = (term: NodeTerm): boolean =>
    (!labels || matchesLabels(term.labels, labels)) &&
    (name === undefined || term.fields.every((field) => accepts(field, name)));
  if (!demand.nodeTerms || demand.nodeTerms.some(meets)) return [];
  const message = `${describeNode(node)} meets no term of the pod's required node affinity`;
  return [{ reason: "NodeAffinity", message }];
};
