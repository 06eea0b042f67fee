import { loadAll, YAMLException } from "js-yaml";
import { spend } from "../../core/budget";
import { requireWithin, StatusError } from "../../core/errors";
import { LIMITS } from "../../core/limits";
import { type Document, Location, type Path } from "../../core/location";
import { parseJson } from "./json";
import { type Offsets, offsetOf, offsetsOf } from "./offsets";
import { lineFinder, unreadable } from "./text";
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
  const size = { bytes: 0, keys: 0, values: 0, mostBytes };
  const documents: Document[] = [];
  /** `values` are all the documents of a stretch of the text. */
  const add = (values: readonly unknown[], { start, end }: Stretch): void => {
    // Finding a line takes several times the memory that reading took.
    const large = end - start > mostBytes / 8;
    const roots = once(() => (large ? [] : locate(text.slice(start, end))));
    for (const [index, value] of values.entries()) {
      const lineOf = (path: Path): number | undefined => {
        const root = roots()[index];
        return root && root.offset >= 0 ? lineAt()(start + offsetOf(root, path)) : undefined;
      };
      const document = { value, file, number: documents.length + 1, large, lineOf };
      measure(value, [], size, document);
      documents.push(document);
    }
  };

  const json = parseJson(text, LIMITS.nestingLevels, mostValues(mostBytes));
  for (const each of json ?? []) {
    size.keys = 0;
    add([each.value], each);
    if (size.keys < each.keys) refuseRepeatedKey(text, each, file, mostBytes);
  }
  if (json) return documents;
  for (const stretch of yamlStretches(text)) add(loadYaml(text, stretch, file, mostBytes), stretch);
  return documents.filter(({ value }) => value != null && value !== "");
}

/** A value takes far more memory than the two or three bytes that can spell it. */
function mostValues(mostBytes: number): number {
  return Math.floor(mostBytes / LIMITS.bytesPerValue);
}

interface Stretch {
  start: number;
  end: number;
}

/** Each of those marks costs the YAML parser up to two tokens. */
const YAML_SHARE = 3 / 4;

const STRETCH_LENGTH = 64 * 1024;

/** Runs of whole documents. The parser holds an object for each token of what it is given. */
function* yamlStretches(text: string): Generator<Stretch> {
  let start = 0;
  // A directive belongs to the document after it.
  for (const { index } of /^%(YAML|TAG)/m.test(text) ? [] : text.matchAll(/\n---(?=[ \t\r\n])/g)) {
    if (index - start < STRETCH_LENGTH) continue;
    yield { start, end: index + 1 };
    start = index + 1;
  }
  yield { start, end: text.length };
}

/** At least as many as the values of a YAML text. */
function countMarks(text: string): number {
  const mark = /[,[{]|[-:?](?=\s)/g;
  let count = 0;
  while (mark.test(text)) count++;
  return count;
}

function loadYaml(
  whole: string,
  { start, end }: Stretch,
  file: string | undefined,
  mostBytes: number,
): unknown[] {
  const text = whole.slice(start, end);
  if (text.length > mostValues(mostBytes))
    requireWithin(
      "keys, items and commas in one YAML document",
      countMarks(text),
      Math.floor(mostValues(mostBytes) * YAML_SHARE),
    );
  try {
    return loadAll(text, {
      schema: YAML_SCHEMA,
      maxDepth: PARSER_DEPTH,
      maxTotalMergeKeys: mostBytes / 8,
    });
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    const template = /maxDepth|duplicated/.test(error.reason)
      ? null
      : /^[^#\n]*?(?<!\$)\{[{%]/m.exec(text);
    const lineAt = (offset: number): number => lineFinder(whole)(start + offset);
    const marked = lineAt(0) + (error.mark?.line ?? 0);
    const line = template ? lineAt(template.index) : marked;
    if (error.reason.includes("maxDepth")) throw unreadable({ file, line }, TOO_DEEP);
    const why = template
      ? `this looks like an unrendered template; render it first (helm template, for a chart). As YAML, line ${marked}`
      : "not valid YAML or JSON";
    const hint = /[\u00a0\u2000-\u200b\u202f\u3000]/.exec(text);
    const invisible = hint
      ? ` (line ${lineAt(hint.index)} has a no-break or other special space)`
      : "";
    throw unreadable({ file, line }, `${why}: ${error.reason.slice(0, 200)}${invisible}`);
  }
}

/** `JSON.parse` lets the last one win, which could hide a claim. YAML says where it is. */
function refuseRepeatedKey(
  text: string,
  stretch: Stretch,
  file: string | undefined,
  mostBytes: number,
): never {
  loadYaml(text, stretch, file, mostBytes);
  throw new StatusError("BadRequest", `${file ?? "the body"} repeats a key`, [], { file });
}

interface Size {
  bytes: number;
  keys: number;
  values: number;
  mostBytes: number;
}

/** Aliases share their values, so a few lines can stand for gigabytes. Stops at the limit. */
function measure(value: unknown, path: PropertyKey[], size: Size, document: Document): void {
  spend(3);
  size.bytes += typeof value === "string" ? value.length + 1 : 2;
  requireWithin("bytes of input once aliases are expanded, at least", size.bytes, size.mostBytes);
  requireWithin(
    "values once aliases are expanded, at least",
    ++size.values,
    mostValues(size.mostBytes),
  );
  if (typeof value === "number" && !Number.isFinite(value)) {
    throw new Location(document, path).invalid("must be a finite number");
  }
  if (typeof value !== "object" || value === null) return;
  if (path.length >= LIMITS.nestingLevels) {
    const where = new Location(document);
    throw new StatusError("BadRequest", `${where.describe()}: ${TOO_DEEP}`, [], where.fileLine);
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

function locate(text: string): Offsets[] {
  try {
    return offsetsOf(text, PARSER_DEPTH);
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
