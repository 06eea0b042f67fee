// The scheduler extender's filter.

import * as z from "zod";
import { zip } from "../core/collections";
import { requireWithin } from "../core/errors";
import { LIMITS } from "../core/limits";
import type { Location } from "../core/location";
import { describeClaim } from "../core/ports/claim";
import { describeHold } from "../core/rules/host-ports";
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
  requireWithin("nodes in one call", names.length, LIMITS.nodesPerFilter);
  const asked = claims.length > 0 ? [...new Set(names)] : [];
  const conflicts = await inGroups(
    asked.map((name) => name.toLowerCase()),
    shardOf,
    (shard, group) => indexOf(env, shard).findOutsiders(group, claims),
  );
  const failed = new Map(
    zip(asked, conflicts).flatMap(([name, first]) => {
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
