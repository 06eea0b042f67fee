// A backup is JSON, one value to a line: a header, the parts, and a checksum of all before it.

import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";
import { isObject } from "../../core/json";
import type { PodRow } from "../../core/ledger/draft";
import type { PodName } from "../../core/pod/record";
import { ifPossible, reasonOf, toJson, UsageError } from "../../host/terminal";
import type { TokenRecord } from "../../protocol/schemas";

/** Version 2 added the workloads, and 3 the tokens. */
const HEADER = { kind: "PortledgerBackup", version: 3 };

export type Part =
  | { kind: "Node"; name: string; part: NodePart }
  | { kind: "Entries"; entries: Entry[] }
  | { kind: "Workloads"; workloads: object[] }
  | { kind: "Tokens"; tokens: TokenRecord[] };

type NodePart = {
  node?: object;
  marks?: { podReporters?: string[] };
  pods: PodRow[];
  events: object[];
  more: boolean;
};

/** Of the pod directory. */
export type Entry = PodName & {
  uid: string;
  node?: string;
  attempt?: number;
  placed?: boolean;
  rejectedBy: object;
};

export async function* toLines(parts: AsyncIterable<Part>): AsyncGenerator<string> {
  const hash = createHash("sha256");
  const line = (value: object): string => {
    const text = toJson(value);
    hash.update(text);
    return `${text}\n`;
  };
  yield line({ ...HEADER, createdAt: new Date().toISOString() });
  for await (const part of parts) yield line(part);
  yield `${JSON.stringify({ kind: "End", sha256: hash.digest("hex") })}\n`;
}

/** Throws at the end if the file is damaged, so read it once before acting on any part. */
export async function* fromFile(
  path: string,
  shownAs: string,
  onHeader?: (header: { createdAt?: string }) => void,
): AsyncGenerator<Part> {
  const damaged = (why: string): UsageError =>
    new UsageError(`${shownAs} is damaged: ${why}; nothing was imported`);
  const hash = createHash("sha256");
  let [number, ended] = [0, false];
  const input = createReadStream(path);
  try {
    for await (const written of createInterface({ input, crlfDelay: Number.POSITIVE_INFINITY })) {
      number++;
      const text = written.trim();
      if (text === "") continue;
      const value = ifPossible((): Part | { kind: "End"; sha256: string } => JSON.parse(text));
      if (number === 1) {
        requireHeader(Object(value), shownAs);
        onHeader?.(Object(value));
      } else if (ended || !value || !isWhole(value))
        throw damaged(`line ${number} is not a part of a backup`);
      else if (value.kind !== "End") yield value;
      else if (value.sha256 === hash.copy().digest("hex")) ended = true;
      else throw damaged("its checksum does not match");
      hash.update(text);
    }
  } catch (error) {
    throw error instanceof UsageError
      ? error
      : new UsageError(`cannot read ${shownAs}: ${reasonOf(error)}`);
  } finally {
    input.destroy();
  }
  if (!ended) throw damaged(number === 0 ? "it is empty" : "it is cut short");
}

function requireHeader(value: Partial<typeof HEADER>, shownAs: string): void {
  if (value.kind !== HEADER.kind)
    throw new UsageError(`${shownAs} is not a backup from portledger export`);
  if (![1, 2, HEADER.version].includes(value.version ?? 0))
    throw new UsageError(
      `${shownAs} has format version ${value.version}; import it with the release that wrote it, or a later one`,
    );
}

/** With the largest pod and the node's own state on top, still one request. */
const PART_CHARACTERS = 1_000_000;

export function inParts<Item>(items: readonly Item[]): Item[][] {
  const parts: Item[][] = [];
  let size = Number.POSITIVE_INFINITY;
  for (const item of items) {
    const own = JSON.stringify(item).length;
    if (size + own > PART_CHARACTERS) {
      parts.push([]);
      size = 0;
    }
    parts.at(-1)?.push(item);
    size += own;
  }
  return parts;
}

/** The service validates the rest. */
function isWhole(line: object): boolean {
  const { kind, part, entries, workloads, tokens } = Object(line);
  if (kind === "Tokens") return Array.isArray(tokens) && tokens.every(isObject);
  if (kind === "Workloads") return Array.isArray(workloads);
  if (kind === "Node")
    return Array.isArray(part?.pods) && part.pods.every((row: PodRow) => isObject(row?.record));
  return (
    kind === "End" ||
    (kind === "Entries" &&
      Array.isArray(entries) &&
      entries.every((entry) => isObject(entry?.rejectedBy)))
  );
}
