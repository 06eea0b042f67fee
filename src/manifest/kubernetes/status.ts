import * as z from "zod";
import { requireWithin } from "../../core/errors";
import { canonicalJson } from "../../core/json";
import type { StatusUpdate } from "../../core/ledger/submission";
import { LIMITS } from "../../core/limits";
import { byteLength } from "../../core/text";
import type { Place } from "../place";
import { metadataSchema } from "./pod-schema";

const statusSchema = z.looseObject({
  phase: z.enum(["Pending", "Running", "Succeeded", "Failed", "Unknown"]),
  reason: z.string().nullish(),
  message: z.string().nullish(),
});

export const statusWriteSchema = z.looseObject({
  kind: z.literal("Pod").optional(),
  metadata: metadataSchema.nullish(),
  status: statusSchema,
});

export function readStatus(value: unknown, place: Place): StatusUpdate {
  const status = place.parse(statusSchema, value);
  // These are the ledger's to say, and come back with every pod that it has answered with.
  const json = canonicalJson({
    ...status,
    state: null,
    source: null,
    since: null,
    ports: null,
    expiresAt: null,
    reporters: null,
    served: null,
    warnings: null,
  });
  requireWithin(
    `${place.describe(false)}: bytes in one status`,
    byteLength(json),
    LIMITS.statusBytes,
  );
  const summary = [status.reason, status.message].filter(Boolean).join(": ").slice(0, 300);
  return { phase: status.phase, json, summary };
}
