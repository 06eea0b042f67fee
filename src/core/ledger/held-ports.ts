import { poolsOf } from "../node";
import { isPodsOwnSocket } from "../occupancy";
import { holderOf } from "../pod/holder";
import { ANY_ADDRESS, LAST_PORT, type PortRange, PROTOCOLS, widthOf } from "../ports/claim";
import { freeRuns } from "../ports/port-index";
import type { HeldPort } from "../values";
import type { Ledger } from "./state";

/** A place in the order of `heldPorts`: first port, protocol, entry. */
export type PortCursor = [number, number, number];

/** Who holds what, by port. Also returns where to go on, if `limit` cut the list short. */
export function heldPorts(
  ledger: Ledger,
  query: { port?: number; after?: PortCursor; limit: number },
): { items: HeldPort[]; next?: PortCursor } {
  const { port, after, limit } = query;
  const { held } = ledger.occupancy;
  const hostPort = port ?? after?.[0] ?? 1;
  const span = { hostIP: ANY_ADDRESS, hostPort, count: port ? 1 : LAST_PORT };
  const found = PROTOCOLS.flatMap((protocol, rank) =>
    held
      .conflicting({ ...span, protocol }, undefined, (owner) => !isPodsOwnSocket(held, owner))
      .map((entry) => ({ entry, cursor: [entry.first, rank, entry.id] as PortCursor })),
  )
    .filter(({ cursor }) => !after || compare(cursor, after) > 0)
    .sort((a, b) => compare(a.cursor, b.cursor));
  return {
    items: found
      .slice(0, limit)
      .map(({ entry }) => ({ ...entry.claim, holder: holderOf(entry.owner) })),
    next: found.length > limit ? found[limit - 1]?.cursor : undefined,
  };
}

function compare(a: PortCursor, b: PortCursor): number {
  return a[0] - b[0] || a[1] - b[1] || a[2] - b[2];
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
