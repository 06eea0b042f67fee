// A pod as it is stored. A backup is checked against these, and the types come from them.

import * as z from "zod";
import {
  amounts,
  claims,
  count,
  jsonObject,
  name,
  port,
  range,
  shard,
  time,
  uid,
  versionId,
} from "../scalars";
import { protocolSchema, stateSchema } from "../values";

const requirementSchema = z.object({
  key: z.string(),
  operator: z.enum(["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]),
  values: z.array(z.string()),
});
export type Requirement = z.output<typeof requirementSchema>;

/** One way for a node to qualify: all of `labels` hold, and all of `fields` hold for its name. */
const nodeTermSchema = z.object({
  labels: z.array(requirementSchema),
  fields: z.array(requirementSchema),
});
export type NodeTerm = z.output<typeof nodeTermSchema>;

/** A request for ports whose numbers Portledger chooses. */
const portPickSchema = z.object({
  protocols: z.array(protocolSchema).readonly(),
  hostIP: z.string(),
  count: port,
  name: z.string(),
  /** A pool of the node by name, or a range of its own. */
  pool: z.union([z.string(), range]),
});
export type PortPick = z.output<typeof portPickSchema>;

const tolerationSchema = z.object({
  key: z.string(),
  /** Absent for the operator `Exists`. */
  value: z.string().optional(),
  effect: z.string(),
});
export type Toleration = z.output<typeof tolerationSchema>;

/** All that the rules know of a pod. Spec digests hash `claims`, `picks` and `resources` as they are. */
export const demandSchema = z.object({
  claims,
  /** The first ports of the claims that it makes only by being on the host's network. */
  implied: z.array(port).optional(),
  picks: z.array(portPickSchema),
  /** The names of its port requests, fixed or picked, whose numbers the workload is told. */
  requests: z.array(z.string()).optional(),
  /** Includes the pod's slot, as `pods`. */
  resources: amounts,
  nodeName: z.string().optional(),
  nodeSelector: z.array(requirementSchema).optional(),
  /** A node must meet one of these; so an empty list matches no node. */
  nodeTerms: z.array(nodeTermSchema).optional(),
  tolerations: z.array(tolerationSchema).optional(),
  /** Somebody has to write its files on the host, or to log in for its images. */
  needsAgent: z.literal(true).optional(),
});
export type Demand = z.output<typeof demandSchema>;

/** One try of a directory shard to bind some pods. Its numbers only ever rise. */
const attemptSchema = z.object({
  shard,
  number: z.int(),
  /** On a pod that has replaced the bound one: the uid that the directory knows. */
  uid: z.string().optional(),
});
export type Attempt = z.output<typeof attemptSchema>;

export const rejectionSchema = z.object({
  reason: z.string(),
  message: z.string(),
});
export type Rejection = z.output<typeof rejectionSchema>;

const statusUpdateSchema = z.object({
  phase: z.string(),
  /** The whole status, as JSON. */
  json: jsonObject,
  /** Why the pod ended, for its event. */
  summary: z.string().optional(),
  /** Present if the host never started the pod. */
  rejection: rejectionSchema.optional(),
});
export type StatusUpdate = z.output<typeof statusUpdateSchema>;

/** Ties a replica to the workload of its namespace that keeps it. */
const membershipSchema = z.object({
  kind: z.string(),
  name,
  /** Of the template. */
  version: versionId,
  /** The directory shard that has the workload. */
  shard,
});
export type Membership = z.output<typeof membershipSchema>;

/** Of a replica that has been handed to a session. */
const allocatedSchema = z.object({
  /** A digest of its caller's key. */
  key: z.string(),
  /** Tells its container from one that was started later. */
  run: z.object({ restarts: z.number(), startedAt: z.string().optional() }).optional(),
});
export type Allocated = z.output<typeof allocatedSchema>;

/** Of a pod that refers to ConfigMaps or Secrets. It has no `id` until it has a bundle. */
const podConfigSchema = z.object({
  /** A digest of values, so only a backup may show it. */
  id: z.string().optional(),
  bytes: count.optional(),
  /** What its variables add to the kubelet manifest. */
  envBytes: count.optional(),
  /** Why it has none. */
  waits: z.string().optional(),
});
export type PodConfig = z.output<typeof podConfigSchema>;

const crashLoopSchema = z.object({
  since: time,
  /** When it is over, unless more is heard. Absent while the container waits for its next start. */
  until: time.optional(),
  /** How the container last ended. */
  exit: z.string().optional(),
});
export type CrashLoop = z.output<typeof crashLoopSchema>;

/** What a pod is admitted on. They are stored with it, so that a waiter is granted on them too. */
const termsSchema = z.object({
  source: z.string(),
  ttlSeconds: count.optional(),
  /** It runs there already: listeners on its ports, and a reported pod of its name, are its own. */
  adopt: z.boolean().optional(),
  /** A scheduler chose its node. A pod that is pinned to one passes cordons. */
  scheduled: z.boolean().optional(),
  /** Its source lists it again and again, for as long as it wants it. */
  synced: z.boolean().optional(),
  /** The attempt of the pod directory that bound it. */
  attempt: attemptSchema.optional(),
  workload: membershipSchema.optional(),
});
export type Terms = z.output<typeof termsSchema>;

/** A pod as asked for: read, validated and measured at the edge, and ready for a ledger. */
export const submissionSchema = z.object({
  namespace: name,
  name,
  /** These two come from the pod directory. */
  uid: uid.optional(),
  ttlSeconds: count.optional(),
  /** If set, `name` is only a prefix. */
  generateName: z.boolean().optional(),
  /** The role that sent it, if that is not trusted with the whole fleet. */
  author: z.enum(["node", "ports"]).optional(),
  /** See `ownerOf`. */
  owner: z.string(),
  createdAt: time.optional(),
  demand: demandSchema,
  pools: z.array(z.object({ pool: z.string(), field: z.string(), where: z.string() })),
  /** Without name, namespace and status, as JSON. */
  manifest: jsonObject,
  specDigest: z.string(),
  metadataDigest: z.string(),
  bytes: count,
  served: z.boolean(),
  /** Why a kubelet would refuse it. */
  unservable: z.string().optional(),
  config: podConfigSchema.optional(),
  /** Present if it was posted as Succeeded or Failed. */
  finished: statusUpdateSchema.optional(),
  warnings: z.array(z.string()),
});
export type Submission = z.output<typeof submissionSchema>;

/** A pod as stored: what a node remembers of one version of it. Its manifest and status stay in storage. */
export const podRecordSchema = z.object({
  ...termsSchema.shape,
  namespace: name,
  name,
  uid,
  /** The revision that created it: unique on the node, and its place in the queue. */
  serial: count,
  revision: count,
  state: stateSchema,
  createdAt: time,
  /** When it got its ports, or else when it was queued or refused. */
  since: time,
  deletedAt: time.optional(),
  demand: demandSchema,
  /** The numbers that its picks were given. */
  picked: claims,
  specDigest: z.string(),
  metadataDigest: z.string(),
  statusDigest: z.string().optional(),
  statusBytes: count.optional(),
  bytes: count,
  /** Whether it is meant for the node's kubelet. */
  served: z.boolean(),
  /** Why it is not served after all: a kubelet would refuse it, and with it the whole list. */
  unservable: z.string().optional(),
  config: podConfigSchema.optional(),
  /** The reporters whose latest word is that the host has it. */
  presentIn: z.array(z.string()).optional(),
  /** A reporter's word that it has ended, which holds once no other has it any more. */
  ending: z.object({ reporter: z.string(), status: statusUpdateSchema }).optional(),
  /** When its kubelet fetched it, if no reporter has listed it since. */
  fetchedAt: time.optional(),
  /** When its kubelet first fetched a list without it, after that. */
  droppedAt: time.optional(),
  /** The first two fetches that had it, for as long as its kubelet has not listed it. */
  offers: z.array(time).optional(),
  /** Left out of the manifest, since it may have voided it. With `until`, it is known to have. */
  withheld: z.object({ until: time.optional() }).optional(),
  /** How often it was found to void the manifest. */
  voidings: count.optional(),
  /** Of a replica, and of a pod that is in trouble, so that nobody has to read its status. */
  health: z
    .object({
      restarts: z.number(),
      waiting: z.string().optional(),
      readySince: time.optional(),
      crashLoop: crashLoopSchema.optional(),
    })
    .optional(),
  /** What Docker or Podman calls it. */
  container: z.string().optional(),
  allocation: allocatedSchema.optional(),
  /** See `Submission`. */
  author: z.enum(["node", "ports"]).optional(),
  /** Known from reports alone: nobody asked for it here. */
  reported: z.boolean().optional(),
  /** Of such a pod: this ledger did issue it, and has let it go since. */
  released: z.boolean().optional(),
  /** Why its host would not start it. */
  rejection: rejectionSchema.optional(),
  /** A digest of why a sync refused it. */
  refusal: z.string().optional(),
  /** Of the event that it shares with the replicas that were refused alike. */
  foldKey: z.string().optional(),
  /** Such a digest for each pod that wanted its name, by their source. */
  rivals: z.record(z.string(), z.string()).optional(),
  /** Refused, and handed back to its caller. */
  unassigned: z.boolean().optional(),
  expiresAt: time.optional(),
});
export type PodRecord = z.output<typeof podRecordSchema>;
