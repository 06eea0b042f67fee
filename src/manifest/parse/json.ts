import { requireWithin } from "../../core/errors";

interface JsonValue {
  value: unknown;
  start: number;
  end: number;
  /** As written; more than the value has means that a key was repeated. */
  keys: number;
}

const [QUOTE, BACKSLASH, COLON, COMMA, SPACE] = [0x22, 0x5c, 0x3a, 0x2c, 0x20];

/**
 * The objects and arrays of a JSON text, one or several in a row as `jq` prints them. Undefined
 * if it is anything else: this is only the fast way in, and YAML explains what is wrong.
 */
export function parseJson(
  text: string,
  mostLevels: number,
  mostValues: number,
): JsonValue[] | undefined {
  const values: JsonValue[] = [];
  let [depth, start, keys, commas, nested] = [0, 0, 0, 0, 0];
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === 0x7b || code === 0x5b) {
      if (depth++ === 0) [start, keys] = [at, 0];
      if (depth > mostLevels) return undefined;
      requireWithin("values in the input, at least", ++nested, mostValues);
    } else if (depth === 0) {
      if (code > SPACE) return undefined;
    } else if (code === QUOTE) {
      for (at++; at < text.length && text.charCodeAt(at) !== QUOTE; at++) {
        if (text.charCodeAt(at) === BACKSLASH) at++;
      }
    } else if (code === COMMA) {
      requireWithin("values in the input, at least", ++commas, mostValues);
    } else if (code === COLON) {
      keys++;
    } else if ((code === 0x7d || code === 0x5d) && --depth === 0) {
      try {
        values.push({ value: JSON.parse(text.slice(start, at + 1)), start, end: at + 1, keys });
      } catch {
        return undefined;
      }
    }
  }
  return depth === 0 ? values : undefined;
}
