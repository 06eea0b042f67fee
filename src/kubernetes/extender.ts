// The scheduler extender's filter.

import * as z from "zod";
import { zip } from "../core/collections";
import type { Location } from "../core/location";
import { originOf } from "../core/pod/origin";
import { describeClaim } from "../core/ports/claim";
import { describeHold } from "../core/rules/host-ports";
import type { HeldPort } from "../core/values";
import { claimsOfExisting, existingPodSchema } from "../hosts/existing-pod";
import { type Env, indexOf } from "../objects/env";
import { inGroups, shardOf } from "../scheduling/shards";

const nodesSchema = z.looseObject({
  items: z.array(z.looseObject({ metadata: z.looseObject({ name: z.string() }) })).nullish(),
});

export const filterSchema = z.looseObject({
  Pod: existingPodSchema,
  Nodes: nodesSchema.nullish(),
  NodeNames: z.array(z.string()).nullish(),
});

export const filteredSchema = z.object({
  Nodes: nodesSchema.optional(),
  NodeNames: z.array(z.string()).optional(),
  FailedNodes: z.record(z.string(), z.string()).optional(),
  FailedAndUnresolvableNodes: z.record(z.string(), z.string()).optional(),
  Error: z.string().optional(),
});

export async function filter(
  env: Env,
  value: unknown,
  where: Location,
): Promise<z.output<typeof filteredSchema>> {
  const { Pod, Nodes, NodeNames } = where.parse(filterSchema, value);
  const { claims } = claimsOfExisting(Pod, where.at("Pod"));
  const names = NodeNames ?? Nodes?.items?.map(({ metadata }) => metadata.name) ?? [];
  const asked = claims.length > 0 ? names : [];
  const conflicts = await inGroups(
    asked.map((name) => name.toLowerCase()),
    shardOf,
    (shard, group) => indexOf(env, shard).listConflicts(group, claims),
  );
  const failed = new Map(
    zip(asked, conflicts).flatMap(([name, held]) => {
      const first = held.find(isUnknownToKubernetes);
      return first
        ? [[name, `host port ${describeClaim(first)} is ${describeHold(first.holder)}`] as const]
        : [];
    }),
  );
  return {
    Nodes: Nodes
      ? { ...Nodes, items: Nodes.items?.filter(({ metadata }) => !failed.has(metadata.name)) ?? [] }
      : undefined,
    NodeNames: NodeNames?.filter((name) => !failed.has(name)),
    FailedNodes: Object.fromEntries(failed),
    // No pod that the scheduler could evict holds these.
    FailedAndUnresolvableNodes: Object.fromEntries(failed),
  };
}

/**
 * The scheduler knows its own pods, and sooner. Were it told here of one that has just gone, it
 * would set the pod aside for minutes; refused by the webhook, it tries again within seconds.
 */
function isUnknownToKubernetes({ holder }: HeldPort): boolean {
  return !originOf(holder.source ?? "").ownNames;
}
