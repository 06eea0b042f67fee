// The scheduler extender's filter.

import * as z from "zod";
import { zip } from "../../core/collections";
import { requireWithin } from "../../core/errors";
import { LIMITS } from "../../core/limits";
import type { Location } from "../../core/location";
import { TIMINGS } from "../../core/timings";
import { claimsOfExisting, existingPodSchema } from "../../manifest/kubernetes/existing-pod";
import { inGroups, shardOf } from "../../placement/shards";
import type { Env } from "../env";
import type { Obstacle } from "../index/index-shard";
import { indexOf } from "../rpc/stubs";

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
  const { claims, picks } = claimsOfExisting(Pod);
  const pod = { uid: Pod.metadata.uid ?? undefined, claims, picks };
  const names = NodeNames ?? Nodes?.items?.map(({ metadata }) => metadata.name) ?? [];
  requireWithin("nodes in one call", names.length, LIMITS.nodesPerFilter);
  const asked = claims.length + picks.length > 0 ? [...new Set(names)] : [];
  const look = (): Promise<(Obstacle | undefined)[]> =>
    inGroups(
      asked.map((name) => name.toLowerCase()),
      shardOf,
      (shard, group) => indexOf(env, shard).findObstacles(group, pod),
    );
  let obstacles = await look();
  // Told that no node will do, a scheduler may set the pod aside for minutes.
  if (obstacles.every(Boolean) && obstacles.some((each) => each?.mayLift))
    obstacles = await scheduler.wait(TIMINGS.extenderReleaseWait).then(look);
  const failed = new Map(
    zip(asked, obstacles).flatMap(([name, obstacle]) =>
      obstacle ? [[name, obstacle.message] as const] : [],
    ),
  );
  return {
    Nodes: Nodes
      ? { ...Nodes, items: Nodes.items?.filter(({ metadata }) => !failed.has(metadata.name)) ?? [] }
      : undefined,
    NodeNames: NodeNames?.filter((name) => !failed.has(name)),
    FailedNodes: Object.fromEntries(failed),
    // The scheduler cannot tell whom to evict for these.
    FailedAndUnresolvableNodes: Object.fromEntries(failed),
  };
}
