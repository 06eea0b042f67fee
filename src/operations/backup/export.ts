import { createWriteStream, existsSync, renameSync, rmSync } from "node:fs";
import { pipeline } from "node:stream/promises";
import { ApiError, Client, collect, type List } from "../../client";
import { unlessMissing } from "../../client/errors";
import { sleep } from "../../client/time";
import { Transport } from "../../client/transport";
import { CONFIG_KINDS } from "../../core/config/schema";
import type { DirectoryEntry } from "../../core/fleet/schema";
import type { PodRow } from "../../core/ledger/draft";
import { isWanted, keyOf, type PodName } from "../../core/pod/record";
import { abridge, plural } from "../../core/text";
import { connection } from "../../host/connect";
import { EXIT, reasonOf, systemError, UsageError } from "../../host/errors";
import { complain, progress, tell } from "../../host/terminal";
import { inParts, type Part, toLines } from "./format";

const TRIES_FOR_A_SNAPSHOT = 5;
/** For the replicas of a workload that was just deleted to be stopped. */
const STOPPING_MS = 3_000;

type Saved = { workload: PodName };

type Page<Item> = List<Item> & { ground: { revision: number }; unreadable?: string[] };

export async function exportAll(
  given: string | undefined,
  flags: { file?: string },
): Promise<number> {
  let file = given ?? flags.file ?? "-";
  const exporter = new Exporter();
  const workloads = await exporter.directory<Saved>("workloads", "workloads");
  const draft = `${file}.${process.pid}.part`;
  try {
    // It holds every Secret, and every pod's environment.
    const output =
      file === "-"
        ? process.stdout
        : createWriteStream(draft, { mode: 0o600, flags: "wx", flush: true });
    await pipeline(toLines(exporter.parts(workloads)), output, {
      end: file !== "-",
    });
    // The earlier backup may be the only one that has what this one lacks.
    if (exporter.missing.length > 0 && file !== "-" && existsSync(file)) file += ".partial";
    if (file !== "-") renameSync(draft, file);
  } catch (error) {
    rmSync(draft, { force: true });
    throw systemError(error).syscall
      ? new UsageError(`cannot write ${file}: ${reasonOf(error)}`)
      : error;
  }
  tell(
    `exported ${plural(exporter.nodes, "node")} with ${plural(exporter.pods, "pod")}${workloads.length > 0 ? `, and ${plural(workloads.length, "workload")}` : ""}`,
  );
  if (exporter.missing.length === 0) return EXIT.fine;
  complain(
    "error",
    `the backup${file === "-" ? "" : ` in ${file}`} lacks ${exporter.missing.join(", ")}`,
  );
  return EXIT.failed;
}

class Exporter {
  nodes = 0;
  pods = 0;
  readonly missing: string[] = [];
  private readonly options = { ...connection(), timeoutMs: 60_000 };
  private readonly transport = new Transport(this.options);

  private readonly client = new Client(this.options);
  /** By workload: one of its replicas. */
  private readonly replicas = new Map<
    string,
    { owner: PodName; pod: PodName & { node: string } }
  >();

  /** The directory after the nodes, so that it has the last word on where a placed pod is, and a workload finds its replicas. */
  async *parts(workloads: readonly Saved[]): AsyncGenerator<Part> {
    for (const kind of CONFIG_KINDS) {
      const configs = await this.directory<object>(`${kind.toLowerCase()}s`, `${kind}s`);
      for (const some of inParts(configs)) yield { kind: "Configs", configs: some };
    }
    const listed = await this.pages<string>("/v1/backup/nodes");
    const names = listed.flatMap(({ items }) => items);
    this.missing.push(...(listed[0]?.unreadable ?? []));
    const { step } = progress("exporting nodes", names.length);
    for (const name of names) {
      yield* await this.node(name).catch(this.leaveOut(`node ${name}`));
      step();
    }
    const entries = await this.directory<DirectoryEntry>("pods", "placed pods");
    await this.noteLostWorkloads(workloads);
    for (const some of inParts(entries)) yield { kind: "Entries", entries: some };
    for (const some of inParts(workloads)) yield { kind: "Workloads", workloads: some };
    const tokens = await collect(this.client.tokens()).catch(this.leaveOut("the list of tokens"));
    for (const some of inParts(tokens)) yield { kind: "Tokens", tokens: some };
    const buried = await this.pages<object>("/v1/backup/tombstones").catch(
      this.leaveOut("the revocations of deleted nodes"),
    );
    for (const some of inParts(buried.flatMap(({ items }) => items)))
      yield { kind: "Tombstones", tombstones: some };
  }

  async directory<Item>(list: string, what: string): Promise<Item[]> {
    const pages = await this.pages<Item>(`/v1/backup/${list}`, { partial: true });
    const errors = new Set(pages.flatMap(({ metadata }) => metadata.unanswered ?? []));
    for (const message of errors) complain("error", message);
    if (errors.size > 0) this.missing.push(`the ${what} of ${plural(errors.size, "shard")}`);
    return pages.flatMap(({ items }) => items);
  }

  /** Only their replicas show that a directory shard has lost its workloads. */
  private async noteLostWorkloads(saved: readonly Saved[]): Promise<void> {
    for (const { workload } of saved) this.replicas.delete(keyOf(workload));
    if (this.replicas.size === 0) return;
    await sleep(STOPPING_MS);
    const lost: string[] = [];
    for (const [key, { owner, pod }] of this.replicas) {
      const unknown = await this.client.getWorkload(owner).then(
        () => false,
        (error) => error instanceof ApiError && error.status.code === 404,
      );
      const replica = unknown ? await this.client.getPod(pod).catch(unlessMissing) : undefined;
      if (replica && ["Granted", "Running"].includes(replica.status.state)) lost.push(key);
    }
    if (lost.length > 0)
      this.missing.push(
        `${plural(lost.length, "workload")} that the service has lost (${abridge(lost, 5)}); apply or import each again, or delete its replicas`,
      );
  }

  private leaveOut(what: string): (error: unknown) => [] {
    return (error) => {
      if (!(error instanceof ApiError && error.status.code >= 500)) throw error;
      complain("error", error.message);
      this.missing.push(what);
      return [];
    };
  }

  private async node(name: string): Promise<Part[]> {
    const path = `/v1/backup/nodes/${name}` as const;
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
    for (const { record } of pods) {
      // An allocated pod outlives its workload.
      if (!record.workload || record.allocation || !isWanted(record)) continue;
      const owner = { namespace: record.namespace, name: record.workload.name };
      this.replicas.set(keyOf(owner), { owner, pod: { ...owner, name: record.name, node: name } });
    }
    const events = (await collect(this.client.events(name)).catch(unlessMissing)) ?? [];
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

  private pages<Item>(path: `/${string}`, query: object = {}): Promise<Page<Item>[]> {
    return collect(this.transport.pages<Page<Item>, `GET /${string}`>(`GET ${path}`, {}, query));
  }
}
