import { spend } from "../budget";
import { groupBy } from "../collections";
import { LIMITS } from "../limits";
import type { PortPick } from "../pod/schema";
import type { Claim } from "../values";
import { type PortRange, widthOf } from "./claim";
import { freeRuns, type PortIndex } from "./port-index";
import { longestRested, type Releases } from "./releases";

export interface PickInRange extends PortPick {
  range: PortRange;
}

export interface Shortage {
  pick: PickInRange;
  longestRun: number;
}

export function claimsOfPick(pick: PortPick, hostPort: number): Claim[] {
  const { hostIP, count, name } = pick;
  return pick.protocols.map((protocol) => ({
    protocol,
    hostIP,
    hostPort,
    count,
    name,
    dynamic: true,
  }));
}

/** It follows `port-` in an annotation's key, which has at most 63 characters after the slash. */
const LONGEST_PICK_NAME = 58;

/** Whether each of these ports can be a container's. */
export function areDeclarable(picks: readonly PortPick[]): boolean {
  const ports = picks.reduce((sum, { count, protocols }) => sum + count * protocols.length, 0);
  return ports <= LIMITS.claimsPerPod;
}

/** Why a Kubernetes cluster would not make these picks. */
export function whyUnpickable(
  picks: readonly PortPick[],
  hostNetwork: boolean,
): string | undefined {
  if (picks.some(({ name }) => name.length > LONGEST_PICK_NAME))
    return `a pick's name has over ${LONGEST_PICK_NAME} characters`;
  if (hostNetwork || areDeclarable(picks)) return undefined;
  return `over ${LIMITS.claimsPerPod} picked ports need hostNetwork: true`;
}

/** By a block's shape and pool: no such block starts below this port. Valid while ports are only taken. */
export type Floors = Map<string, number>;

/** The ports that the pods of one request pick from. */
export interface Supply {
  held: PortIndex<unknown>;
  /** The fixed ports of the whole request. */
  asked: PortIndex<unknown>;
  releases: Releases;
  /** Spares each pod the search that the one before it has made. */
  floors?: Floors;
}

const PLACING_STEPS = 40;
const PACKING_STEPS = 200;
const PLACINGS_PER_EFFORT = 8;

/**
 * Finds numbers for all of a pod's picks beside its `own` ports, or names one that has no room.
 *
 * The hardest pick goes first. That can still strand a later one: in free runs of 4 and 3, blocks
 * of 3, 2 and 2 fit only if the 3 takes the shorter run. Whenever a packing exists, some order of
 * lowest-first picks finds it, so other orders are tried next, as far as `effort` goes.
 */
export function pickPorts(
  picks: readonly PickInRange[],
  own: readonly Claim[],
  supply: Supply,
  effort: number,
): Claim[] | Shortage {
  const hardestFirst = picks.toSorted(
    (a, b) =>
      widthOf(a.range) - widthOf(b.range) ||
      b.count - a.count ||
      b.protocols.length - a.protocols.length,
  );
  const start = take(supply.held, own);
  const claims: Claim[] = [];
  let taken = start;
  for (const pick of hardestFirst) {
    const hostPort = longestRested(runsFor(pick, taken, supply), pick.count, supply.releases);
    if (hostPort === undefined) {
      const tries = { left: picks.length + PLACINGS_PER_EFFORT * effort };
      const alike = [...groupBy(hardestFirst, shapeOf).values()];
      const packed = claims.length > 0 && pack(alike, start, supply, tries);
      return packed || { pick, longestRun: longestRun(pick, taken, supply) };
    }
    const picked = claimsOfPick(pick, hostPort);
    if (pick !== hardestFirst.at(-1)) taken = take(taken, picked);
    claims.push(...picked);
  }
  return claims;
}

/** In the same index as the holders, where a search passes both at once. */
function take(taken: PortIndex<unknown>, claims: readonly Claim[]): PortIndex<unknown> {
  spend(PLACING_STEPS * claims.length);
  return taken.with(0, claims, null);
}

function shapeOf({ protocols, hostIP, count, range }: PickInRange): string {
  return `${protocols} ${hostIP} ${count} ${range.first} ${range.last}`;
}

function runsFor(
  pick: PickInRange,
  taken: PortIndex<unknown>,
  { held, asked, floors }: Supply,
): Generator<PortRange, undefined> {
  const { last } = pick.range;
  let { first } = pick.range;
  if (floors) {
    const shape = shapeOf(pick);
    first =
      freeRuns([held, asked], pick, { first: floors.get(shape) ?? first, last }).next().value
        ?.first ?? last + 1;
    floors.set(shape, first);
  }
  return freeRuns([taken, asked], pick, { first, last });
}

/** `alike` are the picks that are left, grouped by shape. They are as before if this fails. */
function pack(
  alike: readonly PickInRange[][],
  taken: PortIndex<unknown>,
  supply: Supply,
  tries: { left: number },
): Claim[] | undefined {
  spend(alike.length);
  const open = alike.filter((group) => group.length > 0);
  if (open.length === 0) return [];
  for (const group of open) {
    const [pick] = group;
    const run = pick && tries.left-- > 0 && runsFor(pick, taken, supply).next().value;
    if (!run) return undefined;
    spend(PACKING_STEPS);
    const picked = claimsOfPick(pick, run.first);
    group.shift();
    const rest = pack(open, take(taken, picked), supply, tries);
    if (rest) return [...picked, ...rest];
    group.unshift(pick);
  }
  return undefined;
}

/** By bisection, since a pool may have thousands of runs. It is shorter than the pick. */
function longestRun(pick: PickInRange, taken: PortIndex<unknown>, supply: Supply): number {
  let [fits, fails] = [0, pick.count];
  while (fails - fits > 1) {
    const count = (fits + fails) >> 1;
    if (runsFor({ ...pick, count }, taken, supply).next().done) fails = count;
    else fits = count;
  }
  return fits;
}
