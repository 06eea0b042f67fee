import { EVENT_ID, type Event, getScalarValue, parseEvents } from "js-yaml";
import type { Path } from "../../core/location";

/** Where a value is written, and where its keys or items are. */
export interface Offsets {
  offset: number;
  children?: Map<PropertyKey, Offsets>;
  /** For a mapping: the anchors that `<<` merges into it. */
  merged?: Offsets;
}

/** One tree for each document. Lines are only wanted for messages, so this is a second parse. */
export function offsetsOf(text: string, maxDepth: number): Offsets[] {
  const events = parseEvents(text, { maxDepth })[Symbol.iterator]();
  const anchors = new Map<string, Offsets>();
  const next = (): Event | undefined => {
    const event: Event | undefined = events.next().value;
    return event?.type === EVENT_ID.POP ? undefined : event;
  };
  const read = (event: Event): Offsets => {
    if (event.type === EVENT_ID.DOCUMENT || event.type === EVENT_ID.POP) return { offset: -1 };
    const anchor = text.slice(event.anchorStart, event.anchorEnd);
    if (event.type === EVENT_ID.ALIAS) return { ...anchors.get(anchor), offset: event.anchorStart };
    const position: Offsets = {
      offset: event.type === EVENT_ID.SCALAR ? event.valueStart : event.start,
    };
    if (event.type !== EVENT_ID.SCALAR) position.children = new Map();
    for (let child = position.children && next(); child; child = next()) {
      const first = read(child);
      const value = event.type === EVENT_ID.MAPPING ? next() : undefined;
      const key =
        value && child.type === EVENT_ID.SCALAR
          ? getScalarValue(text, child)
          : position.children?.size;
      const entry = value ? { ...read(value), offset: first.offset } : first;
      if (key === "<<") position.merged = entry;
      else position.children?.set(key ?? 0, entry);
    }
    if (anchor) anchors.set(anchor, position);
    return position;
  };
  const documents: Offsets[] = [];
  while (next()) {
    for (let root = next(); root; root = next()) documents.push(read(root));
  }
  return documents;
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
