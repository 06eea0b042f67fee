import * as z from "zod";
import { canonicalJson } from "../../core/json";
import { LIMITS } from "../../core/limits";
import type { Location } from "../../core/location";
import { without } from "../../core/pick-fields";
import type { StatusUpdate } from "../../core/pod/schema";
import { byteLength } from "../../core/text";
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

/** The reasons for which a kubelet turns a pod away. */
const REJECTIONS =
  /^(NodePorts|HostPortConflict|OutOf[\w./-]{1,320}|NodeAffinity|NodeName|TaintToleration|UnexpectedAdmissionError|InvalidNodeInfo|SysctlForbidden|PodOSNotSupported)$/;

/** The ledger's to say, and sent back with every pod that it has answered with. */
const DERIVED =
  "state source since ports expiresAt reporters served warnings workload crashLoop container";

export function readStatus(value: unknown, where: Location): StatusUpdate {
  const status = where.parse(statusSchema, value);
  const json = canonicalJson(without(status, DERIVED));
  where.requireWithin("bytes in one status", byteLength(json), LIMITS.statusBytes);
  const summary = [status.reason, status.message].filter(Boolean).join(": ").slice(0, 300);
  const { phase, reason, message } = status;
  const rejected =
    phase === "Failed" &&
    (REJECTIONS.test(reason ?? "") || message?.startsWith("Pod was rejected"));
  const rejection = rejected
    ? { reason: REJECTIONS.test(reason ?? "") ? `${reason}` : "HostRejected", message: summary }
    : undefined;
  return { phase, json, summary, rejection };
}
