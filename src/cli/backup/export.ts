import { createWriteStream, renameSync, rmSync } from "node:fs";
import { pipeline } from "node:stream/promises";
import { Client, collect, type List } from "../../client";
import { type Query, Transport } from "../../client/transport";
import type { PodRow } from "../../core/ledger/draft";
import { plural } from "../../core/text";
import { connection } from "../connect";
import { unlessMissing } from "../fleet/lookup";
import { complain, EXIT, progress, reasonOf, tell, UsageError } from "../terminal";
import { type Part, toLines } from "./format";

/** With the largest pod and the node's own state on top, still one request. */
const PART_CHARACTERS = 1_000_000;
const TRIES_FOR_A_SNAPSHOT = 5;

type Page<Item> = List<Item> & { ground: { revision: number } };

export async function exportAll(
  given: string | undefined,
  flags: { file?: string },
): Promise<number> {
  const file = given ?? flags.file ?? "-";
  const exporter = new Exporter();
  const draft = `${file}.${process.pid}.part`;
  try {
    // It holds every pod's environment.
    const output =
      file === "-"
        ? process.stdout
        : createWriteStream(draft, { mode: 0o600, flags: "wx", flush: true });
    await pipeline(toLines(exporter.parts()), output, { end: file !== "-" });
    if (file !== "-") renameSync(draft, file);
  } catch (error) {
    rmSync(draft, { force: true });
    throw Object(error).syscall
      ? new UsageError(`cannot write ${file}: ${reasonOf(error)}`)
      : error;
  }
  tell(`exported ${plural(exporter.nodes, "node")} with ${plural(exporter.pods, "pod")}`);
  return EXIT.fine;
}

class Exporter {
  nodes = 0;
  pods = 0;
  private readonly options = { ...connection(), timeoutMs: 60_000 };
  private readonly transport = new Transport(this.options);

  /** The directory last: an entry without its pod heals, and a pod without its entry would not. */
  async *parts(): AsyncGenerator<Part> {
    const names = (await this.pages<string>("/v1/backup/nodes")).flatMap(({ items }) => items);
    const { step } = progress("exporting nodes", names.length);
    for (const name of names) {
      yield* await this.node(name);
      step();
    }
    const entries = (await this.pages<object>("/v1/backup/pods")).flatMap(({ items }) => items);
    for (const some of inParts(entries)) yield { kind: "Entries", entries: some };
  }

  private async node(name: string): Promise<Part[]> {
    const path = `/v1/backup/nodes/${name}`;
    let live = await this.pages<PodRow>(path, { live: true });
    for (let tries = 1; live[0]?.ground.revision !== live.at(-1)?.ground.revision; tries++) {
      if (tries === TRIES_FOR_A_SNAPSHOT) {
        complain(
          "warning",
          `node ${name} kept changing, so its pods in the backup are not of one moment`,
        );
        break;
      }
      live = await this.pages<PodRow>(path, { live: true });
    }
    const ground = live.at(-1)?.ground ?? { revision: 0 };
    const past = (await this.pages<PodRow>(path, { live: false })).flatMap(({ items }) => items);
    // Holders before waiters, or a waiter could be given a port whose holder is yet to come.
    const rank = ({ record }: PodRow): number => Number(record.state === "Waiting");
    const pods = [
      ...live
        .flatMap(({ items }) => items)
        .sort((a, b) => rank(a) - rank(b) || a.record.serial - b.record.serial),
      ...past
        .filter(({ record }) => record.revision <= ground.revision)
        .sort((a, b) => a.record.revision - b.record.revision),
    ];
    const events =
      (await collect(new Client(this.options).events(name)).catch(unlessMissing)) ?? [];
    this.nodes += Number("node" in ground);
    this.pods += pods.length;
    const parts = inParts([
      ...pods,
      ...events.filter(({ revision }) => revision <= ground.revision),
    ]);
    return (parts.length > 0 ? parts : [[]]).map((items, index) => ({
      kind: "Node",
      name,
      part: {
        ...ground,
        pods: items.filter((item) => "record" in item),
        events: items.filter((item) => !("record" in item)),
        more: index < parts.length - 1,
      },
    }));
  }

  private pages<Item>(path: string, query: Query = {}): Promise<Page<Item>[]> {
    return collect(this.transport.pages<Page<Item>>(path, query));
  }
}

function inParts<Item>(items: readonly Item[]): Item[][] {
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
