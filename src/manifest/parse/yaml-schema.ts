// js-yaml 4, since it is as lenient about indentation and tabs as Compose and kubectl are.

import yaml, { CORE_SCHEMA, type LoadOptions, Type } from "js-yaml";
import { LIMITS } from "../../core/limits";

const INTEGER = /^([-+]?)(0x[\da-fA-F]+|0o?[0-7]+|0b[01]+|\d+)$/;
const FRACTION = /^[-+]?(\.\d+|\d+(\.\d*)?)([eE][-+]?\d+)?$/;
const NOT_FINITE = /^([-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$/;

function numberType(name: string, read: (source: string) => number | undefined): Type {
  const resolve = (source: string | null): boolean =>
    source !== null && /^[-+.\d]/.test(source) && read(source) !== undefined;
  return new Type(`tag:yaml.org,2002:${name}`, { kind: "scalar", resolve, construct: read });
}

/** Kubernetes and Compose both read `0644` as octal and `1_000` as a number, but not `22:22`. */
const goInteger = numberType("int", (source) => {
  const [, sign, digits] = INTEGER.exec(source.replaceAll("_", "")) ?? [];
  return digits === undefined
    ? undefined
    : Number(digits.replace(/^0([0-7]+)$/, "0o$1")) * (sign === "-" ? -1 : 1);
});

const fraction = numberType("float", (source) => {
  if (NOT_FINITE.test(source)) return Number.NaN;
  return FRACTION.test(source) && Number.isFinite(Number(source)) ? Number(source) : undefined;
});

/** A Compose value under `!override` or `!reset`: it replaces, where a plain one would merge. */
export class Override {
  constructor(
    readonly value: unknown,
    readonly reset = false,
  ) {}
}

function tag(name: string, construct: (value: unknown) => unknown, multi = false): Type[] {
  return (["scalar", "sequence", "mapping"] as const).map(
    (kind) => new Type(name, { kind, construct, multi }),
  );
}

/** js-yaml exports them, though its types do not say so. */
const { types } = yaml as unknown as { types: { merge: Type } };

const schema = CORE_SCHEMA.extend({
  implicit: [goInteger, fraction, types.merge],
  explicit: [
    ...tag("!override", (value) => new Override(value)),
    ...tag("!reset", (value) => new Override(value, true)),
    // Both pass over a tag that they do not know.
    ...tag("!", (value) => value, true),
    ...tag("tag:yaml.org,2002:timestamp", (value) => value),
  ],
});

/** What the parser shows a listener, which its types do not all have. */
export interface ParserState {
  position: number;
  depth: number;
  kind: string | null;
  result: unknown;
}

export function parserOptions(
  mostBytes: number,
  listener: (event: "open" | "close", state: ParserState) => void,
): LoadOptions {
  // The parser counts a few levels that are none. The exact limit is checked afterwards.
  const limits = { maxDepth: LIMITS.nestingLevels + 4, maxTotalMergeKeys: mostBytes / 8 };
  return { schema, ...limits, listener: listener as LoadOptions["listener"] & typeof listener };
}
