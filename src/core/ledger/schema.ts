// What a ledger stores beside its pods. A backup is checked against these, and the types come from them.

import * as z from "zod";
import type { NodeSettings } from "../node";
import { amounts, claim, count, jsonObject, range, time } from "../scalars";

const quarantineSchema = z.object({
  /** When the host rejected pods, since the last quarantine. */
  rejections: z.array(time),
  until: time.optional(),
  last: z.object({ endedAt: time, lengthMs: count }).optional(),
});

/** Small facts that are stored with every commit, and take no revision. */
export const ledgerMetaSchema = z.object({
  /** Whether the node has ever had a pod for its kubelet. */
  hasServed: z.boolean().optional(),
  /** Node tokens from an earlier epoch are revoked. */
  tokenEpoch: time.optional(),
  /** Whether a token was ever made for the node. */
  tokenIssued: z.boolean().optional(),
  /** The epoch is from a deletion that found no sign of a token, so a backup does without it. */
  tokenless: z.boolean().optional(),
  /** Its host came by an invitation, and may leave by itself. */
  joined: z.boolean().optional(),
  /** The data may be older than what the host runs, and the host has yet to say. */
  awaitsReport: z.boolean().optional(),
  /** The data may be from between the making of the node's token and its agent's first report. */
  mayHaveAgentUntil: time.optional(),
  /** The last time that the host was overdue, and then reported again. */
  absence: z.object({ since: time, until: time }).optional(),
  /** When each reporter last observed the host. */
  heard: z.record(z.string(), time).optional(),
  /** The same for reports that were dated ahead of our clock, by their own dates. */
  heardAhead: z.record(z.string(), time).optional(),
  /** The latest version of its cluster that each reporter has told of. */
  views: z.record(z.string(), z.string()).optional(),
  /** The reporters that list the host's pods. */
  podReporters: z.array(z.string()).optional(),
  /** When the host itself was last heard of. */
  heardAt: time.optional(),
  silent: z.boolean().optional(),
  /** When the service last came back from an absence, and the start of the process that noticed. */
  resumedAt: time.optional(),
  run: time.optional(),
  quarantine: quarantineSchema.optional(),
  /** For each directory shard, the latest attempt that is decided. No earlier one can land. */
  fences: z.record(z.string().regex(/^\d\d?$/), z.int()).optional(),
  /** Grants, and refusals by reason. */
  decisions: z.record(z.string().regex(/^[\w-]+$/), count).optional(),
  /** When a pod was last refused or queued. */
  refusedAt: time.optional(),
  /** No pod's crash loop ends before this. */
  calmAt: time.optional(),
  /** Whether the fleet index is known to have the node's name. */
  registered: z.boolean().optional(),
  /** Some parts of a backup are in, and others are to come. */
  restoring: z.boolean().optional(),
  /** Timers, or waiters from this serial on, were left for a later turn. */
  backlog: z.object({ from: count }).optional(),
});
export type LedgerMeta = z.output<typeof ledgerMetaSchema>;

export const nodeRecordSchema = z.object({
  uid: z.string(),
  revision: count,
  createdAt: time,
  settings: z.custom<NodeSettings>(),
  /** Nothing but a cordon was ever set, which says nothing of what the machine is. */
  onlyCordoned: z.boolean().optional(),
  /** The Node as it was sent, as JSON. */
  manifest: jsonObject,
});
export type NodeRecord = z.output<typeof nodeRecordSchema>;

const hostWarningSchema = z.object({
  reason: z.string(),
  message: z.string(),
});
export type HostWarning = z.output<typeof hostWarningSchema>;

export const hostFactsSchema = z.object({
  listeners: z.array(z.object({ socket: claim, process: z.string().optional() })).optional(),
  allocatable: amounts.optional(),
  ephemeralPorts: range.optional(),
  address: z.string().optional(),
  warnings: z.array(hostWarningSchema).optional(),
  feeds: z.literal(true).optional(),
  /** What its cluster says of the node, from the Node there and from the chart's values. */
  cluster: z
    .object({
      address: z.string().optional(),
      pools: z.record(z.string(), range).optional(),
      reservations: z.array(z.object({ name: z.string(), claims: z.array(claim) })).optional(),
    })
    .optional(),
});
export type HostFacts = z.output<typeof hostFactsSchema>;
