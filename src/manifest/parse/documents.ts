import { loadAll, YAMLException } from "js-yaml";
import { requireWithin, StatusError } from "../../core/errors";
import { LIMITS } from "../../core/limits";
import { type Document, Place } from "../place";
import { type JsonValue, parseJson } from "./json";
import { offsetOf, type Position, positionsOf } from "./locate";
import { lineFinder } from "./text";
import { YAML_SCHEMA } from "./yaml-schema";

/** The parser also counts the document and the innermost scalar. */
const PARSER_DEPTH = LIMITS.nestingLevels + 2;

const TOO_DEEP = `nesting is deeper than the limit of ${LIMITS.nestingLevels} levels`;

/** The documents of a YAML or JSON text, empty ones left out. */
export function parseDocuments(
  text: string,
  file?: string,
  mostBytes: number = LIMITS.bodyBytes,
): Document[] {
  const lineAt = once(() => lineFinder(text));
  const describe = (
    value: unknown,
    index: number,
    root: () => Position | undefined,
    start = 0,
  ): Document => ({
    value,
    file,
    number: index + 1,
    lineOf: (path) => {
      const position = root();
      return position && position.offset >= 0
        ? lineAt()(start + offsetOf(position, path))
        : undefined;
    },
  });
  const size = { bytes: 0, keys: 0, mostBytes };

  const json = parseJson(text, LIMITS.nestingLevels);
  if (json) {
    return json.map((each, index) => {
      const root = once(() => locate(text.slice(each.start, each.end))[0]);
      const document = describe(each.value, index, root, each.start);
      size.keys = 0;
      measure(document.value, [], size, document);
      if (size.keys < each.keys) refuseRepeatedKey(text, each, file);
      return document;
    });
  }
  const roots = once(() => locate(text));
  const documents = loadYaml(text, file, mostBytes).map((value, index) =>
    describe(value, index, () => roots()[index]),
  );
  for (const document of documents) measure(document.value, [], size, document);
  return documents.filter(({ value }) => value != null && value !== "");
}

function loadYaml(text: string, file: string | undefined, mostBytes: number): unknown[] {
  try {
    // Files that were joined with `cat` keep their byte-order marks.
    const joined = text.replace(/^\uFEFF/gm, "");
    return loadAll(joined, {
      schema: YAML_SCHEMA,
      maxDepth: PARSER_DEPTH,
      maxTotalMergeKeys: mostBytes / 8,
    });
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    const template = /maxDepth|duplicated/.test(error.reason)
      ? null
      : /^[^#\n]*?(?<!\$)\{[{%]/m.exec(text);
    const line = template ? lineFinder(text)(template.index) : (error.mark?.line ?? 0) + 1;
    const place = file ? `${file}:${line}` : `line ${line}`;
    if (error.reason.includes("maxDepth"))
      throw new StatusError("BadRequest", `${place}: ${TOO_DEEP}`);
    const why = template
      ? `this looks like an unrendered template; render it first (helm template, for a chart). As YAML, line ${(error.mark?.line ?? 0) + 1}`
      : "not valid YAML or JSON";
    const hint = /[\u00a0\u2000-\u200b\u202f\u3000]/.exec(text);
    const invisible = hint
      ? ` (line ${lineFinder(text)(hint.index)} has a no-break or other special space)`
      : "";
    throw new StatusError(
      "BadRequest",
      `${place}: ${why}: ${error.reason.slice(0, 200)}${invisible}`,
    );
  }
}

/** `JSON.parse` lets the last one win, which could hide a claim. YAML says where it is. */
function refuseRepeatedKey(
  text: string,
  { start, end }: JsonValue,
  file: string | undefined,
): never {
  loadYaml(text.slice(0, start).replace(/[^\n]/g, "") + text.slice(start, end), file, 0);
  throw new StatusError("BadRequest", `${file ?? "the body"} repeats a key`);
}

interface Size {
  bytes: number;
  keys: number;
  mostBytes: number;
}

/** Aliases share their values, so a few lines can stand for gigabytes. Stops at the limit. */
function measure(value: unknown, path: PropertyKey[], size: Size, document: Document): void {
  size.bytes += typeof value === "string" ? value.length + 1 : 2;
  requireWithin("bytes of input once aliases are expanded, at least", size.bytes, size.mostBytes);
  if (typeof value === "number" && !Number.isFinite(value)) {
    throw new Place(document, path).invalid("must be a finite number");
  }
  if (typeof value !== "object" || value === null) return;
  if (path.length >= LIMITS.nestingLevels) {
    throw new StatusError("BadRequest", `${new Place(document).describe()}: ${TOO_DEEP}`);
  }
  for (const [key, child] of Array.isArray(value) ? value.entries() : Object.entries(value)) {
    if (typeof key === "string") {
      size.keys++;
      size.bytes += key.length;
    }
    path.push(key);
    measure(child, path, size, document);
    path.pop();
  }
}

function locate(text: string): Position[] {
  try {
    return positionsOf(text, PARSER_DEPTH);
  } catch {
    // The odd JSON text is not YAML; its messages go without a line.
    return [];
  }
}

function once<T>(compute: () => T): () => T {
  let kept: { value: T } | undefined;
  return () => {
    kept ??= { value: compute() };
    return kept.value;
  };
}
