import { isObject, type JsonObject } from "./json";

/** Which fields of a value to keep. Lists are looked through. */
export type Fields = { [key: string]: Fields | true };

export function fields(names: string, nested: Fields = {}): Fields {
  const plain = names.split(" ").map((name) => [name, true as const]);
  return { ...Object.fromEntries(plain), ...nested };
}

export function only(value: unknown, allowed: Fields | true): unknown {
  if (allowed === true) return value;
  if (Array.isArray(value)) return value.map((item) => only(item, allowed));
  if (!isObject(value)) return undefined;
  return Object.fromEntries(
    Object.entries(allowed).flatMap(([key, inner]) =>
      key in value ? [[key, only(value[key], inner)]] : [],
    ),
  );
}

export function without(value: JsonObject, names: string): JsonObject {
  const dropped = names.split(" ");
  return Object.fromEntries(Object.entries(value).filter(([key]) => !dropped.includes(key)));
}
