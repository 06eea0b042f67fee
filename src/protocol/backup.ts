// What a backup holds of a node, a directory entry or a workload.

import * as z from "zod";
import { configRecordSchema } from "../core/config/schema";
import { type DirectoryEntry, workloadRecordSchema } from "../core/fleet/schema";
import type { PodRow } from "../core/ledger/draft";
import { hostFactsSchema, ledgerMetaSchema, nodeRecordSchema } from "../core/ledger/schema";
import { LIMITS } from "../core/limits";
import { podRecordSchema } from "../core/pod/schema";
import { count, jsonObject, name, port, versionId } from "../core/scalars";
import { byteLength } from "../core/text";
import { eventSchema } from "../core/values";

/** The rest is about one run of one installation. */
const marks = ledgerMetaSchema.pick({
  hasServed: true,
  tokenEpoch: true,
  joined: true,
  heard: true,
  heardAhead: true,
  podReporters: true,
  heardAt: true,
  refusedAt: true,
  silent: true,
  quarantine: true,
  fences: true,
  decisions: true,
});

const bundle = jsonObject.max(LIMITS.bundleBytes);

export const nodePartSchema = z
  .object({
    revision: count,
    // Its settings are read from its manifest again.
    node: nodeRecordSchema.omit({ settings: true }).optional(),
    marks,
    host: z.array(hostFactsSchema.extend({ reporter: z.string() })),
    releases: z.array(z.tuple([port, port, count])),
    horizon: count,
    pods: z.array(
      z.object({
        record: podRecordSchema,
        manifest: jsonObject,
        status: jsonObject.nullable(),
        bundle: bundle.optional(),
      }),
    ),
    events: z.array(eventSchema),
    more: z.boolean().optional(),
  })
  .refine(
    ({ revision, pods, events }) =>
      pods.every(({ record }) => record.serial <= revision && record.revision <= revision) &&
      events.every((event) => event.revision <= revision) &&
      new Set(pods.map(({ record }) => record.serial)).size === pods.length,
    "has a revision that is repeated, or above the node's",
  );

export const savedWorkloadSchema = z.object({
  workload: workloadRecordSchema
    .omit({ deleted: true })
    .refine(
      (workload) => byteLength(JSON.stringify(workload)) <= 4 * LIMITS.workloadBytes,
      "is too large",
    ),
  stable: versionId.optional(),
  nodes: z.array(name),
  /** Those of its versions, by id. */
  bundles: z.record(z.string(), bundle).optional(),
});
export type SavedWorkload = z.output<typeof savedWorkloadSchema>;

export const savedConfigSchema = configRecordSchema.refine(
  (config) => byteLength(JSON.stringify(config)) <= LIMITS.rowBytes + 1_000,
  "is too large",
);

/** A directory entry for a pod that its node has and the directory lacks. It is verified when it is due. */
export function entryOf({ record, manifest }: PodRow, node: string): DirectoryEntry {
  const { namespace, name, createdAt, since, demand, attempt } = record;
  const { specDigest, metadataDigest, bytes, served, unservable, ttlSeconds } = record;
  return {
    ...{ namespace, name, uid: attempt?.uid ?? record.uid, owner: `Pod ${name}`, createdAt, since },
    ...{ demand, manifest, specDigest, metadataDigest, bytes, served, unservable, ttlSeconds },
    ...{ pools: [], warnings: [], rejectedBy: {}, node, dueAt: since, config: record.config },
    ...{ attempt: attempt?.number, revision: attempt?.number ?? 0 },
  };
}
