// Chooses a pod's numbers before it has a node, so that as many nodes as possible can take it.

import { StatusError } from "../../core/errors";
import { poolRange } from "../../core/node";
import type { PortPick } from "../../core/pod/schema";
import {
  describeRange,
  LAST_PORT,
  type PortRange,
  shareAddress,
  widthOf,
} from "../../core/ports/claim";
import { claimsOfPick } from "../../core/ports/pick";
import type { Claim } from "../../core/values";
import type { Scheduling } from "../../manifest/kubernetes/pod";
import { clash, isSelected, isTolerated, type Site } from "./sites";

export interface Wish extends Scheduling {
  /** A namesake is its predecessor, and is not in its way. */
  key: string;
  priority: number;
  claims: Claim[];
  picks: PortPick[];
  shunned: Claim[];
  /** By pick: a number to have again if it is free. */
  former?: ReadonlyMap<string, number>;
}

/** A pod that has its numbers and no node. One that is only `promised` may never be stored. */
export interface Rival extends Scheduling {
  claims: Claim[];
  promised?: boolean;
}

/** By first port, on how many nodes a pick is not reserved; is free; would be free after a preemption. */
type Supply = Record<"usable" | "free" | "toBeFreed", Int32Array>;

/** The cluster at one moment. Counting takes long, so pods that are alike share their `supplies`. */
export interface Moment {
  sites: readonly Site[];
  supplies: Map<string, Supply>;
}

/** By pick, the first port. `toCome` stands in where no node would do. */
export function choose(
  wish: Wish,
  { sites: all, supplies }: Moment,
  rivals: readonly Rival[],
  toCome: Site,
): Map<string, number> {
  const hasPools = ({ node }: Site): boolean =>
    wish.picks.every(({ pool }) => poolRange(node, pool));
  const selected = all.filter((site) => isSelected(wish, site) && hasPools(site));
  let sites = selected.length > 0 || wish.nodeName ? selected : [toCome];
  sites = narrow(sites, (site) => isTolerated(wish, site));
  const own = [...wish.claims];
  const numbers = new Map<string, number>();
  for (const pick of hardestFirst(wish.picks, sites[0])) {
    sites = narrow(sites, (site) => !clash(own, site.reserved));
    sites = narrow(sites, (site) => own.length === 0 || !clash(own, takenOn(site, wish)));
    const shape = JSON.stringify([wish, pick.name, own]);
    const supply = supplies.get(shape) ?? supplyOf(pick, wish, own, sites);
    supplies.set(shape, supply);
    const first = bestNumber(pick, wish, supply, rivalsOn(sites, rivals));
    if (first === undefined) throw noRoom(pick, wish, sites);
    numbers.set(pick.name, first);
    own.push(...claimsOfPick(pick, first));
    sites = narrow(sites, (site) => isInPool(site, pick, first));
  }
  return numbers;
}

export function isInPool({ node }: Site, { pool, count }: PortPick, first: number): boolean {
  const range = poolRange(node, pool);
  return range !== undefined && first >= range.first && first + count - 1 <= range.last;
}

/** A pod that fits nowhere yet still needs its numbers, in order to wait. */
function narrow(sites: Site[], fits: (site: Site) => boolean): Site[] {
  const left = sites.filter(fits);
  return left.length > 0 ? left : sites;
}

function hardestFirst(picks: readonly PortPick[], site: Site | undefined): PortPick[] {
  const width = ({ pool }: PortPick): number =>
    widthOf(poolRange(site?.node ?? {}, pool) ?? { first: 0, last: 0 });
  return picks.toSorted((a, b) => width(a) - width(b) || b.count - a.count);
}

function takenOn(site: Site, { key }: Wish, priority = Number.NEGATIVE_INFINITY): Claim[] {
  const held = site.held.filter((each) => each.key !== key && each.priority >= priority);
  return site.reserved.concat(site.unseen, held);
}

function rivalsOn(sites: readonly Site[], rivals: readonly Rival[]): Rival[] {
  const known = new Map<string, boolean>();
  return rivals.filter((rival) => {
    const { nodeName, nodeSelector, nodeTerms, tolerations } = rival;
    const shape = JSON.stringify([nodeName, nodeSelector, nodeTerms, tolerations]);
    const mayRun = (site: Site): boolean =>
      site.node.name === undefined ||
      (isSelected(rival, site) && (Boolean(nodeName) || isTolerated(rival, site)));
    if (!known.has(shape)) known.set(shape, sites.some(mayRun));
    return known.get(shape);
  });
}

function supplyOf(
  pick: PortPick,
  wish: Wish,
  own: readonly Claim[],
  sites: readonly Site[],
): Supply {
  const countFree = (taken: (site: Site) => Claim[]): Int32Array =>
    tally(sites, (site) =>
      startsIn(poolRange(site.node, pick.pool), pick, taken(site).concat(own, wish.shunned)),
    );
  return {
    usable: countFree((site) => site.reserved),
    free: countFree((site) => takenOn(site, wish)),
    toBeFreed: countFree((site) => takenOn(site, wish, wish.priority)),
  };
}

function bestNumber(
  pick: PortPick,
  wish: Wish,
  { usable, free, toBeFreed }: Supply,
  rivals: readonly Rival[],
): number | undefined {
  const countWanted = (promised: boolean): Int32Array =>
    tally(rivals, (rival) =>
      Boolean(rival.promised) === promised ? startsMeeting(pick, rival.claims) : [],
    );
  const [pending, promised] = [countWanted(false), countWanted(true)];
  const scoreOf = (port: number): number[] => {
    const left = (free[port] ?? 0) - (pending[port] ?? 0);
    // Once the pool is full, the pod has to wait for a holder that goes, or that it may preempt.
    const later = (toBeFreed[port] ?? 0) - (pending[port] ?? 0) - (promised[port] ?? 0);
    return [Math.max(0, left - (promised[port] ?? 0)), Math.max(0, left), later];
  };

  const former = wish.former?.get(pick.name) ?? 0;
  if (usable[former] && scoreOf(former)[0]) return former;
  let best: { port: number; score: number[] } | undefined;
  // No scheduler waits on behalf of a pod that names its node.
  const open = wish.nodeName ? free : usable;
  for (let port = 1; port <= LAST_PORT; port++) {
    const score = open[port] ? scoreOf(port) : undefined;
    if (score && (!best || isHigher(score, best.score))) best = { port, score };
  }
  return best?.port;
}

function isHigher(score: readonly number[], other: readonly number[]): boolean {
  const at = score.findIndex((each, index) => each !== other[index]);
  return (score[at] ?? 0) > (other[at] ?? 0);
}

/** The first ports at which the pick would meet one of `claims`, in order and without overlap. */
function startsMeeting(pick: PortPick, claims: readonly Claim[]): PortRange[] {
  const met = claims.filter(
    ({ protocol, hostIP }) =>
      pick.protocols.includes(protocol) && shareAddress(hostIP, pick.hostIP),
  );
  const starts: PortRange[] = [];
  for (const { hostPort, count } of met.sort((a, b) => a.hostPort - b.hostPort)) {
    const [first, last] = [Math.max(1, hostPort - pick.count + 1), hostPort + count - 1];
    const before = starts.at(-1);
    if (before && first <= before.last + 1) before.last = Math.max(before.last, last);
    else starts.push({ first, last });
  }
  return starts;
}

/** The first ports at which it fits into `pool` beside `taken`. */
function startsIn(
  pool: PortRange | undefined,
  pick: PortPick,
  taken: readonly Claim[],
): PortRange[] {
  if (!pool) return [];
  const end = { first: pool.last - pick.count + 2, last: LAST_PORT };
  let first = pool.first;
  const runs = [...startsMeeting(pick, taken), end].map((blocked) => {
    const run = { first, last: Math.min(blocked.first, end.first) - 1 };
    first = Math.max(first, blocked.last + 1);
    return run;
  });
  return runs.filter((run) => run.first <= run.last);
}

/** By port, how many of `items` have it in one of their ranges. */
function tally<Item>(items: readonly Item[], rangesOf: (item: Item) => PortRange[]): Int32Array {
  const counts = new Int32Array(LAST_PORT + 2);
  for (const item of items)
    for (const { first, last } of rangesOf(item)) {
      counts[first] = (counts[first] ?? 0) + 1;
      counts[last + 1] = (counts[last + 1] ?? 0) - 1;
    }
  for (let port = 1; port <= LAST_PORT; port++)
    counts[port] = (counts[port] ?? 0) + (counts[port - 1] ?? 0);
  return counts;
}

function noRoom(pick: PortPick, { nodeName, picks }: Wish, sites: readonly Site[]): StatusError {
  const where = nodeName ?? "the nodes that the pod can run on";
  const named = ({ pool }: PortPick): string =>
    typeof pool === "string" ? pool : describeRange(pool);
  const unknown = picks.find(({ pool }) => !poolRange(sites[0]?.node ?? {}, pool));
  const why = unknown
    ? `there is no pool ${named(unknown)} on ${where}`
    : `pool ${named(pick)} on ${where} has no room for ${pick.name}`;
  return new StatusError("Conflict", `PortRangeExhausted: ${why}`);
}
