// What the pod directory stores. A backup is checked against these, and the types come from them.

import * as z from "zod";
import { LIMITS } from "../limits";
import { rejectionSchema, submissionSchema } from "../pod/schema";
import { KEPT_KINDS } from "../pod/template";
import { count, jsonObject, name, time, uid, versionId } from "../scalars";
import { resultSchema } from "../values";

export const directoryEntrySchema = z.object({
  ...submissionSchema.shape,
  uid,
  revision: z.int(),
  createdAt: time,
  since: time,
  /** Placement chose its node, and may choose another. */
  placed: z.boolean().optional(),
  node: name.optional(),
  attempt: z.int().optional(),
  grant: resultSchema.optional(),
  /** Another version has taken over on its node. Nothing lists it, but its name is not free. */
  replaced: z.boolean().optional(),
  /** Why it is unassigned, if it was ever tried. */
  refusal: rejectionSchema.optional(),
  /** The hosts that have rejected it. */
  rejectedBy: z.record(z.string(), z.array(z.string())),
  /** Its host rejected it, and the directory itself has yet to place it again. */
  displaced: z.boolean().optional(),
  /** When the directory must look at it: to finish a binding, to place it, or to forget it. */
  dueAt: time.optional(),
});
export type DirectoryEntry = z.output<typeof directoryEntrySchema>;

const amount = z.union([count, z.string().regex(/^\d{1,9}%$/)]);

/** How a workload is kept, beside its template. */
const policySchema = z.object({
  replicas: count.max(LIMITS.replicasPerWorkload),
  /** With `OnDelete`, only new replicas get a new template. */
  strategy: z.enum(["RollingUpdate", "Recreate", "OnDelete"]),
  /** A count, or a percentage such as `25%`. */
  maxSurge: amount,
  maxUnavailable: amount,
  minReadySeconds: count,
  progressDeadlineSeconds: count,
  paused: z.boolean(),
});
export type Policy = z.output<typeof policySchema>;

/** One template, with one bundle if it needs any. */
const versionSchema = z.object({
  id: versionId,
  /** The id that it had without its bundle. */
  template: versionId.optional(),
  /** Without a name of its own. */
  pod: submissionSchema,
  /** How long its replicas stay on a silent node. Absent if for ever. */
  patienceMs: z.number().min(0).optional(),
  /** It rises each time that a version becomes the current one. */
  revision: count.optional(),
  createdAt: time.optional(),
  /** Why it was made, in its author's words. */
  cause: z.string().optional(),
  /** It has had all the replicas, and some were available. Noted when it is replaced. */
  served: z.boolean().optional(),
});
export type Version = z.output<typeof versionSchema>;

export const workloadRecordSchema = z.object({
  namespace: name,
  name,
  kind: z.string().refine((kind) => KEPT_KINDS.includes(kind)),
  /** As it was written but for its template, as JSON. */
  manifest: jsonObject,
  policy: policySchema,
  uid,
  createdAt: time,
  /** It changes with the manifest, and never with the status. */
  revision: time,
  generation: count,
  /** The current one first. */
  versions: z.tuple([versionSchema], versionSchema),
  /** It is gone for callers, and stays until its replicas are stopped. */
  deleted: z.boolean().optional(),
});
export type WorkloadRecord = z.output<typeof workloadRecordSchema>;
