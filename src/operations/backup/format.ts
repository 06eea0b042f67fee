// A backup is JSON, one value to a line: a header, the parts, and a checksum of all before it.

import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";
import * as z from "zod";
import type { DirectoryEntry } from "../../core/fleet/schema";
import type { PodRow } from "../../core/ledger/draft";
import { ifPossible, reasonOf, UsageError } from "../../host/errors";
import { toJson } from "../../host/terminal";
import type { TokenRecord } from "../../protocol/schemas";

/** Version 2 added the workloads, and 3 the tokens, tombstones, ConfigMaps and Secrets. */
const HEADER = { kind: "PortledgerBackup", version: 3 };

const headerSchema = z.object({
  kind: z.literal(HEADER.kind),
  version: z.unknown().optional(),
  createdAt: z.string().optional(),
});

const objects = (shape: z.ZodRawShape = {}): z.ZodType => z.array(z.object(shape));

/** The service validates the rest. */
const lineSchema = z.discriminatedUnion("kind", [
  z.object({
    kind: z.literal("Node"),
    part: z.object({ pods: objects({ record: z.object({}) }) }),
  }),
  z.object({ kind: z.literal("Entries"), entries: objects({ rejectedBy: z.object({}) }) }),
  z.object({ kind: z.literal("Workloads"), workloads: objects() }),
  z.object({ kind: z.literal("Configs"), configs: objects() }),
  z.object({ kind: z.literal("Tokens"), tokens: objects() }),
  z.object({ kind: z.literal("Tombstones"), tombstones: objects() }),
  z.object({ kind: z.literal("End") }),
]);

export type Part =
  | { kind: "Node"; name: string; part: NodePart }
  | { kind: "Entries"; entries: DirectoryEntry[] }
  | { kind: "Workloads"; workloads: object[] }
  | { kind: "Configs"; configs: object[] }
  | { kind: "Tombstones"; tombstones: object[] }
  | { kind: "Tokens"; tokens: TokenRecord[] };

type NodePart = {
  node?: object;
  marks?: { podReporters?: string[] };
  pods: PodRow[];
  events: object[];
  more: boolean;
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
        const header = readHeader(value, shownAs);
        onHeader?.(header);
      } else if (ended || !value || !lineSchema.safeParse(value).success)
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

function readHeader(line: unknown, shownAs: string): { createdAt?: string } {
  const value = headerSchema.safeParse(line).data;
  if (!value) throw new UsageError(`${shownAs} is not a backup from portledger export`);
  if (![1, 2, HEADER.version].some((known) => known === value.version))
    throw new UsageError(
      `${shownAs} has format version ${value.version}; import it with the release that wrote it, or a later one`,
    );
  return value;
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
