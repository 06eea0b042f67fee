// A `.env` file as Compose reads it: in order, so that a value sees the lines above it.

import { Location } from "../../core/location";
import { lineFinder } from "../parse/text";
import { interpolate, type Variables } from "./interpolate";

const BLANK = /\s*(?:#.*\s*)*/y;
/** A name alone on its line takes its value from the environment. */
const NAME = /(?:export[ \t]+)?([\p{L}\p{N}_.[\]-]+)[ \t\u00a0]*(?:([=:])[ \t\u00a0]*|(?=\n|$))/uy;
const ESCAPES: Record<string, string> = {
  n: "\n",
  r: "\r",
  t: "\t",
  $: "$$",
  '"': '"',
  "\\": "\\",
};
const LONGEST_VALUE = 1024 * 1024;

/** Adds to `values`. Where a value uses a variable, `outer` comes first. No error quotes the file. */
export function readEnvFile(
  text: string,
  file: string,
  outer: Variables,
  values: Map<string, string>,
): void {
  let at = 0;
  const take = (pattern: RegExp): RegExpExecArray | null => {
    pattern.lastIndex = at;
    const match = pattern.exec(text);
    at += match?.[0].length ?? 0;
    return match;
  };
  for (take(BLANK); at < text.length; take(BLANK)) {
    const start = at;
    const where = new Location({
      value: null,
      file,
      number: 1,
      lineOf: () => lineFinder(text)(start),
    });
    const expand = (written: string): string =>
      interpolate(
        written,
        (name) => outer(name) ?? values.get(name),
        where,
        () => {},
      );
    const [, name, sign] = take(NAME) ?? [];
    if (!name)
      throw where.invalid("must be NAME=VALUE, with a name of letters, digits and underscores");
    if (!sign) continue;
    const quote = /['"]/.exec(text.charAt(at))?.[0];
    const [whole, inner = ""] =
      take(
        quote
          ? new RegExp(`${quote}([^${quote}\\\\]*(?:\\\\[\\s\\S][^${quote}\\\\]*)*)${quote}`, "y")
          : /.*/y,
      ) ?? [];
    if (whole === undefined) throw where.invalid("has a value without its closing quote");
    let value = inner.replace(/\\[\s\S]/g, (pair) => (pair === "\\'" ? "'" : pair));
    if (quote === '"')
      value = expand(inner.replace(/\\([\s\S])/g, (pair, char) => ESCAPES[char] ?? pair));
    if (!quote) value = expand((whole.split(" #")[0] ?? "").trimEnd());
    where.requireWithin("characters in one value", value.length, LONGEST_VALUE);
    values.set(name, value);
  }
}
