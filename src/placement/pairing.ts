// Each pair of a directory shard and a node takes a call and a commit, so a batch should make few pairs.

import { groupBy } from "../core/collections";
import type { Choice } from "./choose";
import { ALL_SHARDS } from "./shards";
import type { Shape } from "./simulated-node";

export interface Match<Pod> {
  pod: Pod;
  shard: number;
  shape: Shape;
  choice: Choice;
}

/** Swaps the nodes of alike pods, so that a node gets its pods from few shards. Its picks keep their order. */
export function withFewPairs<Pod>(matches: readonly Match<Pod>[]): Match<Pod>[] {
  const left = new Map(
    Array.from(
      groupBy(matches, ({ shape }) => shape),
      ([shape, alike]) => [shape, groupBy(alike, ({ shard }) => shard)],
    ),
  );
  const waiting = (shape: Shape, shard: number): Match<Pod>[] => left.get(shape)?.get(shard) ?? [];
  return [...groupBy(matches, ({ choice }) => choice.node).values()].flatMap((onNode) => {
    // By the root, a shard that has a few of every shape beats one that has many of one.
    const shards = ALL_SHARDS.map((shard) => ({
      shard,
      worth: onNode.reduce((sum, { shape }) => sum + Math.sqrt(waiting(shape, shard).length), 0),
    })).sort((a, b) => b.worth - a.worth);
    return onNode.flatMap(({ shape, choice }) => {
      const best = shards.find(({ shard }) => waiting(shape, shard).length > 0);
      const next = best && waiting(shape, best.shard).shift();
      return next ? { ...next, choice } : [];
    });
  });
}
