import { spendOnAnswer } from "../budget";
import type { Objection } from "../rules/rule";
import { abridge } from "../text";
import type { Decision, Result } from "../values";

/** What is so of a pod once it is judged, whoever judged it. */
type Judged = Omit<Result, "admitted" | keyof Explanation>;

export function toResult(pod: Judged, objections: readonly Objection[] = []): Result {
  const { namespace, name, uid, node, address, revision, state, nodesByReason } = pod;
  const { expiresAt, ports, warnings } = pod;
  const { reason, reasons } = explain(objections.filter(({ tolerated }) => !tolerated));
  const { message, conflicts } = explain(objections);
  const texts = [namespace, name, message ?? "", ...reasons, ...warnings];
  spendOnAnswer(
    texts.reduce((sum, text) => sum + text.length, 100 * ports.length + 400 * conflicts.length),
  );
  const admitted = state !== "Refused" && state !== "Waiting" && reasons.length === 0;
  return {
    ...{ namespace, name, uid, node, address, revision, admitted, state },
    ...{ reason, reasons, message, nodesByReason, expiresAt, ports, conflicts, warnings },
  };
}

export function toDecision(results: Result[], warnings: string[] = []): Decision {
  const admitted = results.every((result) => result.admitted);
  return { kind: "Decision", admitted, warnings, results };
}

export type Explanation = Pick<Result, "reason" | "reasons" | "message" | "conflicts">;

export function explain(objections: readonly Objection[]): Explanation {
  const reasons = [...new Set(objections.map(({ reason }) => reason))];
  const messages = objections.flatMap(({ message }) => message || []);
  return {
    reason: reasons[0],
    reasons,
    message: abridge(messages, 10, "; ") || undefined,
    conflicts: objections.flatMap(({ conflicts = [] }) => conflicts),
  };
}
