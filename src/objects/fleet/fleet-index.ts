import { DurableObject } from "cloudflare:workers";
import type { Details, Publication, Summary } from "../../core/fleet/summary";
import { LIMITS } from "../../core/limits";
import { ANY_ADDRESS, overlap, PROTOCOLS } from "../../core/ports/claim";
import { compareText } from "../../core/text";
import { TIMINGS } from "../../core/timings";
import type { Claim, HeldPort } from "../../core/values";
import { type Settled, type Survey, type Surveyed, View } from "../../scheduling/view";
import type { FleetPort } from "../../wire/schemas";
import { type Answer, answer, answerLater } from "../answer";
import { type Env, ledgerOf } from "../env";
import { NodeTable } from "./node-table";

/** One shard's part of a list. With `more`, it has items after its last. */
export interface Part<Item> {
  items: Item[];
  more: boolean;
  lagSeconds: number;
}

export type ListedNode = Details & { name: string };
export type PlacedPort = FleetPort & { position: number };

export interface PortQuery {
  port?: number;
  /** Part of the holder's `namespace/name`. */
  holder?: string;
  after?: [node: string, position: number];
  limit: number;
}

const PART_BYTES = LIMITS.pageBytes / 8;
const LAG_MEMORY_MS = 60_000;

/** One shard of the fleet view. All that it has, but the names, can be fetched again from the nodes. */
export class FleetIndex extends DurableObject<Env> {
  #opened: { table: NodeTable; view: View } | undefined;
  #worstLag = { ms: 0, at: 0 };

  publish(publication: Publication): Answer<void> {
    return answer(() => this.#store(publication));
  }

  survey(survey: Survey): Answer<Surveyed> {
    return answer(() => this.#open().view.survey(survey));
  }

  assume(picks: Parameters<View["assume"]>[0]): Answer<boolean[]> {
    return answer(() => this.#open().view.assume(picks));
  }

  settle(picks: readonly Settled[]): Answer<void> {
    return answer(() => this.#open().view.settle(picks));
  }

  /** Deleted nodes too. */
  listNames(): Answer<string[]> {
    return answer(() => this.#open().table.names());
  }

  listNodes(after: string, limit: number): Answer<Part<ListedNode>> {
    return answer(() => ({
      ...this.#open().table.page(after, limit, PART_BYTES),
      lagSeconds: this.#lagSeconds(),
    }));
  }

  listPorts({
    port,
    holder,
    after = ["", 0],
    limit,
  }: PortQuery): Promise<Answer<Part<PlacedPort>>> {
    return answerLater(async () => {
      const claims = port
        ? PROTOCOLS.map((protocol) => ({ protocol, hostIP: ANY_ADDRESS, hostPort: port, count: 1 }))
        : undefined;
      const nodes = [...this.#open().view.nodes.values()]
        .filter(({ name }) => name >= after[0])
        .sort((a, b) => compareText(a.name, b.name));
      const items: PlacedPort[] = [];
      for (const node of nodes) {
        for (const [position, held] of (await this.#held(node, claims)).entries()) {
          if (node.name === after[0] && position <= after[1]) continue;
          if (holder && !`${held.holder.namespace ?? ""}/${held.holder.name}`.includes(holder))
            continue;
          if (items.length >= limit) return { items, more: true, lagSeconds: this.#lagSeconds() };
          items.push({ node: node.name, ...held, position });
        }
      }
      return { items, more: false, lagSeconds: this.#lagSeconds() };
    });
  }

  /** For each of `names`, what is held of `claims`. */
  listConflicts(names: readonly string[], claims: Claim[]): Promise<Answer<HeldPort[][]>> {
    return answerLater(() =>
      Promise.all(
        names.map((name) => {
          const node = this.#open().view.nodes.get(name);
          return node ? this.#held(node, claims) : [];
        }),
      ),
    );
  }

  /** Returns how many nodes it has fetched. */
  rebuild(): Promise<Answer<number>> {
    return answerLater(async () => {
      const { table } = this.#open();
      const names = table.names();
      for (const node of names)
        this.#store(await ledgerOf(this.env, { node, role: "admin" }).getPublication(), true);
      return names.length;
    });
  }

  #open(): { table: NodeTable; view: View } {
    if (!this.#opened) {
      const table = new NodeTable(this.ctx.storage);
      const view = new View({ now: () => Date.now(), random: Math.random });
      for (const summary of table.summaries()) view.set(summary.name, summary);
      this.#opened = { table, view };
    }
    return this.#opened;
  }

  #store(publication: Publication, rewrite = false): void {
    const { table, view } = this.#open();
    if (!table.put(publication, rewrite)) return;
    view.set(publication.name, publication.content?.summary);
    const [ms, at] = [Date.now() - publication.changedAt, Date.now()];
    if (ms >= this.#worstLag.ms || at - this.#worstLag.at > LAG_MEMORY_MS)
      this.#worstLag = { ms, at };
  }

  /** The longest that a change has lately taken to get here, and never less than one may take. */
  #lagSeconds(): number {
    const { ms, at } = this.#worstLag;
    return (
      Math.round(Math.max(Date.now() - at > LAG_MEMORY_MS ? 0 : ms, TIMINGS.publish) / 100) / 10
    );
  }

  async #held({ name, runs }: Summary, claims: readonly Claim[] | undefined): Promise<HeldPort[]> {
    const meets = (held: Claim): boolean => !claims || claims.some((claim) => overlap(held, claim));
    if (runs.length < LIMITS.summaryRuns && !runs.some(meets)) return [];
    const stored = this.#open().table.held(name);
    if (stored) return stored.filter(meets);
    // Too many for a summary, so the node is asked.
    const ledger = ledgerOf(this.env, { node: name, role: "admin" });
    const ports = new Set(
      claims?.map(({ hostPort, count }) => (count === 1 ? hostPort : undefined)),
    );
    const port = ports.size === 1 ? [...ports][0] : undefined;
    return (await ledger.listPorts({ port, limit: Number.MAX_SAFE_INTEGER })).items.filter(meets);
  }
}
