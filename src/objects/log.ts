import { keyOf } from "../core/pod/record";
import type { Result } from "../core/values";

/** One line of JSON. Never pass it a header, a query or a body. */
export function log(
  level: "warning" | "error",
  event: string,
  fields: Record<string, unknown>,
): void {
  const line = JSON.stringify({ time: new Date().toISOString(), level, event, ...fields });
  // JSON lets these through, and a terminal would obey them.
  console.error(line.replace(/[\u007f-\u009f]/g, "?"));
}

export function logRefusals(
  results: readonly Pick<Result, "state" | "node" | "namespace" | "name" | "reason" | "message">[],
): void {
  for (const { state, node, reason, message, ...pod } of results)
    if (state === "Refused") log("warning", "refusal", { node, pod: keyOf(pod), reason, message });
}
