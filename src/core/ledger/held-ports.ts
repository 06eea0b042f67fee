import { spend } from "../budget";
import { LIMITS } from "../limits";
import { poolsOf } from "../node";
import { isPodsOwnSocket } from "../occupancy";
import { compareCursors, mapPage, type Page, type PageQuery, takePage } from "../page";
import { holderOf, isListener, isPod, type Owner } from "../pod/holder";
import { originOf } from "../pod/origin";
import {
  ALL_PORTS,
  ANY_ADDRESS,
  LAST_PORT,
  type PortRange,
  PROTOCOLS,
  widthOf,
} from "../ports/claim";
import { freeRuns, type IndexedClaim, type PortIndex } from "../ports/port-index";
import type { Claim, HeldPort } from "../values";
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
  const span = { hostPort: port ?? after?.[0] ?? 1, count: port ? 1 : LAST_PORT };
  const found = entriesIn(
    held,
    ALL_PORTS.map((all) => ({ ...all, ...span })),
  ).filter((entry) => !after || compareCursors(cursorOf(entry), after) > 0);
  return mapPage(takePage(withSizes(found), cursorOf, limit), toHeldPort);
}

export interface PortFilter {
  /** Only what overlaps these. */
  claims?: Claim[];
  /** Part of the holder's `namespace/name`. */
  holder?: string;
}

/** With its position among all that the filter's claims overlap. */
export type PlacedPort = HeldPort & { position: number };

/** For the fleet view, which pages by position. */
export function findPorts(
  ledger: Ledger,
  { claims = [...ALL_PORTS], holder, after = -1, limit }: PortFilter & PageQuery<number>,
): Page<PlacedPort, number> {
  const found = entriesIn(ledger.occupancy.held, claims)
    .map((entry, position) => ({ entry, position, owner: entry.owner }))
    .filter(
      ({ owner, position }) =>
        position > after && isHeldBy(isListener(owner) ? holderOf(owner) : owner, holder),
    );
  const page = takePage(withSizes(found), ({ position }) => position, limit, LIMITS.shardPageBytes);
  return mapPage(page, ({ entry, position }) => ({ ...toHeldPort(entry), position }));
}

export function isHeldBy(
  { namespace = "", name }: { namespace?: string; name: string },
  part: string | undefined,
): boolean {
  return !part || `${namespace}/${name}`.toLowerCase().includes(part.toLowerCase());
}

export function firstHolder(
  { occupancy: { held } }: Ledger,
  claims: readonly Claim[],
): HeldPort | undefined {
  const counts = (owner: Owner): boolean => !isPodsOwnSocket(held, owner);
  return claims.flatMap((claim) => held.conflicting(claim, 1, counts)).map(toHeldPort)[0];
}

/** A Kubernetes scheduler compares the ports that its own pods declare, and no others. */
export function isUnseen(asked: Claim, { name, holder }: HeldPort): boolean {
  return Boolean(asked.name || name) || !originOf(holder.source ?? "").ownNames;
}

/** The first holder of `claims` that a Kubernetes scheduler cannot see, but for the pod `uid` itself. */
export function firstUnseen(
  { occupancy: { held } }: Ledger,
  claims: readonly Claim[],
  uid: string | undefined,
): HeldPort | undefined {
  const counts = (owner: Owner): boolean =>
    isPod(owner) ? owner.uid !== uid : !isPodsOwnSocket(held, owner);
  for (const claim of claims) {
    for (const entry of held.conflicting(claim, LIMITS.claimsPerPod, counts)) {
      spend(20);
      if (isUnseen(claim, toHeldPort(entry))) return toHeldPort(entry);
    }
  }
  return undefined;
}

/** `spans` are of different protocols. */
function entriesIn(held: PortIndex<Owner>, spans: readonly Claim[]): IndexedClaim<Owner>[] {
  return spans
    .flatMap((span) => held.conflicting(span, undefined, (owner) => !isPodsOwnSocket(held, owner)))
    .sort((a, b) => a.first - b.first || rankOfProtocol(a) - rankOfProtocol(b) || a.id - b.id);
}

function rankOfProtocol({ claim }: IndexedClaim<Owner>): number {
  return PROTOCOLS.indexOf(claim.protocol);
}

function cursorOf(entry: IndexedClaim<Owner>): PortCursor {
  return [entry.first, rankOfProtocol(entry), entry.id];
}

function toHeldPort({ claim, owner }: IndexedClaim<Owner>): HeldPort {
  return { ...claim, holder: holderOf(owner) };
}

/** Roughly, but for the names. */
const HELD_PORT_BYTES = 300;

function* withSizes<Item extends { owner: Owner }>(
  items: readonly Item[],
): Generator<[Item, number]> {
  for (const item of items) {
    const {
      namespace = "",
      name = "",
      uid = "",
    } = isPod(item.owner) ? item.owner : { name: isListener(item.owner) ? "" : item.owner.name };
    yield [item, HELD_PORT_BYTES + namespace.length + name.length + uid.length];
  }
}

const MOST_POOLS = 64;

/** Of the protocol that has the most numbers taken, on any address. */
export function poolUse({ occupancy }: Ledger): (PortRange & { name: string; used: number })[] {
  const pools = poolsOf(occupancy.node).slice(0, MOST_POOLS);
  // One search for all, since pools may overlap.
  const first = Math.min(...pools.map(([, range]) => range.first));
  const last = Math.max(...pools.map(([, range]) => range.last));
  const free = PROTOCOLS.map((protocol) => {
    const block = { protocols: [protocol], hostIP: ANY_ADDRESS, count: 1 };
    return [...freeRuns([occupancy.held], block, { first, last })];
  });
  return pools.map(([name, range]) => {
    const within = (run: PortRange): number =>
      Math.max(0, Math.min(run.last, range.last) - Math.max(run.first, range.first) + 1);
    const left = free.map((runs) => runs.reduce((sum, run) => sum + within(run), 0));
    return { name, ...range, used: widthOf(range) - Math.min(...left) };
  });
}
