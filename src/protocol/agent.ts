// What passes between the service and a host's agent, beside its reports.

import * as z from "zod";
import { LIMITS } from "../core/limits";
import { name, time } from "../core/scalars";
import type { StaticPod } from "./static-pod";

export const feedRequestSchema = z.strictObject({
  written: z
    .array(
      z.strictObject({
        namespace: name,
        name,
        uid: name,
        createdAt: time,
        tag: z.string().max(64).optional(),
      }),
    )
    .max(LIMITS.podsPerNode),
});

export type WrittenPod = z.output<typeof feedRequestSchema>["written"][number];

export const feedSchema = z.object({
  kind: z.literal("Feed"),
  write: z.array(
    z.object({
      pod: z.custom<StaticPod>().meta({ type: "object" }),
      tag: z.string(),
      bundle: z.string().optional().describe("The values that it uses, as JSON"),
    }),
  ),
  more: z.boolean().describe("Further pods come once these are written"),
  remove: z.array(z.string()).describe("Uids"),
  unknown: z.array(z.string()).describe("Uids that the ledger never issued, and that stay"),
});
export type Feed = z.output<typeof feedSchema>;

export interface LogQuery {
  container?: string;
  previous?: boolean;
  tailLines?: number;
  follow?: boolean;
}

/** Over the agent's WebSocket. It sends a log's next piece only when it is asked for `more`. */
export type ToAgent =
  | { type: "changed" | "report" }
  | { type: "log"; id: string; uid: string; query: LogQuery }
  | { type: "more" | "cancel"; id: string };

export const fromAgentSchema = z.object({
  id: z.string(),
  /** Absent at the end. The first is empty, and says that the log is open. */
  text: z.string().max(LIMITS.logPieceBytes).optional(),
  error: z.string().max(1_000).optional(),
});
export type FromAgent = z.output<typeof fromAgentSchema>;
