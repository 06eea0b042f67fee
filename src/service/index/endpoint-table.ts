import { type EndpointFilter, type KnownEndpoint, narrowed } from "../../core/fleet/endpoints";
import type { Summary } from "../../core/fleet/summary";
import { LIMITS } from "../../core/limits";
import type { Page, PageQuery } from "../../core/page";
import { byteLength } from "../../core/text";
import type { Remote } from "../../placement/fleet";
import { tagOf } from "../../placement/view";
import type { LedgerReads } from "../ledger/reads";
import { type NodeCursor, pageOverNodes, WORK_ON_NODE } from "./node-pages";

/** The nodes in `without` are left out. */
export type EndpointQuery = EndpointFilter & PageQuery<NodeCursor> & { without: string[] };
export type RankedEndpoint = [serial: number, KnownEndpoint];

const WORK_PER_FETCH = 100;

/** The nodes' endpoints. They are fetched only when someone asks, and only from nodes that have changed. */
export class EndpointTable {
  constructor(
    private readonly sql: SqlStorage,
    private readonly ledgerOf: (node: string) => Remote<LedgerReads>,
  ) {}

  page(
    all: Iterable<Summary>,
    { after, limit, without, ...filter }: EndpointQuery,
  ): Promise<Page<RankedEndpoint>> {
    const left = new Set(without);
    const nodes = [...all].filter(({ name, footprint }) => footprint.pods > 0 && !left.has(name));
    return pageOverNodes(nodes, { after, limit }, cursorOfEndpoint, async (node, from) => {
      const known = this.stored(node);
      const whole = known?.current ? known.items : await this.fetch(node, known?.items);
      const work = (whole?.length ?? WORK_ON_NODE) + (known?.current ? 0 : WORK_PER_FETCH);
      if (!whole) {
        const asked = this.ledgerOf(node.name).listEndpoints(filter, from);
        return { ...(await asked.catch(() => ({ items: [] }))), work };
      }
      const items = whole.flatMap(([serial, each]) =>
        (serial > from ? narrowed(each, filter) : []).map((kept): RankedEndpoint => [serial, kept]),
      );
      return { items, work };
    });
  }

  forget(node: string): void {
    this.sql.exec("DELETE FROM endpoints WHERE node = ?", node);
  }

  /** `items` is absent for a node that has too many to keep here. */
  private stored(node: Summary): { current: boolean; items?: RankedEndpoint[] } | undefined {
    const [row] = this.sql.exec<{ tag: string; endpoints: string | null }>(
      "SELECT tag, endpoints FROM endpoints WHERE node = ?",
      node.name,
    );
    return (
      row && {
        current: row.tag === tagOf(node),
        items: row.endpoints ? JSON.parse(row.endpoints) : undefined,
      }
    );
  }

  /** A ledger that does not answer is no reason to take its pods out of service, so `last` stands. */
  private async fetch(
    node: Summary,
    last: RankedEndpoint[] = [],
  ): Promise<RankedEndpoint[] | undefined> {
    const page = await this.ledgerOf(node.name)
      .listEndpoints({})
      .catch(() => undefined);
    if (!page) return last;
    const text = JSON.stringify(page.items);
    const fits = page.next === undefined && byteLength(text) <= LIMITS.rowBytes;
    this.sql.exec(
      "INSERT OR REPLACE INTO endpoints VALUES (?, ?, ?)",
      node.name,
      tagOf(node),
      fits ? text : null,
    );
    return fits ? page.items : undefined;
  }
}

export function cursorOfEndpoint([serial, { node }]: RankedEndpoint): NodeCursor {
  return [node, serial];
}
