import { loadAll } from "js-yaml";
import { objectAt } from "../../core/json";
import type { Path } from "../../core/location";
import { Override, parserOptions } from "./yaml-schema";

/** Where a value is written, and where its keys or items are. */
export interface Offsets {
  offset: number;
  children?: Map<PropertyKey, Offsets>;
  /** For a mapping: the anchors that `<<` merges into it. */
  merged?: Offsets;
  /** For a document: the first key that a later `<<` gives another value. */
  shadowed?: number;
}

interface Parsed extends Offsets {
  end: number;
  value: unknown;
}

/** One tree for each document. Lines are seldom wanted, so this is a second parse. */
export function offsetsOf(text: string, mostBytes: number): Offsets[] {
  const documents: Offsets[] = [];
  const open: { offset: number; parts: Parsed[] }[] = [];
  // An alias is the very object that its anchor is.
  const known = new Map<unknown, Offsets>();
  let shadowed: number | undefined;

  const asMapping = (parts: Parsed[]): Omit<Offsets, "offset"> => {
    const children = new Map<PropertyKey, Offsets>();
    const values = new Map<string, unknown>();
    let merged: Offsets | undefined;
    const rest = parts.values();
    for (const key of rest) {
      COLON.lastIndex = key.end;
      const {
        value,
        children: inner,
        merged: base,
      } = (COLON.test(text) ? rest.next().value : undefined) ?? {};
      const name = typeof key.value === "object" ? "" : `${key.value}`;
      const entry = { offset: key.offset, children: inner, merged: base };
      if (key.value !== "<<") {
        children.set(name, entry);
        values.set(name, value);
        continue;
      }
      merged = entry;
      const repeated = [value]
        .flat()
        .flatMap((each) => Object.entries(objectAt(each)))
        .find(([each, other]) => values.has(each) && values.get(each) !== other);
      shadowed ??= repeated && children.get(repeated[0])?.offset;
    }
    return { children, merged };
  };

  loadAll(
    text,
    null,
    parserOptions(mostBytes, (event, { position, kind, result }) => {
      if (event === "open") return void open.push({ offset: position, parts: [] });
      const { offset = 0, parts = [] } = open.pop() ?? {};
      const value = result instanceof Override ? result.value : result;
      const isCollection = typeof value === "object" && value !== null;
      if (isCollection && !known.has(value))
        known.set(value, {
          offset,
          ...(kind === "mapping" ? asMapping(parts) : asList(parts, Object.values(value))),
        });
      const parsed = { ...known.get(value), offset, end: position, value: result };
      if (open.at(-1)?.parts.push(parsed)) return;
      documents.push({ ...known.get(value), offset, shadowed });
      shadowed = undefined;
    }),
  );
  return documents;
}

const COLON = /\s*:/y;

/** An empty item is no part, and `[a: 1]` is two. */
function asList(parts: readonly Parsed[], items: readonly unknown[]): Omit<Offsets, "offset"> {
  const children = new Map<PropertyKey, Offsets>();
  let at = 0;
  for (const [index, item] of items.entries()) {
    const part = parts[at];
    if (!part || (item === null && part.value !== null)) continue;
    children.set(index, { offset: part.offset, children: part.children, merged: part.merged });
    at += Object.is(part.value, item) ? 1 : 2;
  }
  return { children };
}

/** The offset of `path`, or of as much of it as is written. */
export function offsetOf(root: Offsets, path: Path): number {
  let position = root;
  for (const key of path) {
    const child = childOf(position, key);
    if (!child || child.offset < 0) break;
    position = child;
  }
  return position.offset;
}

/** Merges can lead to one mapping along more paths than could ever be walked. */
function childOf(
  position: Offsets,
  key: PropertyKey,
  seen = new Set<Offsets>(),
): Offsets | undefined {
  const { children, merged } = position;
  if (children?.has(key) || !merged || seen.has(merged)) return children?.get(key);
  seen.add(merged);
  for (const source of merged.children?.has(0) ? merged.children.values() : [merged]) {
    const child = childOf(source, key, seen);
    if (child) return child;
  }
  return undefined;
}
