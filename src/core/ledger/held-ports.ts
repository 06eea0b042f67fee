import { poolsOf } from "../node";
import { isPodsOwnSocket } from "../occupancy";
import { compareCursors, type Page, type PageQuery, takePage } from "../page";
import { holderOf } from "../pod/holder";
import { ANY_ADDRESS, LAST_PORT, type PortRange, PROTOCOLS, widthOf } from "../ports/claim";
import { freeRuns } from "../ports/port-index";
import type { HeldPort } from "../values";
import type { Ledger } from "./state";

/** A rank in the order of `heldPorts`: first port, protocol, entry. */
export type PortCursor = [number, number, number];

/** Who holds what, by port. */
export function heldPorts(
  ledger: Ledger,
  query: PageQuery<PortCursor> & { port?: number },
): Page<HeldPort, PortCursor> {
  const { port, after, limit } = query;
  const { held } = ledger.occupancy;
  const hostPort = port ?? after?.[0] ?? 1;
  const span = { hostIP: ANY_ADDRESS, hostPort, count: port ? 1 : LAST_PORT };
  const found = PROTOCOLS.flatMap((protocol, rank) =>
    held
      .conflicting({ ...span, protocol }, undefined, (owner) => !isPodsOwnSocket(held, owner))
      .map((entry) => ({ entry, cursor: [entry.first, rank, entry.id] as PortCursor })),
  )
    .filter(({ cursor }) => !after || compareCursors(cursor, after) > 0)
    .sort((a, b) => compareCursors(a.cursor, b.cursor));
  const page = takePage(
    found.map((each) => [each, 0]),
    ({ cursor }) => cursor,
    limit,
  );
  const items = page.items.map(({ entry }) => ({ ...entry.claim, holder: holderOf(entry.owner) }));
  return { ...page, items };
}

const MOST_POOLS = 64;

/** A number counts as used if it is taken on any protocol or address. */
export function poolUse({ occupancy }: Ledger): (PortRange & { name: string; used: number })[] {
  const block = { protocols: PROTOCOLS, hostIP: ANY_ADDRESS, count: 1 };
  return poolsOf(occupancy.node)
    .slice(0, MOST_POOLS)
    .map(([name, range]) => {
      let used = widthOf(range);
      for (const run of freeRuns([occupancy.held], block, range)) used -= widthOf(run);
      return { name, ...range, used };
    });
}
