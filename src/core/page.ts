// Every list is read in pages. A cursor is the last item's rank in the order, so that it stays
// good when earlier items change.
import { LIMITS } from "./limits";
import { compareText } from "./text";

export type Cursor = readonly (string | number)[];

export interface PageQuery<After> {
  after?: After;
  limit: number;
  /** Of a list over shards: go on past one that fails. */
  partial?: boolean;
}

export interface Page<Item, After = Cursor> {
  items: Item[];
  /** Absent on the last page. */
  next?: After;
  revision?: number;
  lagSeconds?: number;
  total?: number;
  /** The errors of the shards that a partial list lacks. */
  unanswered?: string[];
}

/** Reads no further in `sorted`, whose items come with their sizes, than it has to. */
export function takePage<Item, After>(
  sorted: Iterable<readonly [item: Item, bytes: number]>,
  cursorOf: (item: Item) => After,
  limit: number,
  mostBytes: number = LIMITS.pageBytes,
): Page<Item, After> {
  const items: Item[] = [];
  let total = 0;
  for (const [item, bytes] of sorted) {
    const last = items.at(-1);
    if (last && (items.length >= limit || total >= mostBytes))
      return { items, next: cursorOf(last) };
    items.push(item);
    total += bytes;
  }
  return { items };
}

export function compareCursors(a: Cursor, b: Cursor): number {
  const index = a.findIndex((part, at) => part !== b[at]);
  const [x = "", y = ""] = [a[index], b[index]];
  return typeof x === "number" ? x - Number(y) : compareText(x, `${y}`);
}

export function mapPage<A, B, After>(page: Page<A, After>, change: (item: A) => B): Page<B, After> {
  return { ...page, items: page.items.map(change) };
}
