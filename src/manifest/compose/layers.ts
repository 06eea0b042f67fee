import { isObject, own } from "../../core/json";
import type { Location } from "../../core/location";
import { Override } from "../parse/yaml-schema";

/** A value as one file has it. A project's files are layers, each over the one before. */
export interface Layer {
  value: unknown;
  where: Location;
}

/** The layers' values for `key`. Mappings and lists merge, unless `!reset` or `!override` cuts in. */
export function descend(layers: readonly Layer[], key: string): Layer[] {
  let found: Layer[] = [];
  for (const layer of layers) {
    let value = isObject(layer.value) ? own(layer.value, key) : undefined;
    if (value instanceof Override) {
      found = [];
      value = value.value;
    }
    if (value != null) found.push({ value, where: layer.where.at(key) });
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
  return layers.flatMap(({ value, where }) => {
    if (!Array.isArray(value)) throw where.invalid("must be a list");
    return value.map((item, index) => ({ value: item, where: where.at(index) }));
  });
}
