import type * as z from "zod";
import { type FileLine, StatusError, tooLarge } from "./errors";
import { isObject } from "./json";
import { abridge, quote } from "./text";
import type { Cause } from "./values";

export type Path = readonly PropertyKey[];

export interface Document {
  value: unknown;
  file?: string;
  /** Within its file, from 1. */
  number: number;
  /** Too large to list all its faults. */
  large?: boolean;
  lineOf: (path: Path) => number | undefined;
  /** If a tool has made it: where the user wrote what is at `path`. */
  originOf?: (path: Path) => FileLine;
  /** Of a key that a later `<<` repeats. */
  shadowedLine?: () => number | undefined;
  /** Whether the value of a key starts with `!`, `&` or `#` and has lost its first word to YAML. */
  lostWord?: (path: Path) => boolean;
  /** The comments above it. */
  heading?: () => string;
}

const MOST_CAUSES = 20;

/** zod has this option, but not in its types. Without it, each of a million bad items gets an issue. */
const FIRST_FAULT: object = { abortEarly: true };

/** Kubernetes writes the keys of these in brackets. */
const MAPS = new Set<unknown>([
  "requests",
  "limits",
  "overhead",
  "allocatable",
  "labels",
  "annotations",
]);

/** A spot in the input. Every complaint about the input is made through one. */
export class Location {
  constructor(
    readonly document: Document,
    readonly path: Path = [],
    private readonly subject?: string,
  ) {}

  /** For a value that has no lines. */
  static of(value: unknown, file?: string): Location {
    return new Location({ value, file, number: 1, lineOf: () => undefined });
  }

  at(...path: Path): Location {
    return new Location(this.document, [...this.path, ...path], this.subject);
  }

  about(kind: string, name: unknown): Location {
    return new Location(
      this.document,
      this.path,
      typeof name === "string" ? `${kind} ${quote(name)}` : kind,
    );
  }

  get field(): string {
    return this.path
      .map((key, index) => {
        if (typeof key !== "string") return `[${String(key)}]`;
        if (MAPS.has(this.path[index - 1]) || !/^[\w-]{1,80}$/.test(key))
          return `[${quote(key).replace(/^"|"$/g, "")}]`;
        return index === 0 ? key : `.${key}`;
      })
      .join("");
  }

  get fileLine(): FileLine {
    const { file, originOf } = this.document;
    return originOf?.(this.path) ?? { file, line: this.document.lineOf(this.path) };
  }

  /** Finding the line takes a second parse, so text that may never be shown goes without. */
  describe(withLine = true): string {
    const { number } = this.document;
    const { file, line }: FileLine = withLine ? this.fileLine : { file: this.document.file };
    const where = file
      ? `${file}${line ? `:${line}` : ""}`
      : `document ${number}${line ? `, line ${line}` : ""}`;
    return this.subject ? `${where} (${this.subject})` : where;
  }

  /** A warning's text. */
  remark(message: string): string {
    return this.path.length > 0 ? `${this.field}: ${message}` : message;
  }

  invalid(message: string, reason = "FieldValueInvalid"): StatusError {
    const cause = { reason, field: this.field, message };
    return new StatusError(
      "Invalid",
      `${this.describe()}: ${this.remark(message)}`,
      [cause],
      this.fileLine,
    );
  }

  missing(...path: Path): StatusError {
    return this.at(...path).invalid("is required", "FieldValueRequired");
  }

  repeats(what: string): StatusError {
    return this.invalid(`repeats ${what}`, "FieldValueDuplicate");
  }

  requireWithin(what: string, value: number, limit: number): void {
    if (value > limit)
      throw tooLarge(`${this.describe(false)}: ${what}`, value, limit, this.fileLine);
  }

  /** Validates the value here. With `warnings`, tells of each scalar that the schema respelt. */
  parse<T>(schema: z.ZodType<T>, value: unknown, warnings?: string[]): T {
    const quick = schema.safeParse(value, FIRST_FAULT);
    if (quick.success) {
      if (warnings) this.noteRespelt(value, quick.data, [], warnings);
      return quick.data;
    }
    const issues =
      schema.safeParse(value, {
        ...(this.document.large && FIRST_FAULT),
        reportInput: true,
        error: plainWords,
      }).error?.issues ?? [];
    const causes = issues.slice(0, MOST_CAUSES).map((issue) => this.causeOf(issue));
    const text = abridge(
      causes.map(({ field, message }) => (field ? `${field}: ${message}` : message)),
      5,
      "; ",
    );
    const first = this.at(...(issues[0]?.path ?? []));
    throw new StatusError("Invalid", `${first.describe()}: ${text}`, causes, first.fileLine);
  }

  private causeOf(issue: z.core.$ZodIssue): Cause {
    const { input } = issue;
    const unknownKey = issue.code === "unrecognized_keys" ? issue.keys.slice(0, 1) : [];
    const { field } = this.at(...issue.path, ...unknownKey);
    if (input == null && issue.code !== "custom")
      return { reason: "FieldValueRequired", field, message: "is required" };
    const shown = input === undefined || typeof input === "object" ? "" : `, not ${quote(input)}`;
    const template =
      typeof input === "string" && input.includes("{{") ? " (an unrendered template?)" : "";
    return { reason: "FieldValueInvalid", field, message: issue.message + shown + template };
  }

  private noteRespelt(
    written: unknown,
    read: unknown,
    path: PropertyKey[],
    warnings: string[],
  ): void {
    if (written === read || written == null || warnings.length >= MOST_CAUSES) return;
    if (typeof written !== "object") {
      warnings.push(
        this.at(...path).remark(
          `read ${quote(written)} as ${quote(read)}, but Kubernetes refuses it`,
        ),
      );
    } else if (Array.isArray(written) && Array.isArray(read)) {
      for (const [index, item] of written.entries())
        this.noteRespelt(item, read[index], [...path, index], warnings);
    } else if (isObject(written) && isObject(read)) {
      for (const key of Object.keys(read)) {
        if (written[key] !== read[key])
          this.noteRespelt(written[key], read[key], [...path, key], warnings);
      }
    }
  }
}

const TYPE_NAMES: Record<string, string> = {
  object: "a mapping",
  record: "a mapping",
  array: "a list",
  string: "text",
  number: "a number",
  int: "a whole number",
};

function plainWords(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === "invalid_type")
    return `must be ${TYPE_NAMES[issue.expected] ?? issue.expected}`;
  if (issue.code === "invalid_value") return `must be ${issue.values.filter(Boolean).join(" or ")}`;
  if (issue.code === "unrecognized_keys") return "is not a known key";
  return undefined;
}
