import type { Claim } from "../values";
import { type PortRange, widthOf } from "./claim";
import { type Block, freeRuns, PortIndex } from "./port-index";
import { longestRested, type Releases } from "./releases";

/** A request for ports whose numbers Portledger chooses. */
export interface PortPick extends Block {
  name: string;
  /** A pool of the node by name, or a range of its own. */
  pool: string | PortRange;
}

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

/**
 * Finds numbers for all of a pod's picks, or names one that has no room.
 *
 * The hardest pick goes first. That can still strand a later one: in free runs of 4 and 3, blocks
 * of 3, 2 and 2 fit only if the 3 takes the shorter run. Whenever a packing exists, some order of
 * lowest-first picks finds it, so other orders are tried next, for at most `steps` dead ends.
 */
export function pickPorts(
  picks: readonly PickInRange[],
  taken: readonly PortIndex<unknown>[],
  releases: Releases,
  steps: number,
): Claim[] | Shortage {
  const hardestFirst = picks.toSorted(
    (a, b) =>
      widthOf(a.range) - widthOf(b.range) ||
      b.count - a.count ||
      b.protocols.length - a.protocols.length,
  );
  const claims: Claim[] = [];
  let own = new PortIndex<null>();
  for (const pick of hardestFirst) {
    const all = [...taken, own];
    const hostPort = longestRested(freeRuns(all, pick, pick.range), pick.count, releases);
    if (hostPort === undefined) {
      const packed = pack(hardestFirst, taken, new PortIndex(), { steps });
      return packed ?? { pick, longestRun: longestRun(all, pick) };
    }
    const picked = claimsOfPick(pick, hostPort);
    own = own.with(claims.length, picked, null);
    claims.push(...picked);
  }
  return claims;
}

function pack(
  picks: readonly PickInRange[],
  taken: readonly PortIndex<unknown>[],
  own: PortIndex<null>,
  budget: { steps: number },
): Claim[] | undefined {
  if (picks.length === 0) return [];
  const tried = new Set<string>();
  for (const [position, pick] of picks.entries()) {
    const shape = `${pick.protocols} ${pick.hostIP} ${pick.count} ${pick.range.first} ${pick.range.last}`;
    if (tried.has(shape)) continue;
    tried.add(shape);
    const run = freeRuns([...taken, own], pick, pick.range).next().value;
    if (!run) {
      budget.steps--;
      return undefined;
    }
    const picked = claimsOfPick(pick, run.first);
    const rest = pack(
      picks.toSpliced(position, 1),
      taken,
      own.with(picks.length, picked, null),
      budget,
    );
    if (rest) return [...picked, ...rest];
    if (budget.steps <= 0) break;
  }
  return undefined;
}

function longestRun(taken: readonly PortIndex<unknown>[], pick: PickInRange): number {
  let longest = 0;
  for (const run of freeRuns(taken, { ...pick, count: 1 }, pick.range)) {
    longest = Math.max(longest, widthOf(run));
  }
  return longest;
}
