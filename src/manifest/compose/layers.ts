import { isObject, own } from "../../core/json";
import type { Location } from "../../core/location";
import { Override } from "../parse/yaml-schema";
import type { Variables } from "./interpolate";

/** A value as one file has it. A project's files are layers, each over the one before. */
export interface Layer {
  value: unknown;
  where: Location;
  /** An included project has its own. */
  variables?: Variables;
  /** It is under `!override`, where Compose heeds no further tag. */
  verbatim?: boolean;
}

/** The layers' values for `key`. Mappings and lists merge, unless `!reset` or `!override` cuts in. */
export function descend(layers: readonly Layer[], key: string): Layer[] {
  let found: Layer[] = [];
  for (const layer of layers) {
    const written = isObject(layer.value) ? own(layer.value, key) : undefined;
    if (written instanceof Override && !layer.verbatim) found = [];
    found.push(...childOf(layer, key, written).filter(({ value }) => value != null));
  }
  return found;
}

export function keysOf(layers: readonly Layer[]): string[] {
  const keys = layers.flatMap(({ value, where }) => {
    if (!isObject(value)) throw where.invalid("must be a mapping");
    return Object.keys(value);
  });
  return [...new Set(keys)];
}

export function itemsOf(layers: readonly Layer[]): Layer[] {
  return layers.flatMap((layer) => {
    if (!Array.isArray(layer.value)) throw layer.where.invalid("must be a list");
    return layer.value.flatMap((item, index) => childOf(layer, index, item));
  });
}

function childOf(parent: Layer, key: PropertyKey, written: unknown): Layer[] {
  const child = { ...parent, value: written, where: parent.where.at(key) };
  if (!(written instanceof Override)) return [child];
  return written.reset && !parent.verbatim
    ? []
    : [{ ...child, value: written.value, verbatim: true }];
}
