import { groupBy, zip } from "../core/collections";
import { digest } from "../core/digest";
import { StatusError } from "../core/errors";
import { type Cursor, compareCursors, type Page, type PageQuery, takePage } from "../core/page";
import { keyOf, type PodName } from "../core/pod/record";

/** Stored data is filed by this: another number, or another hash, needs a migration. */
const SHARDS = 16;

export const ALL_SHARDS: readonly number[] = Array.from({ length: SHARDS }, (_, shard) => shard);

export function shardOf(key: string): number {
  return Number.parseInt(digest(key).slice(0, 4), 16) % SHARDS;
}

/** A shard numbers its bindings, its orders and its allocations apart, each under a fence of its own. */
export function fencesOf(shard: number): Record<"bindings" | "orders" | "allocations", number> {
  return { bindings: shard, orders: SHARDS + shard, allocations: 2 * SHARDS + shard };
}

export function shardOfPod(pod: PodName): number {
  return shardOf(keyOf(pod));
}

/**
 * One call for each group, all at once; the answers come back in the order of `items`. If a call
 * fails, the others are still waited for, so that nothing is left running behind an answer.
 */
export async function inGroups<Item, Key, Answer>(
  items: readonly Item[],
  keyOf: (item: Item) => Key,
  call: (key: Key, group: Item[]) => Promise<Answer[]> | Promise<void>,
): Promise<Answer[]> {
  const answers: Answer[] = [];
  const groups = groupBy(items.keys(), (index) => keyOf(items[index] as Item));
  const calls = Array.from(groups, async ([key, indexes]) => {
    const group = indexes.map((index) => items[index] as Item);
    for (const [index, answer] of zip(indexes, (await call(key, group)) ?? []))
      answers[index] = answer;
  });
  await Promise.allSettled(calls);
  await Promise.all(calls);
  return answers;
}

/** One page of a list that is spread over all shards, each of which sends its first few items. */
export async function mergedPage<Item>(
  { limit, partial }: PageQuery<unknown>,
  cursorOf: (item: Item) => Cursor,
  fetch: (shard: number, limit: number) => Promise<Page<Item>>,
): Promise<Page<Item>> {
  const share = Math.min(limit, Math.max(500, Math.ceil(limit / 8)));
  const unanswered: string[] = [];
  const passOver = (error: unknown): Page<Item> => {
    if (!partial || !(error instanceof StatusError)) throw error;
    unanswered.push(error.message);
    return { items: [] };
  };
  const parts = await Promise.all(ALL_SHARDS.map((shard) => fetch(shard, share).catch(passOver)));
  // Past the end of a shard that has more, something could be missing.
  const [end] = parts.flatMap(({ next }) => (next ? [next] : [])).sort(compareCursors);
  const sorted = parts
    .flatMap(({ items }) => items)
    .filter((item) => !end || compareCursors(cursorOf(item), end) <= 0)
    .sort((a, b) => compareCursors(cursorOf(a), cursorOf(b)));
  const { items, next = end } = takePage(
    sorted.map((item) => [item, 0]),
    cursorOf,
    limit,
  );
  return {
    items,
    next,
    unanswered: unanswered.length > 0 ? unanswered : undefined,
    lagSeconds: Math.max(...parts.map((part) => part.lagSeconds ?? 0)) || undefined,
  };
}
