// A persistent AVL tree of intervals, which may overlap. A change returns a new tree and leaves
// the old one whole, so an abandoned decision or a failed transaction has nothing to undo.

export interface Interval {
  first: number;
  last: number;
  /** Orders intervals with the same start, and tells them apart. */
  id: number;
}

export type IntervalTree<T extends Interval> = Branch<T> | undefined;

interface Branch<T extends Interval> {
  item: T;
  left: IntervalTree<T>;
  right: IntervalTree<T>;
  height: number;
  first: number;
  reach: number;
  /** No gap between `first` and `reach` is wider than this. */
  widestGap: number;
}

export function insert<T extends Interval>(tree: IntervalTree<T>, item: T): Branch<T> {
  if (!tree) return branch(undefined, item, undefined);
  return compare(item, tree.item) < 0
    ? balance(insert(tree.left, item), tree.item, tree.right)
    : balance(tree.left, tree.item, insert(tree.right, item));
}

export function remove<T extends Interval>(tree: IntervalTree<T>, item: Interval): IntervalTree<T> {
  if (!tree) return undefined;
  const order = compare(item, tree.item);
  if (order < 0) return balance(remove(tree.left, item), tree.item, tree.right);
  if (order > 0) return balance(tree.left, tree.item, remove(tree.right, item));
  if (!tree.right) return tree.left;
  let next = tree.right;
  while (next.left) next = next.left;
  return balance(tree.left, next.item, remove(tree.right, next.item));
}

/** Visits the intervals that overlap `first..last` in order, up to the one that `stop` accepts. */
export function find<T extends Interval>(
  tree: IntervalTree<T>,
  first: number,
  last: number,
  stop: (item: T) => boolean,
): T | undefined {
  if (!tree || tree.reach < first || tree.first > last) return undefined;
  const found = find(tree.left, first, last, stop);
  if (found) return found;
  if (tree.item.first <= last && tree.item.last >= first && stop(tree.item)) return tree.item;
  return find(tree.right, first, last, stop);
}

/** The lowest number, `from` or above, that starts `width` numbers which no interval covers. */
export function firstGap(tree: IntervalTree<Interval>, from: number, width: number): number {
  if (!tree || tree.reach < from || tree.first >= from + width) return from;
  if (tree.widestGap < width) return tree.reach + 1;
  const start = firstGap(tree.left, from, width);
  if (tree.item.first >= start + width) return start;
  return firstGap(tree.right, Math.max(start, tree.item.last + 1), width);
}

function compare(a: Interval, b: Interval): number {
  return a.first - b.first || a.id - b.id;
}

function heightOf(tree: IntervalTree<Interval>): number {
  return tree?.height ?? 0;
}

function branch<T extends Interval>(
  left: IntervalTree<T>,
  item: T,
  right: IntervalTree<T>,
): Branch<T> {
  const reach = Math.max(left?.reach ?? item.last, item.last);
  return {
    item,
    left,
    right,
    height: 1 + Math.max(heightOf(left), heightOf(right)),
    first: left?.first ?? item.first,
    reach: Math.max(reach, right?.reach ?? reach),
    widestGap: Math.max(
      left ? Math.max(left.widestGap, item.first - left.reach - 1) : 0,
      right ? Math.max(right.widestGap, right.first - reach - 1) : 0,
    ),
  };
}

function balance<T extends Interval>(
  left: IntervalTree<T>,
  item: T,
  right: IntervalTree<T>,
): Branch<T> {
  if (left && left.height > heightOf(right) + 1) {
    const inner = left.right;
    return inner && inner.height > heightOf(left.left)
      ? branch(
          branch(left.left, left.item, inner.left),
          inner.item,
          branch(inner.right, item, right),
        )
      : branch(left.left, left.item, branch(inner, item, right));
  }
  if (right && right.height > heightOf(left) + 1) {
    const inner = right.left;
    return inner && inner.height > heightOf(right.right)
      ? branch(
          branch(left, item, inner.left),
          inner.item,
          branch(inner.right, right.item, right.right),
        )
      : branch(branch(left, item, inner), right.item, right.right);
  }
  return branch(left, item, right);
}
