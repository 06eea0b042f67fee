// The service's log. A line is short, one request makes few, and none quotes a body.

import { keyOf } from "../core/pod/record";
import { describeClaim } from "../core/ports/claim";
import { describeHold } from "../core/rules/host-ports";
import type { Result } from "../core/values";

const LONGEST_FIELD = 500;
const MOST_REFUSALS = 20;
const MOST_FAULTS = 20;
const FAULT_WINDOW_MS = 10_000;

/** One line of JSON. Never pass it a header, a query or a body. */
export function log(
  level: "warning" | "error",
  event: string,
  fields: Record<string, string | number | undefined>,
): void {
  const line = JSON.stringify(
    { time: new Date().toISOString(), level, event, ...fields },
    (_, value) =>
      typeof value === "string" ? value.slice(0, LONGEST_FIELD).replace(/[^ -~]/g, "?") : value,
  );
  if (level === "error") console.error(line);
  else console.warn(line);
}

export function logRefusals(
  results: readonly Pick<
    Result,
    "state" | "node" | "namespace" | "name" | "reason" | "conflicts"
  >[],
): void {
  const refused = results.filter(({ state }) => state === "Refused");
  for (const {
    node,
    reason,
    conflicts: [first],
    ...pod
  } of refused.slice(0, MOST_REFUSALS)) {
    // The caller's message may quote the pod's selectors.
    const message = first && `host port ${describeClaim(first)} is ${describeHold(first.holder)}`;
    log("warning", "refusal", { node, pod: keyOf(pod), reason, message });
  }
  const count = refused.length - MOST_REFUSALS;
  if (count > 0) log("warning", "refusals", { count, message: `and ${count} more refusals` });
}

/** An exception, without the values that it quotes. */
export function describeFault(error: unknown): string {
  const [message = "", ...frames] = `${(error instanceof Error && error.stack) || error}`.split(
    /\n +(?=at )/,
  );
  return [message.replace(/["'].*/s, "..."), ...frames].join(" ");
}

const faults = { since: 0, count: 0 };

/** One request can meet thousands of failing objects, so most are only counted. */
export function logFault(object: string, error: unknown): void {
  let omitted: number | undefined;
  if (Math.abs(Date.now() - faults.since) > FAULT_WINDOW_MS) {
    if (faults.count > MOST_FAULTS) omitted = faults.count - MOST_FAULTS;
    Object.assign(faults, { since: Date.now(), count: 0 });
  }
  if (++faults.count <= MOST_FAULTS)
    log("error", "fault", { object, message: describeFault(error), omitted });
}
