// The values that the core works with, and that callers see as they are.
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

/** Only in a check: where in the input. */
const fileLine = { file: z.string().optional(), line: z.int().optional() };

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
  ...fileLine,
});

export const heldPortSchema = claimSchema.extend({ holder: holderSchema }).meta({ id: "HeldPort" });

const conflictSchema = heldPortSchema.extend({
  freePort: z.int().optional().describe("Where the clashing claim would fit instead"),
  ...fileLine,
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
  ...fileLine,
  unit: z.string().optional().describe("In a check: what it was judged with, if not with the rest"),
  warnings: z.array(z.string()),
});

export const decisionSchema = z
  .object({
    kind: z.literal("Decision"),
    admitted: z.boolean(),
    warnings: z.array(z.string()),
    results: z.array(resultSchema),
    unjudged: z.array(z.string()).optional().describe("In a check or a dry run: what was skipped"),
  })
  .meta({ id: "Decision" });

export const eventSchema = z.object({
  revision: z.int(),
  firstRevision: z.int().optional().describe("Of a folded event: the revision that it first had"),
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

export const refusalSchema = z.object({
  namespace: z.string(),
  name: z.string(),
  node: z.string().optional().describe("Absent if placement found none"),
  state: z.enum(["Refused", "Waiting"]),
  time: z.string().describe("When it was last refused, or began to wait"),
  count: z.int().describe("How often"),
  pods: z.int().describe("How many replicas it stands for"),
  reason: z.string(),
  message: z.string().describe("As it was at that time"),
  ports: z.array(claimSchema),
  conflicts: z.array(conflictSchema).optional().describe("Who holds those ports now"),
});

export const endpointSchema = z.object({
  namespace: z.string(),
  name: z.string(),
  uid: z.string(),
  node: z.string(),
  address: z
    .string()
    .optional()
    .describe("Absent if the Node states none, and no agent reports one"),
  labels: z.record(z.string(), z.string()),
  ports: z.array(claimSchema),
});

export const roleSchema = z.enum([
  "admin",
  "scheduler",
  "ports",
  "node",
  "kubernetes",
  "extender",
  "viewer",
]);

const causeSchema = z.object({ reason: z.string(), field: z.string(), message: z.string() });

export const statusSchema = z
  .object({
    kind: z.literal("Status"),
    apiVersion: z.literal("v1"),
    metadata: z.object({}),
    status: z.literal("Failure"),
    message: z.string(),
    reason: z.string(),
    details: z
      .object({ causes: z.array(causeSchema), retryAfterSeconds: z.int().optional() })
      .optional(),
    code: z.int(),
  })
  .meta({ id: "Status" });

export type Protocol = z.infer<typeof protocolSchema>;
export type PodState = z.infer<typeof stateSchema>;
export type Claim = z.infer<typeof claimSchema>;
export type Holder = z.infer<typeof holderSchema>;
export type HeldPort = z.infer<typeof heldPortSchema>;
export type Conflict = z.infer<typeof conflictSchema>;
export type Result = z.infer<typeof resultSchema>;
export type Decision = z.infer<typeof decisionSchema>;
export type LedgerEvent = z.infer<typeof eventSchema>;
export type Refusal = z.infer<typeof refusalSchema>;
export type Endpoint = z.infer<typeof endpointSchema>;
export type Role = z.infer<typeof roleSchema>;
export type Cause = z.infer<typeof causeSchema>;
export type Status = z.infer<typeof statusSchema>;

export const allocationSchema = z
  .object({
    kind: z.literal("Allocation"),
    ...endpointSchema.omit({ labels: true, ports: true }).shape,
    ports: z.record(z.string(), z.int()).describe("The first host port of each name"),
    expiresAt: z.string().optional(),
  })
  .meta({ id: "Allocation" });
export type Allocation = z.infer<typeof allocationSchema>;
