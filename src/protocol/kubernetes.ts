// What the replicas of kube-sync learn from the service in order to choose ports.

import * as z from "zod";
import { LIMITS } from "../core/limits";
import { demandSchema } from "../core/pod/schema";
import { claim, range } from "../core/scalars";

/** What a cluster cannot know of one of its nodes. */
const besideClusterSchema = z.object({
  name: z.string(),
  pools: z.record(z.string(), range),
  reserved: z.array(claim),
  held: z.array(claim).describe("By listeners, and by pods from elsewhere"),
});
export type BesideCluster = z.output<typeof besideClusterSchema>;

export const besideClusterListSchema = z.object({
  kind: z.literal("NodePortsList"),
  items: z.array(besideClusterSchema),
});

/** A pod that was given numbers a moment ago, and may not exist yet. */
const ticketSchema = demandSchema
  .pick({ claims: true, nodeName: true, nodeSelector: true, nodeTerms: true, tolerations: true })
  .extend({ id: z.string().max(64) });
export type Ticket = z.output<typeof ticketSchema>;

export const ticketOfferSchema = z.strictObject({
  after: z.string().max(64).optional().describe("The last version that the caller has heard of"),
  tickets: z.array(ticketSchema).max(LIMITS.ticketsPerOffer),
});
export type TicketOffer = z.output<typeof ticketOfferSchema>;

export const ticketAnswerSchema = z.object({
  kind: z.literal("TicketReceipt"),
  version: z.string(),
  missed: z.array(ticketSchema).describe("If there are any, the offer was not taken"),
});
export type TicketAnswer = z.output<typeof ticketAnswerSchema>;
