import { loadAll, YAMLException } from "js-yaml";
import { spend } from "../../core/budget";
import { requireWithin, StatusError } from "../../core/errors";
import { objectAt } from "../../core/json";
import { LIMITS } from "../../core/limits";
import { type Document, Location } from "../../core/location";
import { parseJson } from "./json";
import { type Offsets, offsetOf, offsetsOf } from "./offsets";
import { lineFinder, unreadable } from "./text";
import { parserOptions } from "./yaml-schema";

const TOO_DEEP = `nesting is deeper than the limit of ${LIMITS.nestingLevels} levels`;

/** The documents of a YAML or JSON text, empty ones left out. */
export function parseDocuments(
  text: string,
  file?: string,
  mostBytes: number = LIMITS.bodyBytes,
  lastKeyWins = false,
): Document[] {
  const lineAt = once(() => lineFinder(text));
  const size = { bytes: 0, keys: 0, values: 0, mostBytes };
  const documents: Document[] = [];
  /** `roots` are all the documents of a stretch of the text. */
  const add = (roots: readonly Root[], { start, end }: Stretch): void => {
    // Finding a line takes several times the memory that reading took.
    const large = end - start > mostBytes / 8;
    const trees = once(() => (large ? [] : locate(text.slice(start, end), mostBytes)));
    const merges = once(() => text.slice(start, end).includes("<<:"));
    const marks = once(() => /: +[!&#]\S/.test(text.slice(start, end)));
    const line = (offset: number | undefined): number | undefined =>
      offset === undefined ? undefined : lineAt()(start + offset);
    for (const [index, { value, offset }] of roots.entries()) {
      const document: Document = {
        ...{ value, file, number: documents.length + 1, large },
        lineOf(path) {
          const tree = path.length > 0 ? trees()[index] : { offset };
          return line(tree && offsetOf(tree, path));
        },
        shadowedLine: () => (merges() ? line(trees()[index]?.shadowed) : undefined),
        lostWord(path) {
          const tree = marks() && trees()[index];
          if (!tree) return false;
          LOST_WORD.lastIndex = start + offsetOf(tree, path);
          return LOST_WORD.test(text);
        },
        heading: () =>
          text
            .slice(Math.max(0, start + offset - HEADING_LENGTH), start + offset)
            .split(/^---/m)
            .at(-1) ?? "",
      };
      measure(value, [], size, document);
      documents.push(document);
    }
  };

  const json = parseJson(text, LIMITS.nestingLevels, mostValues(mostBytes));
  for (const each of json ?? []) {
    size.keys = 0;
    add([{ value: each.value, offset: 0 }], each);
    if (size.keys < each.keys) refuseRepeatedKey(text, each, file, mostBytes);
  }
  if (json) return documents;
  for (const stretch of yamlStretches(text))
    add(loadYaml(text, stretch, file, mostBytes, lastKeyWins), stretch);
  return documents.filter(({ value }) => value != null && value !== "");
}

/** A value takes far more memory than the two or three bytes that can spell it. */
function mostValues(mostBytes: number): number {
  return Math.floor(mostBytes / LIMITS.bytesPerValue);
}

interface Root {
  value: unknown;
  offset: number;
}

const HEADING_LENGTH = 1024;

/** A key, and then a tag that is not YAML's own, a comment without a space, or an anchor of nothing. */
const LOST_WORD = /\s*["']?[\w.-]+["']? *: +(!(?!!(str|binary)\s)|#\S|&\S+ *([,}]|\r?$))/my;

interface Stretch {
  start: number;
  end: number;
}

/** One of those marks can stand for a key and a value. */
const YAML_SHARE = 3 / 4;

const STRETCH_LENGTH = 64 * 1024;

/** Runs of whole documents, so that finding a line parses only one of them again. */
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
  lastKeyWins = false,
): Root[] {
  const text = whole.slice(start, end);
  if (text.length > mostValues(mostBytes))
    requireWithin(
      "keys, items and commas in one YAML document",
      countMarks(text),
      Math.floor(mostValues(mostBytes) * YAML_SHARE),
    );
  try {
    const offsets: number[] = [];
    const options = parserOptions(mostBytes, (event, { depth, position, kind, result }) => {
      // The parser would turn the key of `{{ name }}` into this text.
      if (kind === "mapping" && Object.hasOwn(objectAt(result), "[object Object]"))
        throw Object.assign(new YAMLException("a key is a mapping"), { mark: { position } });
      if (depth === 1 && event === "open") offsets.push(position);
    });
    return loadAll(text, null, { ...options, json: lastKeyWins }).map((value, index) => ({
      value,
      offset: offsets[index] ?? 0,
    }));
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    const template = /maxDepth|duplicated/.test(error.reason)
      ? null
      : /^[^#\n]*?(?<!\$)\{[{%]/m.exec(text);
    const lineAt = (offset: number): number => lineFinder(whole)(start + offset);
    // Past the end, it is the last line that lacks something.
    const marked = lineAt(Math.min(error.mark?.position ?? 0, text.length - 1));
    const line = template ? lineAt(template.index) : marked;
    if (error.reason.includes("maxDepth")) throw unreadable({ file, line }, TOO_DEEP);
    const why = template
      ? `this looks like an unrendered template; render it first (helm template, for a chart). As YAML, line ${marked}`
      : "not valid YAML or JSON";
    const hint = /[\u00a0\u2000-\u200b\u202f\u3000]/.exec(text);
    const invisible = hint
      ? ` (line ${lineAt(hint.index)} has a no-break or other special space)`
      : "";
    // The parser quotes an alias or a tag, which may be a password that starts with * or !.
    const reason = /alias|tag/.test(error.reason)
      ? `${error.reason.replace(/ ?["!:].*/s, "")}; a value that starts with * or ! needs quotes`
      : error.reason.slice(0, 200);
    throw unreadable({ file, line }, `${why}: ${reason}${invisible}`);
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

function locate(text: string, mostBytes: number): Offsets[] {
  try {
    return offsetsOf(text, mostBytes);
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
