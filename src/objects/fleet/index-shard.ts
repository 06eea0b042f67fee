import type { Details, Publication, Summary } from "../../core/fleet/summary";
import { LIMITS } from "../../core/limits";
import { type Page, type PageQuery, takePage } from "../../core/page";
import { ANY_ADDRESS, overlap, PROTOCOLS } from "../../core/ports/claim";
import { compareText } from "../../core/text";
import { TIMINGS } from "../../core/timings";
import type { Claim, HeldPort } from "../../core/values";
import type { Remote } from "../../scheduling/fleet";
import { View } from "../../scheduling/view";
import type { FleetPort } from "../../wire/schemas";
import type { LedgerReads } from "../ledger/reads";
import type { NodeTable } from "./node-table";

export type ListedNode = Details & { name: string };
export type RankedPort = FleetPort & { position: number };

export interface PortQuery extends PageQuery<[node: string, position: number]> {
  port?: number;
  /** Part of the holder's `namespace/name`. */
  holder?: string;
}

const LAG_MEMORY_MS = 60_000;

/** One shard of the fleet view. All that it has, but the names, can be fetched again from the nodes. */
export class IndexShard extends View {
  private worstLag = { ms: 0, at: 0 };

  constructor(
    private readonly table: NodeTable,
    private readonly ledgerOf: (node: string) => Remote<LedgerReads>,
  ) {
    super({ now: () => Date.now(), random: Math.random });
    for (const summary of table.summaries()) this.set(summary.name, summary);
  }

  publish(publication: Publication, rewrite = false): void {
    if (!this.table.put(publication, rewrite)) return;
    this.set(publication.name, publication.content?.summary);
    const [ms, at] = [Date.now() - publication.changedAt, Date.now()];
    if (ms >= this.worstLag.ms || at - this.worstLag.at > LAG_MEMORY_MS) this.worstLag = { ms, at };
  }

  /** Deleted nodes too. */
  listNames(): string[] {
    return this.table.names();
  }

  listNodes(query: PageQuery<[string]>): Page<ListedNode> {
    return { ...this.table.page(query), lagSeconds: this.lagSeconds() };
  }

  async listPorts({ port, holder, after = ["", 0], limit }: PortQuery): Promise<Page<RankedPort>> {
    const claims = port
      ? PROTOCOLS.map((protocol) => ({ protocol, hostIP: ANY_ADDRESS, hostPort: port, count: 1 }))
      : undefined;
    const nodes = [...this.nodes.values()]
      .filter(({ name }) => name >= after[0])
      .sort((a, b) => compareText(a.name, b.name));
    const found: [RankedPort, number][] = [];
    for (const node of nodes) {
      if (found.length > limit) break;
      for (const [position, held] of (await this.held(node, claims)).entries()) {
        if (node.name === after[0] && position <= after[1]) continue;
        if (!holder || `${held.holder.namespace ?? ""}/${held.holder.name}`.includes(holder))
          found.push([{ node: node.name, ...held, position }, 0]);
      }
    }
    const page = takePage(found, ({ node, position }) => [node, position], limit);
    return { ...page, lagSeconds: this.lagSeconds() };
  }

  /** For each of `names`, what is held of `claims`. */
  listConflicts(names: readonly string[], claims: Claim[]): Promise<HeldPort[][]> {
    return Promise.all(
      names.map((name) => {
        const node = this.nodes.get(name);
        return node ? this.held(node, claims) : [];
      }),
    );
  }

  /** Returns how many nodes it has fetched. */
  async rebuild(): Promise<number> {
    const names = this.table.names();
    for (const node of names) {
      const summary = await this.ledgerOf(node).getSummary();
      this.publish({ ...summary, changedAt: Date.now(), sentAt: Date.now() }, true);
    }
    return names.length;
  }

  /** The longest that a change has lately taken to get here, and never less than one may take. */
  private lagSeconds(): number {
    const { ms, at } = this.worstLag;
    return (
      Math.round(Math.max(Date.now() - at > LAG_MEMORY_MS ? 0 : ms, TIMINGS.publish) / 100) / 10
    );
  }

  private async held(
    { name, runs }: Summary,
    claims: readonly Claim[] | undefined,
  ): Promise<HeldPort[]> {
    const meets = (held: Claim): boolean => !claims || claims.some((claim) => overlap(held, claim));
    if (runs.length < LIMITS.summaryRuns && !runs.some(meets)) return [];
    const stored = this.table.held(name);
    if (stored) return stored.filter(meets);
    // Too many for a summary, so the node is asked.
    const ledger = this.ledgerOf(name);
    const ports = new Set(
      claims?.map(({ hostPort, count }) => (count === 1 ? hostPort : undefined)),
    );
    const port = ports.size === 1 ? [...ports][0] : undefined;
    return (await ledger.listPorts({ port, limit: Number.MAX_SAFE_INTEGER })).items.filter(meets);
  }
}
