// A shard's list of what its nodes have, in the order of the nodes and then of each one's own list.
import type { Summary } from "../../core/fleet/summary";
import { LIMITS } from "../../core/limits";
import { type Cursor, type Page, type PageQuery, takePage } from "../../core/page";
import { compareText } from "../../core/text";

export type NodeCursor = [node: string, rank: number];

/** A page ends early once so many items have been looked through. */
const WORK_PER_PAGE = 50_000;
/** For a node that has too many for the index, and so has to look through them itself. */
export const WORK_ON_NODE = WORK_PER_PAGE / 10;
const BEFORE_ALL = -1;

/** Gives a node's items that rank above `from`, and how many it has looked through. */
export type NodeReader<Item> = (
  node: Summary,
  from: number,
) => Promise<Page<Item, number> & { work: number }>;

export async function pageOverNodes<Item>(
  all: Iterable<Summary>,
  { after = ["", BEFORE_ALL], limit }: PageQuery<NodeCursor>,
  cursorOf: (item: Item) => NodeCursor,
  read: NodeReader<Item>,
): Promise<Page<Item>> {
  const nodes = [...all]
    .filter(({ name }) => name >= after[0])
    .sort((a, b) => compareText(a.name, b.name));
  const found: [Item, number][] = [];
  let [work, bytes, end] = [0, 0, undefined as Cursor | undefined];
  for (const [index, node] of nodes.entries()) {
    const page = await read(node, node.name === after[0] ? after[1] : BEFORE_ALL);
    for (const item of page.items) {
      const size = JSON.stringify(item).length;
      found.push([item, size]);
      bytes += size;
    }
    work += page.work;
    const following = nodes[index + 1];
    const full = found.length > limit || bytes > LIMITS.shardPageBytes || work > WORK_PER_PAGE;
    if (page.next !== undefined) end = [node.name, page.next];
    else if (full && following) end = [following.name, BEFORE_ALL];
    if (end) break;
  }
  const { items, next = end } = takePage<Item, Cursor>(
    found,
    cursorOf,
    limit,
    LIMITS.shardPageBytes,
  );
  return { items, next };
}
