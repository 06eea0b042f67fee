// What a tool has made of a unit, and where its user wrote each part of that.

import type { FileLine } from "../../core/errors";
import type { Document, Path } from "../../core/location";
import { ifPossible } from "../../host/errors";
import { readBytes } from "../../host/files/read";
import { decodeText } from "../../manifest/parse/text";

/** A kustomization or a chart. */
export interface Buildable {
  kind: "kustomization" | "Helm chart";
  folder: string;
  /** The file that makes it one. */
  file: string;
  build(): Promise<Built>;
}

export type Built =
  | { output: string; tool: string; originOf(document: Document, text: string): Origin }
  /** It lacks something. `topic` is what, in a word. */
  | { unread: string; topic: string }
  | { broken: string; at?: FileLine };

export interface Origin {
  file: string;
  originOf(path: Path): FileLine;
}

/** A key with its value, such as `hostPort: 80`. */
export interface Leaf {
  key: string;
  value: string;
}

export function leafAt(value: unknown, path: Path): Leaf | undefined {
  const found = path.reduce<unknown>(
    (inner, key) => (typeof inner === "object" && inner ? Reflect.get(inner, key) : undefined),
    value,
  );
  const key = path.at(-1);
  const isScalar = ["string", "number", "boolean"].includes(typeof found);
  return typeof key === "string" && isScalar ? { key, value: `${found}` } : undefined;
}

export function hasWord(line: string, word: string): boolean {
  return line.split(/[^\w.-]+/).includes(word);
}

/** Reads each file once. */
export class Lines {
  private readonly files = new Map<string, string[]>();

  of(file: string): string[] {
    const lines = this.files.get(file) ?? ifPossible(() => decodeText(readBytes(file)).split("\n"));
    this.files.set(file, lines ?? []);
    return lines ?? [];
  }

  /** The first line that passes the earliest test, comments aside. */
  find(files: readonly string[], ...tests: ((line: string) => boolean)[]): FileLine | undefined {
    for (const test of tests)
      for (const file of files) {
        const index = this.of(file).findIndex((line) => !/^\s*#/.test(line) && test(line));
        if (index >= 0) return { file, line: index + 1 };
      }
    return undefined;
  }
}

/** The middle of a tool's error is its call stack, and the end is the cause. */
export function endOf(failure: string): string {
  return failure.length > 240 ? `...${failure.slice(-240)}` : failure;
}
