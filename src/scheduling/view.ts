// One shard of the fleet view: its nodes' summaries, and the picks that they do not show yet.

import { finishes } from "../core/budget";
import { groupBy } from "../core/collections";
import { Guess, type Load, runsOfInterest, type Shape, withLoads } from "../core/fleet/guess";
import type { Summary } from "../core/fleet/summary";
import { LIMITS } from "../core/limits";
import { TIMINGS } from "../core/timings";

export interface NodePick extends Load {
  uid: string;
  node: string;
}

export interface Survey {
  shapes: Shape[];
  most: number;
  /** A dry run's picks, which the view does not remember. */
  tentative: NodePick[];
  /** The nodes that a dry run takes to be changed or new, fresh from their ledgers. */
  changed: Summary[];
}

export interface Surveyed {
  total: number;
  /** The emptiest nodes that take one of the shapes. */
  nodes: Summary[];
  /** If there is none: for each shape, how many nodes have each reason. */
  reasons: Record<string, number>[];
  /** The budget ran out before all nodes were tried. */
  cutShort: boolean;
}

/** Without a revision, the node did not take the pod. */
export interface Settled extends NodePick {
  revision?: number;
}

interface Assumption extends Settled {
  expiresAt: number;
}

export class View {
  readonly nodes = new Map<string, Summary>();
  /** By node and uid. In memory alone: they last for seconds, and the node has the last word. */
  private readonly assumed = new Map<string, Map<string, Assumption>>();

  constructor(private readonly world: { now: () => number; random: () => number }) {}

  survey({ shapes, most, tentative, changed }: Survey): Surveyed {
    const all =
      changed.length > 0
        ? new Map([...this.nodes, ...changed.map((node) => [node.name, node] as const)])
        : this.nodes;
    const relevant = runsOfInterest(shapes);
    const extra = groupBy(tentative, ({ node }) => node);
    // Ties fall at random, so that racing callers start on different nodes.
    const emptiestFirst = Array.from(all.values(), (node) => {
      const assumed = changed.includes(node) ? [] : this.assumptionsOn(node);
      const loads = [...assumed, ...(extra.get(node.name) ?? [])];
      return { node, loads, rank: node.footprint.pods + loads.length + this.world.random() };
    }).sort((a, b) => a.rank - b.rank);

    const nodes: Summary[] = [];
    let bytes = 0;
    const reasons = shapes.map((): Record<string, number> => ({}));
    const search = (): void => {
      for (const { node, loads } of emptiestFirst) {
        if (nodes.length >= most || bytes > LIMITS.shardPageBytes) break;
        const loaded = withLoads(node, loads);
        const guess = new Guess({ ...loaded, runs: relevant(loaded) });
        const takesOne = shapes.some((shape, index) => {
          const verdict = guess.try(shape);
          const counts = reasons[index] ?? {};
          for (const reason of Array.isArray(verdict) ? verdict : [])
            counts[reason] = (counts[reason] ?? 0) + 1;
          return !Array.isArray(verdict);
        });
        if (!takesOne) continue;
        nodes.push(guess.node);
        bytes += JSON.stringify(guess.node).length;
      }
    };
    const cutShort = !finishes(search);
    return { total: all.size, nodes, cutShort, reasons: nodes.length > 0 ? [] : reasons };
  }

  /** Remembers each pick that still fits: another caller may have come since the survey. */
  assume(picks: readonly { uid: string; node: string; shape: Shape }[]): boolean[] {
    const relevant = runsOfInterest(picks.map(({ shape }) => shape));
    const guesses = new Map<string, Guess>();
    const assume = ({ uid, node: name, shape }: (typeof picks)[number]): boolean => {
      const node = this.nodes.get(name);
      if (!node) return false;
      // The same pod, placed twice at once, is not in its own way.
      if (this.assumed.get(name)?.has(uid)) return true;
      let guess = guesses.get(name);
      if (!guess) {
        const loaded = withLoads(node, this.assumptionsOn(node));
        guess = new Guess({ ...loaded, runs: relevant(loaded) });
        guesses.set(name, guess);
      }
      const load = guess.try(shape);
      if (Array.isArray(load)) return false;
      guess.add(load);
      this.remember({ ...load, uid, node: name });
      return true;
    };
    // Past the budget a pick goes unchecked, since the node has the last word anyway.
    const fitting = picks.map(() => true);
    finishes(() => {
      for (const [index, pick] of picks.entries()) fitting[index] = assume(pick);
    });
    return fitting;
  }

  settle(picks: readonly Settled[]): void {
    for (const pick of picks) {
      if (pick.revision === undefined) this.assumed.get(pick.node)?.delete(pick.uid);
      else this.remember(pick);
    }
  }

  set(name: string, summary: Summary | undefined): void {
    if (summary) {
      this.nodes.set(name, summary);
      this.assumptionsOn(summary);
    } else {
      this.nodes.delete(name);
      this.assumed.delete(name);
    }
  }

  private remember(pick: Settled): void {
    const picks = this.assumed.get(pick.node) ?? new Map<string, Assumption>();
    const expiresAt = this.world.now() + TIMINGS.assumption;
    this.assumed.set(pick.node, picks.set(pick.uid, { ...pick, expiresAt }));
  }

  /** Also forgets those that the summary has caught up with. */
  private assumptionsOn({ name, revision }: Summary): Assumption[] {
    const picks = this.assumed.get(name);
    if (!picks) return [];
    for (const [uid, pick] of picks) {
      const shown = pick.revision !== undefined && pick.revision <= revision;
      if (shown || pick.expiresAt <= this.world.now()) picks.delete(uid);
    }
    if (picks.size === 0) this.assumed.delete(name);
    return [...picks.values()];
  }
}
