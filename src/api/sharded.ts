import { compareText } from "../core/text";
import { directoryOf, type Env, indexOf } from "../objects/env";
import type { ListedNode } from "../objects/fleet/fleet-index";
import type { DirectoryEntry } from "../scheduling/entry";
import { ALL_SHARDS } from "../scheduling/shards";

type Cursor = readonly (string | number)[];

interface Part<Item> {
  items: Item[];
  more: boolean;
  lagSeconds?: number;
}

interface Merged<Item> {
  items: Item[];
  next?: Cursor;
  lagSeconds?: number;
}

/** One page of a list that is spread over all shards, each of which sends its first few items. */
export async function mergedPage<Item>(
  limit: number,
  cursorOf: (item: Item) => Cursor,
  fetch: (shard: number, limit: number) => Promise<Part<Item>>,
): Promise<Merged<Item>> {
  const share = Math.min(limit, Math.max(500, Math.ceil(limit / 8)));
  const parts = await Promise.all(ALL_SHARDS.map((shard) => fetch(shard, share)));
  const order = (a: Item, b: Item): number => compare(cursorOf(a), cursorOf(b));
  // Past the end of a shard that has more, something could be missing.
  const [end] = parts.flatMap(({ items, more }) => (more ? items.slice(-1) : [])).sort(order);
  const all = parts.flatMap(({ items }) => items).sort(order);
  const items = all.slice(0, Math.min(limit, end ? all.indexOf(end) + 1 : limit));
  const last = items.at(-1);
  return {
    items,
    next: last && (end || items.length < all.length) ? cursorOf(last) : undefined,
    lagSeconds: parts[0]?.lagSeconds && Math.max(...parts.map(({ lagSeconds = 0 }) => lagSeconds)),
  };
}

function compare(a: Cursor, b: Cursor): number {
  const index = a.findIndex((part, at) => part !== b[at]);
  const [x = "", y = ""] = [a[index], b[index]];
  return typeof x === "number" ? x - Number(y) : compareText(x, `${y}`);
}

export function entryPage(
  env: Env,
  after: [string, string],
  limit: number,
): Promise<Merged<DirectoryEntry>> {
  return mergedPage<DirectoryEntry>(
    limit,
    ({ namespace, name }) => [namespace, name],
    (shard, most) => directoryOf(env, shard).listEntries(after, most),
  );
}

export function nodePage(env: Env, after: string, limit: number): Promise<Merged<ListedNode>> {
  return mergedPage<ListedNode>(
    limit,
    ({ name }) => [name],
    (shard, most) => indexOf(env, shard).listNodes(after, most),
  );
}
