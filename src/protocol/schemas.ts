// What the service answers, beside the values of the core.

import * as z from "zod";
import { CONFIG_KINDS } from "../core/config/schema";
import { problemReasonSchema, problemSchema } from "../core/fleet/problems";
import {
  claimSchema,
  endpointSchema,
  eventSchema,
  heldPortSchema,
  refusalSchema,
  roleSchema,
  stateSchema,
} from "../core/values";

const fleetPortSchema = heldPortSchema.extend({ node: z.string() });

const problems = z.array(problemReasonSchema).optional().describe("As /v1/problems lists them");

const labels = z.record(z.string(), z.string()).nullish();
const storedMetadata = z.looseObject({
  name: z.string(),
  uid: z.string(),
  resourceVersion: z.string(),
  creationTimestamp: z.string(),
  labels,
  annotations: z.record(z.string(), z.unknown()).nullish(),
});

export const storedPodSchema = z
  .looseObject({
    apiVersion: z.literal("v1"),
    kind: z.literal("Pod"),
    metadata: storedMetadata.extend({ namespace: z.string() }),
    spec: z.looseObject({ nodeName: z.string().optional() }),
    status: z.looseObject({
      phase: z.string(),
      reason: z.string().optional(),
      message: z.string().optional(),
      state: stateSchema,
      source: z.string(),
      since: z.string().describe("When it got its ports, or else was queued or refused"),
      ports: z.array(claimSchema),
      expiresAt: z.string().optional(),
      reporters: z.array(z.string()).optional().describe("Those whose latest report lists it"),
      workload: z
        .object({ kind: z.string(), name: z.string(), version: z.string() })
        .optional()
        .describe("It is a replica of this"),
      allocated: z.literal(true).optional().describe("It has left that workload for a session"),
      crashLoop: z
        .object({ since: z.string(), exit: z.string().optional() })
        .optional()
        .describe("A container keeps crashing, whatever its state is just now"),
      container: z.string().optional().describe("What Docker or Podman calls it"),
      served: z.literal(true).optional().describe("It is in the kubelet manifest"),
      warnings: z.array(z.string()).optional(),
    }),
  })
  .meta({ id: "StoredPod" });

export const storedNodeSchema = z
  .looseObject({
    apiVersion: z.literal("v1"),
    kind: z.literal("Node"),
    metadata: storedMetadata,
    spec: z.looseObject({}),
    status: z.looseObject({
      warnings: z.array(z.string()).optional(),
      problems,
      allocatable: z.looseObject({}).nullish(),
      silent: z.literal(true).optional(),
      kubelet: z
        .enum(["reported", "unwatched"])
        .optional()
        .describe("Absent if it takes no replicas"),
      behind: z
        .array(z.string())
        .optional()
        .describe("The pods that its host runs, and the ledger never issued"),
      quarantinedUntil: z.string().optional(),
      reportedAddress: z.string().optional().describe("Used where the Node states none"),
      pods: z.object({ holding: z.int(), waiting: z.int() }).optional(),
      pools: z
        .array(z.object({ name: z.string(), first: z.int(), last: z.int(), used: z.int() }))
        .optional(),
      reporters: z
        .array(
          z.object({ name: z.string(), observedAt: z.string(), stale: z.literal(true).optional() }),
        )
        .optional(),
    }),
  })
  .meta({ id: "StoredNode" });

const ofDaemonSet = z.int().optional().describe("Only of a DaemonSet");
const workloadStatusSchema = z.object({
  observedGeneration: z.int().describe("The generation that the rest is about"),
  replicas: z.int(),
  updatedReplicas: z.int(),
  readyReplicas: z.int(),
  availableReplicas: z.int(),
  unavailableReplicas: z.int(),
  terminatingReplicas: z.int(),
  unconfirmedReplicas: z.int().optional().describe("Counted as ready, though no agent can say so"),
  allocatedReplicas: z.int().optional().describe("They are in none of the other counts"),
  desiredNumberScheduled: ofDaemonSet,
  currentNumberScheduled: ofDaemonSet,
  updatedNumberScheduled: ofDaemonSet,
  numberReady: ofDaemonSet,
  numberAvailable: ofDaemonSet,
  numberUnavailable: ofDaemonSet,
  numberMisscheduled: ofDaemonSet,
  conditions: z.array(
    z.object({
      type: z.string(),
      status: z.enum(["True", "False", "Unknown"]),
      reason: z.string(),
      message: z.string(),
      lastTransitionTime: z.string(),
    }),
  ),
  version: z.string().optional().describe("Of the current template"),
  problems,
  warnings: z.array(z.string()).optional(),
});

const strategy = z
  .looseObject({ type: z.string().nullish(), rollingUpdate: z.looseObject({}).nullish() })
  .nullish();

export const storedWorkloadSchema = z
  .object({
    apiVersion: z.string(),
    kind: z.string(),
    metadata: storedMetadata.extend({ namespace: z.string(), generation: z.int() }),
    spec: z.looseObject({
      replicas: z.int().optional(),
      strategy,
      updateStrategy: strategy,
      template: z.looseObject({
        metadata: z.looseObject({ labels }).optional(),
        spec: z.looseObject({
          containers: z.array(z.looseObject({ image: z.string().nullish() })).optional(),
        }),
      }),
    }),
    status: workloadStatusSchema,
  })
  .meta({ id: "StoredWorkload" });

const workloadRevisionSchema = z.object({
  revision: z.int(),
  version: z.string(),
  images: z.array(z.string()),
  createdAt: z.string().optional().describe("When it last became the current one"),
  served: z.boolean().describe("It has had all the replicas, and some were available"),
  cause: z.string().optional(),
});

const texts = z.record(z.string(), z.string()).optional();

export const storedConfigSchema = z
  .object({
    apiVersion: z.literal("v1"),
    kind: z.enum(CONFIG_KINDS),
    metadata: storedMetadata.extend({ namespace: z.string() }),
    type: z.string().optional(),
    immutable: z.literal(true).optional(),
    data: texts,
    binaryData: texts,
    sizes: z
      .record(z.string(), z.int())
      .optional()
      .describe("The bytes of each key, in place of the values"),
    status: z
      .object({ outcome: z.enum(["created", "configured", "unchanged"]) })
      .optional()
      .describe("Only in the answer to a PUT"),
  })
  .meta({ id: "StoredConfig" });

export const receiptSchema = z
  .object({
    kind: z.literal("ReportReceipt"),
    applied: z.boolean().describe("False if its reporter has sent a later one"),
    revision: z.int(),
    resourceVersion: z.string().optional().describe("The latest that its reporter has sent"),
    warnings: z.array(z.string()),
  })
  .meta({ id: "ReportReceipt" });

export const tokenRecordSchema = z.object({
  id: z.string().max(64),
  name: z.string().max(253).optional(),
  role: roleSchema.optional().describe("Absent if only its revocation is known"),
  node: z.string().max(253).optional(),
  namespace: z.string().max(63).optional(),
  createdAt: z.iso.datetime().optional(),
  expiresAt: z.iso.datetime().optional(),
  revokedAt: z.iso.datetime().optional(),
});

export const tokenSchema = tokenRecordSchema
  .extend({ kind: z.literal("Token"), token: z.string(), role: roleSchema })
  .meta({ id: "Token" });

export const invitationSchema = z.object({
  kind: z.literal("Invitation"),
  id: z.string(),
  token: z.string(),
  expiresAt: z.string(),
});

const listSchema = z.object({
  apiVersion: z.literal("v1"),
  kind: z.string(),
  metadata: z.object({
    resourceVersion: z.string(),
    continue: z.string().optional(),
    total: z.int().optional().describe("On all pages, if it was asked for and can be counted"),
    unanswered: z.array(z.string()).optional().describe("Why a part of the list is missing"),
    lagSeconds: z.number().optional().describe("How far the fleet view is behind the nodes"),
  }),
});

export const podListSchema = listSchema.extend({ items: z.array(storedPodSchema) });
export const portListSchema = listSchema.extend({ items: z.array(heldPortSchema) });
export const nodeListSchema = listSchema.extend({ items: z.array(storedNodeSchema) });
export const fleetPortListSchema = listSchema.extend({ items: z.array(fleetPortSchema) });
export const refusalListSchema = z.object({
  kind: z.literal("RefusalList"),
  items: z.array(refusalSchema),
  more: z.boolean().describe("Whether older ones may have been left out"),
  unanswered: z.array(z.string()).describe("Nodes and shards that did not answer"),
});
export const problemListSchema = z.object({
  kind: z.literal("ProblemList"),
  metadata: z.object({
    total: z.int().describe("The first 5,000 are listed"),
    time: z.string().describe("By the service's clock"),
    version: z.string().describe("The service's"),
  }),
  items: z.array(problemSchema),
});
export const podMatchListSchema = z.object({
  kind: z.literal("PodMatchList"),
  items: z.array(
    z.object({
      namespace: z.string(),
      name: z.string(),
      node: z.string(),
      state: stateSchema,
      container: z.string().optional(),
    }),
  ),
  more: z.boolean(),
});
export const eventListSchema = listSchema.extend({ items: z.array(eventSchema) });

export const workloadListSchema = listSchema.extend({ items: z.array(storedWorkloadSchema) });
export const revisionListSchema = listSchema.extend({ items: z.array(workloadRevisionSchema) });
export const configListSchema = listSchema.extend({ items: z.array(storedConfigSchema) });
export const tokenListSchema = listSchema.extend({ items: z.array(tokenRecordSchema) });
export const endpointListSchema = listSchema.extend({ items: z.array(endpointSchema) });

export const successSchema = z.object({
  kind: z.literal("Status"),
  status: z.literal("Success"),
  message: z.string(),
});

export type FleetPort = z.infer<typeof fleetPortSchema>;

export type StoredPod = z.infer<typeof storedPodSchema>;
export type StoredNode = z.infer<typeof storedNodeSchema>;
export type StoredWorkload = z.infer<typeof storedWorkloadSchema>;
export type StoredConfig = z.infer<typeof storedConfigSchema>;
export type WorkloadStatus = z.infer<typeof workloadStatusSchema>;
export type WorkloadRevision = z.infer<typeof workloadRevisionSchema>;
export type List<Item> = z.infer<typeof listSchema> & { items: Item[] };
export type RefusalList = z.infer<typeof refusalListSchema>;
export type ProblemList = z.infer<typeof problemListSchema>;
export type PodMatchList = z.infer<typeof podMatchListSchema>;
export type Receipt = z.infer<typeof receiptSchema>;

export type TokenRecord = z.infer<typeof tokenRecordSchema>;
export type InvitationToken = z.infer<typeof invitationSchema>;
export type Token = z.infer<typeof tokenSchema>;
