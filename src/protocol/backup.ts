// What a backup holds of a node or a directory entry. A backup's checksum catches damage; this
// catches what a ledger could not live with. Fields that no rule reads pass as they are.

import * as z from "zod";
import { isObject } from "../core/json";
import type { PodRow } from "../core/ledger/draft";
import { LIMITS } from "../core/limits";
import type { PodRecord } from "../core/pod/record";
import type { Submission } from "../core/pod/submission";
import { KEPT_KINDS } from "../core/pod/template";
import { LAST_PORT } from "../core/ports/claim";
import { byteLength } from "../core/text";
import {
  claimSchema,
  eventSchema,
  protocolSchema,
  resultSchema,
  stateSchema,
} from "../core/values";

const count = z
  .int()
  .min(0)
  .max(2 ** 40);
const time = z.int().min(-8e15).max(8e15);
const port = z.int().min(1).max(LAST_PORT);
const range = z.object({ first: port, last: port });
const amounts = z.record(z.string(), z.string().regex(/^\d{1,210}$/));
const name = z.string().regex(/^[!-~]{1,400}$/);
const versionId = z.string().regex(/^[\da-f]{10}$/);
const claim = claimSchema.extend({ hostPort: port, count: port });
const claims = z.array(claim).max(LIMITS.claimsPerPod);
const requirements = z.array(
  z.object({
    key: z.string(),
    operator: z.enum(["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]),
    values: z.array(z.string()),
  }),
);
const rejection = z.object({ reason: z.string(), message: z.string() });

const jsonObject = z.string().refine((text) => {
  try {
    return isObject(JSON.parse(text));
  } catch {
    return false;
  }
}, "must be a JSON object, as text");

const demand = z.object({
  claims,
  implied: z.array(port).optional(),
  picks: z.array(
    z.object({
      name: z.string(),
      protocols: z.array(protocolSchema),
      hostIP: z.string(),
      count: port,
      pool: z.union([z.string(), range]),
    }),
  ),
  requests: z.array(z.string()).optional(),
  resources: amounts,
  nodeName: z.string().optional(),
  nodeSelector: requirements.optional(),
  nodeTerms: z.array(z.object({ labels: requirements, fields: requirements })).optional(),
  tolerations: z
    .array(z.object({ key: z.string(), value: z.string().optional(), effect: z.string() }))
    .optional(),
});

const pod = {
  namespace: name,
  name,
  uid: z.string().min(1),
  createdAt: time,
  since: time,
  demand,
  specDigest: z.string(),
  metadataDigest: z.string(),
  bytes: count,
  served: z.boolean(),
  ttlSeconds: count.optional(),
};

const record = z.looseObject({
  ...pod,
  serial: count,
  revision: count,
  source: z.string(),
  state: stateSchema,
  picked: claims,
  deletedAt: time.optional(),
  expiresAt: time.optional(),
  statusBytes: count.optional(),
  presentIn: z.array(z.string()).optional(),
  ending: z
    .object({
      reporter: z.string(),
      status: z.looseObject({ phase: z.string(), json: jsonObject }),
    })
    .optional(),
  fetchedAt: time.optional(),
  droppedAt: time.optional(),
  adopt: z.boolean().optional(),
  author: z.enum(["node", "ports"]).optional(),
  offers: z.array(time).optional(),
  withheld: z.object({ until: time.optional() }).optional(),
  voidings: count.optional(),
  health: z
    .object({ restarts: z.number(), waiting: z.string().optional(), readySince: time.optional() })
    .optional(),
  workload: z
    .object({ kind: z.string(), name, version: versionId, shard: z.int().min(0).max(15) })
    .optional(),
  attempt: z
    .object({ shard: z.int().min(0).max(15), number: z.int(), uid: z.string().optional() })
    .optional(),
});

const marks = z.object({
  hasServed: z.boolean().optional(),
  tokenEpoch: time.optional(),
  heard: z.record(z.string(), time).optional(),
  heardAhead: z.record(z.string(), time).optional(),
  podReporters: z.array(z.string()).optional(),
  heardAt: time.optional(),
  refusedAt: time.optional(),
  silent: z.boolean().optional(),
  quarantine: z
    .object({
      rejections: z.array(time),
      until: time.optional(),
      last: z.object({ endedAt: time, lengthMs: count }).optional(),
    })
    .optional(),
  fences: z.record(z.string().regex(/^\d\d?$/), z.int()).optional(),
  decisions: z.record(z.string().regex(/^[\w-]+$/), count).optional(),
});

const host = z.object({
  reporter: z.string(),
  listeners: z.array(z.object({ socket: claim, process: z.string().optional() })).optional(),
  allocatable: amounts.optional(),
  ephemeralPorts: range.optional(),
  address: z.string().optional(),
  warnings: z.array(rejection).optional(),
});

export const nodePartSchema = z
  .object({
    revision: count,
    node: z
      .object({
        uid: z.string(),
        revision: count,
        createdAt: time,
        manifest: jsonObject,
        onlyCordoned: z.boolean().optional(),
      })
      .optional(),
    marks,
    host: z.array(host),
    releases: z.array(z.tuple([port, port, count])),
    horizon: count,
    pods: z.array(z.object({ record, manifest: jsonObject, status: jsonObject.nullable() })),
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

export const entrySchema = z.looseObject({
  ...pod,
  revision: z.int(),
  owner: z.string(),
  pools: z.array(z.unknown()).transform(() => []),

  manifest: jsonObject,
  warnings: z.array(z.string()),
  rejectedBy: z.record(z.string(), z.array(z.string())),
  node: name.optional(),
  attempt: z.int().optional(),
  dueAt: time.optional(),
  refusal: rejection.optional(),
  grant: resultSchema.optional(),
});

const amount = z.union([count, z.string().regex(/^\d{1,9}%$/)]);
const version = z.object({
  id: versionId,
  pod: z
    .object({
      ...pod,
      owner: z.string(),
      pools: z.tuple([]),
      manifest: jsonObject,
      warnings: z.array(z.string()),
    })
    .omit({ uid: true, createdAt: true, since: true, ttlSeconds: true }),
  patienceMs: z.number().min(0).optional(),
});

export const savedWorkloadSchema = z.object({
  workload: z
    .object({
      kind: z.enum(KEPT_KINDS),
      namespace: name,
      name,
      uid: z.string().min(1),
      createdAt: time,
      revision: time,
      generation: count,
      manifest: jsonObject,
      policy: z.object({
        replicas: count.max(LIMITS.replicasPerWorkload),
        strategy: z.enum(["RollingUpdate", "Recreate", "OnDelete"]),
        maxSurge: amount,
        maxUnavailable: amount,
        minReadySeconds: count,
        progressDeadlineSeconds: count,
        paused: z.boolean(),
      }),
      versions: z.tuple([version], version),
    })
    .refine(
      (workload) => byteLength(JSON.stringify(workload)) <= 4 * LIMITS.workloadBytes,
      "is too large",
    ),
  stable: versionId.optional(),
  nodes: z.array(name),
});

/** A directory entry for a pod that its node has and the directory lacks. It is verified when it is due. */
export function entryOf(
  { record, manifest }: PodRow,
  node: string,
): Submission &
  Pick<PodRecord, "uid" | "createdAt" | "since" | "revision"> & {
    rejectedBy: Record<string, string[]>;
    node: string;
    attempt?: number;
    dueAt: number;
  } {
  const {
    namespace,
    name,
    createdAt,
    since,
    demand,
    specDigest,
    metadataDigest,
    bytes,
    served,
    unservable,
    ttlSeconds,
    attempt,
  } = record;
  return {
    ...{ namespace, name, uid: attempt?.uid ?? record.uid, owner: `Pod ${name}`, createdAt, since },
    ...{ demand, manifest, specDigest, metadataDigest, bytes, served, unservable, ttlSeconds },
    ...{
      pools: [],
      warnings: [],
      rejectedBy: {},
      node,
      attempt: attempt?.number,
      revision: attempt?.number ?? 0,
      dueAt: since,
    },
  };
}
