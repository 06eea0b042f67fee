// Nodes may share one thread, so the work of one request or alarm is counted, and stopped at a limit.
// Work that grows only with the request needs no counting, since the limits on size bound it. What
// is counted is each search whose cost is a product: of pods and holders, or of pods and nodes.
// Counts do not depend on a clock, so the same command on the same state always ends the same way.

import { hasCause, type StatusError, withCause } from "./errors";
import { LIMITS } from "./limits";

/** Outside `withBudget`, as in an offline check, there is no limit. */
let left = { steps: Number.POSITIVE_INFINITY, bytes: Number.POSITIVE_INFINITY };

/** Covers what `work` does before it returns, and nothing after an `await`. */
export function withBudget<T>(work: () => T, steps: number = LIMITS.workSteps): T {
  const outer = left;
  left = { steps, bytes: LIMITS.answerBytes };
  try {
    return work();
  } finally {
    left = outer;
  }
}

/** A step is about one comparison of two ports or labels. */
export function spend(steps: number): void {
  left.steps -= steps;
  if (left.steps < 0)
    throw overBudget(`the request takes more work than the limit of ${LIMITS.workSteps} steps`);
}

export function spendOnAnswer(bytes: number): void {
  left.bytes -= bytes;
  if (left.bytes < 0)
    throw overBudget(`the answer would be over the limit of ${LIMITS.answerBytes} bytes`);
}

/** False if the budget ran out on the way. For work that can be left out, or done later. */
export function finishes(work: () => void): boolean {
  try {
    work();
    return true;
  } catch (error) {
    if (isOverBudget(error)) return false;
    throw error;
  }
}

export function isOverBudget(error: unknown): boolean {
  return hasCause(error, "OverBudget");
}

function overBudget(why: string): StatusError {
  return withCause(
    "RequestEntityTooLarge",
    "OverBudget",
    `${why}; send fewer pods, picks or nodes at a time`,
  );
}

export function keyFor(value: unknown): string {
  const key = JSON.stringify(value);
  spend(key.length / 16);
  return key;
}
