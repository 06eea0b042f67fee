// What the service answers. The routes document these schemas; all else uses only their types.
import * as z from "zod";

export const protocolSchema = z.enum(["TCP", "UDP", "SCTP"]);

export const stateSchema = z.enum([
  "Waiting",
  "Refused",
  "Granted",
  "Running",
  "Terminating",
  "Ended",
]);

export const claimSchema = z.object({
  protocol: protocolSchema,
  hostIP: z.string(),
  hostPort: z.int().describe("The first port; 0 while a pick has not been made"),
  count: z.int(),
  name: z.string().optional(),
  dynamic: z.literal(true).optional(),
});

const holderSchema = z.object({
  kind: z.enum(["Pod", "Reservation", "Listener"]),
  namespace: z.string().optional(),
  name: z.string(),
  process: z.string().optional(),
  uid: z.string().optional(),
  source: z.string().optional(),
  state: stateSchema.optional(),
  since: z.string().optional(),
  expiresAt: z.string().optional(),
});

const heldPortSchema = claimSchema.extend({ holder: holderSchema }).meta({ id: "HeldPort" });

const fleetPortSchema = heldPortSchema.extend({ node: z.string() });

const conflictSchema = heldPortSchema.extend({
  freePort: z.int().optional().describe("Where the clashing claim would fit instead"),
});

export const resultSchema = z.object({
  namespace: z.string(),
  name: z.string(),
  uid: z.string().optional().describe("Absent when the pod was not stored"),
  node: z.string().optional(),
  address: z.string().optional(),
  revision: z.int().optional(),
  admitted: z.boolean(),
  state: stateSchema,
  reason: z.string().optional(),
  reasons: z.array(z.string()),
  message: z.string().optional(),
  nodesByReason: z.record(z.string(), z.int()).optional().describe("Why placement found no node"),
  expiresAt: z.string().optional(),
  ports: z.array(claimSchema),
  conflicts: z.array(conflictSchema),
  warnings: z.array(z.string()),
});

export const decisionSchema = z
  .object({
    kind: z.literal("Decision"),
    admitted: z.boolean(),
    warnings: z.array(z.string()),
    results: z.array(resultSchema),
  })
  .meta({ id: "Decision" });

export const eventSchema = z.object({
  revision: z.int(),
  type: z.enum(["Normal", "Warning"]),
  reason: z.string(),
  message: z.string(),
  involvedObject: z.object({
    kind: z.enum(["Pod", "Node"]),
    namespace: z.string().optional(),
    name: z.string(),
    uid: z.string().optional(),
  }),
  ports: z.array(claimSchema),
  count: z.int(),
  firstTimestamp: z.string(),
  lastTimestamp: z.string(),
});

const storedMetadata = z.looseObject({
  name: z.string(),
  uid: z.string(),
  resourceVersion: z.string(),
  creationTimestamp: z.string(),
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
      silent: z.literal(true).optional(),
      quarantinedUntil: z.string().optional(),
      pods: z.object({ holding: z.int(), waiting: z.int() }).optional(),
      pools: z
        .array(z.object({ name: z.string(), first: z.int(), last: z.int(), used: z.int() }))
        .optional(),
      reporters: z.array(z.object({ name: z.string(), observedAt: z.string() })).optional(),
    }),
  })
  .meta({ id: "StoredNode" });

export const receiptSchema = z
  .object({
    kind: z.literal("ReportReceipt"),
    applied: z.boolean().describe("False if its reporter has sent a later one"),
    revision: z.int(),
    warnings: z.array(z.string()),
  })
  .meta({ id: "ReportReceipt" });

export const roleSchema = z.enum([
  "admin",
  "scheduler",
  "node",
  "kubernetes",
  "extender",
  "viewer",
]);

export const tokenSchema = z
  .object({
    kind: z.literal("Token"),
    token: z.string(),
    role: roleSchema,
    node: z.string().optional(),
    expiresAt: z.string().optional(),
  })
  .meta({ id: "Token" });

const listSchema = z.object({
  apiVersion: z.literal("v1"),
  kind: z.string(),
  metadata: z.object({
    resourceVersion: z.string(),
    continue: z.string().optional(),
    lagSeconds: z.number().optional().describe("How far the fleet view is behind the nodes"),
  }),
});

export const podListSchema = listSchema.extend({ items: z.array(storedPodSchema) });
export const portListSchema = listSchema.extend({ items: z.array(heldPortSchema) });
export const nodeListSchema = listSchema.extend({ items: z.array(storedNodeSchema) });
export const fleetPortListSchema = listSchema.extend({ items: z.array(fleetPortSchema) });
export const eventListSchema = listSchema.extend({ items: z.array(eventSchema) });

const causeSchema = z.object({ reason: z.string(), field: z.string(), message: z.string() });

export const successSchema = z.object({
  kind: z.literal("Status"),
  status: z.literal("Success"),
  message: z.string(),
});

export const statusSchema = z
  .object({
    kind: z.literal("Status"),
    apiVersion: z.literal("v1"),
    metadata: z.object({}),
    status: z.literal("Failure"),
    message: z.string(),
    reason: z.string(),
    details: z.object({ causes: z.array(causeSchema) }).optional(),
    code: z.int(),
  })
  .meta({ id: "Status" });

export type Protocol = z.infer<typeof protocolSchema>;
export type PodState = z.infer<typeof stateSchema>;
export type Claim = z.infer<typeof claimSchema>;
export type Holder = z.infer<typeof holderSchema>;
export type HeldPort = z.infer<typeof heldPortSchema>;
export type FleetPort = z.infer<typeof fleetPortSchema>;
export type Conflict = z.infer<typeof conflictSchema>;
export type Result = z.infer<typeof resultSchema>;
export type Decision = z.infer<typeof decisionSchema>;
export type LedgerEvent = z.infer<typeof eventSchema>;
export type StoredPod = z.infer<typeof storedPodSchema>;
export type StoredNode = z.infer<typeof storedNodeSchema>;
export type List<Item> = z.infer<typeof listSchema> & { items: Item[] };
export type Receipt = z.infer<typeof receiptSchema>;
export type Role = z.infer<typeof roleSchema>;
export type Token = z.infer<typeof tokenSchema>;
export type Cause = z.infer<typeof causeSchema>;
export type Status = z.infer<typeof statusSchema>;
