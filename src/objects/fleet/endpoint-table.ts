import type { EndpointFilter } from "../../core/fleet/endpoints";
import { narrowed } from "../../core/fleet/endpoints";
import type { Summary } from "../../core/fleet/summary";
import { LIMITS } from "../../core/limits";
import type { Cursor, Page, PageQuery } from "../../core/page";
import { takePage } from "../../core/page";
import { byteLength, compareText } from "../../core/text";
import type { Endpoint } from "../../core/values";
import type { Remote } from "../../scheduling/fleet";
import { tagOf } from "../../scheduling/view";
import type { LedgerReads } from "../ledger/reads";

export type EndpointCursor = [node: string, serial: number];
export type EndpointQuery = EndpointFilter & PageQuery<EndpointCursor>;
export type RankedEndpoint = [serial: number, Endpoint];

/** A page ends early once so many endpoints have been looked through. Asking a node counts as many. */
const WORK_PER_PAGE = 50_000;
const WORK_PER_CALL = 100;

/** The nodes' endpoints. They are fetched only when someone asks, and only from nodes that have changed. */
export class EndpointTable {
  constructor(
    private readonly sql: SqlStorage,
    private readonly ledgerOf: (node: string) => Remote<LedgerReads>,
  ) {}

  async page(
    all: Iterable<Summary>,
    { after = ["", 0], limit, ...filter }: EndpointQuery,
  ): Promise<Page<RankedEndpoint>> {
    const nodes = [...all]
      .filter(({ name, footprint }) => name >= after[0] && footprint.pods > 0)
      .sort((a, b) => compareText(a.name, b.name));
    const found: [RankedEndpoint, number][] = [];
    let [work, bytes, end] = [0, 0, undefined as Cursor | undefined];
    for (const [index, node] of nodes.entries()) {
      const from = node.name === after[0] ? after[1] : 0;
      const known = this.stored(node);
      const whole = known?.current ? known.items : await this.fetch(node, known?.items);
      const page: Page<RankedEndpoint, number> = whole
        ? {
            items: whole.flatMap(([serial, each]) =>
              (serial > from ? narrowed(each, filter) : []).map(
                (kept): RankedEndpoint => [serial, kept],
              ),
            ),
          }
        : await this.ledgerOf(node.name)
            .listEndpoints(filter, from)
            .catch(() => ({ items: [] }));
      for (const item of page.items) {
        const size = JSON.stringify(item).length;
        found.push([item, size]);
        bytes += size;
      }
      work += (whole?.length ?? WORK_PER_PAGE / 10) + (known?.current ? 0 : WORK_PER_CALL);
      const following = nodes[index + 1];
      if (page.next !== undefined) end = [node.name, page.next];
      else if (
        following &&
        (found.length > limit || bytes > LIMITS.shardPageBytes || work > WORK_PER_PAGE)
      )
        end = [following.name, 0];
      if (end) break;
    }
    const { items, next = end } = takePage<RankedEndpoint, Cursor>(
      found,
      cursorOfEndpoint,
      limit,
      LIMITS.shardPageBytes,
    );
    return { items, next };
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

export function cursorOfEndpoint([serial, { node }]: RankedEndpoint): EndpointCursor {
  return [node, serial];
}
