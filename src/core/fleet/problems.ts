// What needs a person. Every screen that says how something stands goes by these.

import * as z from "zod";
import { compareText } from "../text";
import { nameOfObject, REASONS, SEVERITIES } from "./reasons";

export const problemReasonSchema = z.enum(REASONS);

export const problemSchema = z
  .object({
    reason: problemReasonSchema,
    severity: z.enum(["critical", "warning"]),
    object: z.object({
      kind: z.enum(["Service", "Node", "Pool", "Pod", "Workload"]),
      namespace: z.string().optional(),
      name: z.string(),
      node: z.string().optional().describe("Of a node, a pool or a pod"),
      workload: z.string().optional().describe("Of a replica"),
    }),
    since: z.string().describe("When it began, or else when it was first seen"),
    message: z.string(),
    advice: z.string().describe("What to do next"),
  })
  .meta({ id: "Problem" });
export type Problem = z.output<typeof problemSchema>;

/** Without `since`, whoever keeps it has to remember when it first came. */
export type Finding = Omit<Problem, "severity" | "since"> & { since?: string };

export function toProblem({ reason, object, since, ...words }: Finding, seenAt: string): Problem {
  return { reason, severity: SEVERITIES[reason], object, since: since ?? seenAt, ...words };
}

export function aboutNode(name: string): Problem["object"] {
  return { kind: "Node", name, node: name };
}

export function worstFirst(problems: readonly Problem[]): Problem[] {
  return problems.toSorted(
    (a, b) =>
      REASONS.indexOf(a.reason) - REASONS.indexOf(b.reason) ||
      compareText(a.object.node ?? "", b.object.node ?? "") ||
      compareText(nameOfObject(a.object), nameOfObject(b.object)),
  );
}

/** Each keeps the time that it had before. A node can have several warnings, which only their words tell apart. */
export function dated(
  findings: readonly Finding[],
  before: readonly Finding[],
  now: string,
): Finding[] {
  const keyOf = ({ reason, object, message }: Finding): string =>
    `${reason} ${nameOfObject(object)} ${reason === "HostWarning" ? message : ""}`;
  const known = new Map(before.map((each) => [keyOf(each), each.since]));
  return findings.map((each) => ({ ...each, since: each.since ?? known.get(keyOf(each)) ?? now }));
}
