// Lists one kind of object, and then watches it.

import { sleep } from "../client/time";
import { reasonOf } from "../host/errors";
import { log, Troubles } from "../host/log";
import { type KubeApi, KubeError, type KubeList, type KubeObject, NODES } from "./kube-api";

export interface Subscriber<Item> {
  /** Cuts a listed item down to what is worth keeping, if anything is. */
  keep(item: Item): Item | undefined;
  onList(items: Item[]): void;
  onEvent(type: string, item: Item): void;
}

const PAGE = "500";
const RETRY_MS = 1_000;
const FORBIDDEN_RETRY_MS = 60_000;

export class Informer<Item extends KubeObject> {
  /** How far the subscriber has been told. Empty before the first list. */
  version = "";
  isForbidden = false;
  private mustList = true;
  private watching = false;
  private lostAt = 0;
  private interrupt = (): void => {};

  constructor(
    private readonly api: KubeApi,
    private readonly path: string,
    private readonly subscriber: Subscriber<Item>,
  ) {}

  /** When the subscriber last knew the cluster as it was. */
  get currentAt(): number {
    return this.watching ? Date.now() : this.lostAt;
  }

  async list(): Promise<void> {
    const startedAt = Date.now();
    const kept: Item[] = [];
    let page: KubeList<Item> | undefined;
    do {
      page = await this.api.list<Item>(this.path, {
        limit: PAGE,
        continue: page?.metadata?.continue,
      });
      kept.push(...(page.items ?? []).flatMap((item) => this.subscriber.keep(item) ?? []));
    } while (page.metadata?.continue);
    [this.version, this.lostAt, this.mustList] = [
      page.metadata?.resourceVersion ?? "",
      startedAt,
      false,
    ];
    this.subscriber.onList(kept);
  }

  listAgain(): void {
    this.mustList = true;
    this.interrupt();
  }

  /** That of the API server. It is lower than an earlier one only if the cluster was restored or made anew. */
  async latestVersion(): Promise<string> {
    return (await this.api.list(this.path, { limit: "1" })).metadata?.resourceVersion ?? "";
  }

  async run(stopped: AbortSignal): Promise<void> {
    const troubles = new Troubles("error");
    stopped.addEventListener("abort", () => this.interrupt());
    for (let failed = false; !stopped.aborted; ) {
      let waitMs = RETRY_MS;
      try {
        const startedAt = performance.now();
        // A watch from a version that is yet to come would be silent, and not fail.
        if (failed && !this.mustList)
          this.mustList = isAhead(this.version, await this.latestVersion());
        if (this.mustList) await this.list();
        await this.watch(stopped);
        failed = false;
        troubles.set([]);
        // A server that ends each watch at once must not be hammered.
        waitMs = Math.max(0, 200 - (performance.now() - startedAt));
      } catch (error) {
        failed = true;
        if (!stopped.aborted) troubles.set([this.describe(error)]);
        this.isForbidden = this.mayNotReadNodes(error);
        if (this.isForbidden) waitMs = FORBIDDEN_RETRY_MS;
      }
      await sleep(waitMs, stopped);
    }
  }

  private mayNotReadNodes(error: unknown): boolean {
    return this.path === NODES && error instanceof KubeError && error.code === 403;
  }

  describe(error: unknown): string {
    const loss = this.mayNotReadNodes(error)
      ? "; deleted nodes stay, and picks ignore nodes' labels, until kube-sync may list and watch nodes"
      : "";
    return `the cluster, ${this.path}: ${reasonOf(error).slice(0, 300)}${loss}`;
  }

  private async watch(stopped: AbortSignal): Promise<void> {
    const interrupted = new AbortController();
    this.interrupt = () => interrupted.abort();
    stopped.throwIfAborted();
    const expire = (): [] => {
      log("info", "the watch has expired; listing again");
      this.mustList = true;
      return [];
    };
    const events = await this.api
      .watch<Item>(this.path, this.version, interrupted.signal)
      .catch((error) => {
        if (error instanceof KubeError && error.code === 410) return expire();
        throw error;
      });
    this.watching = !this.mustList;
    try {
      for await (const { type, object } of events) {
        if (type === "ERROR") expire();
        if (this.mustList) return;
        this.version = object.metadata?.resourceVersion ?? this.version;
        if (type !== "BOOKMARK") this.subscriber.onEvent(type, object);
      }
    } catch (error) {
      if (!interrupted.signal.aborted) throw error;
    } finally {
      if (this.watching) this.lostAt = Date.now();
      this.watching = false;
    }
  }
}

/** False if either is no number, which Kubernetes does not promise. */
export function isAhead(version: string, other: string): boolean {
  return /^\d+ \d+$/.test(`${version} ${other}`) && BigInt(version) > BigInt(other);
}
