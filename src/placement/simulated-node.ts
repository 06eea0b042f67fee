// Judging pods on summaries, with the same rules that the node will apply.

import { Map as PersistentMap } from "immutable";
import { spend } from "../core/budget";
import type { Summary } from "../core/fleet/summary";
import { unfitFor, type Work } from "../core/ledger/hosting";
import { poolRange } from "../core/node";
import { addAmounts, emptyNode, type Footprint, type Occupancy } from "../core/occupancy";
import type { Owner } from "../core/pod/holder";
import type { Demand, PortPick } from "../core/pod/schema";
import { ANY_ADDRESS, widthOf } from "../core/ports/claim";
import { claimsOfPick, type Floors } from "../core/ports/pick";
import { portSet } from "../core/ports/port-index";
import type { Amounts } from "../core/quantity";
import { judge } from "../core/rules/judge";
import { assignPicks } from "../core/rules/picks";
import type { Claim } from "../core/values";

/** Pods that are alike to placement. */
export interface Shape {
  demand: Demand;
  footprint: Footprint;
  work?: Work;
  /** The nodes that have refused them, whatever the view says, and why. */
  refusedBy: Record<string, string[]>;
}

/** What a pod takes of a node. */
export interface Load {
  claims: Claim[];
  resources: Amounts;
}

const SOMEONE: Owner = { name: "", claims: [] };
const PACKING_EFFORT = 64;
/** For wording it, which is most of what a try costs. */
const OBJECTION_STEPS = 100;

/** Returns a function that keeps only those of a node's runs which `shapes` could run into. */
export function runsOfInterest(shapes: readonly Shape[]): (node: Summary) => Claim[] {
  const fixed = portSet(shapes.flatMap(({ demand }) => demand.claims));
  const picks = new Map(
    shapes
      .flatMap(({ demand }) => demand.picks)
      .map((pick) => [JSON.stringify([pick.pool, pick.protocols]), pick]),
  );
  return ({ settings, runs }) => {
    spend(runs.length + 40 * picks.size);
    let wanted = fixed;
    for (const [at, pick] of [...picks.values()].entries()) {
      const range = poolRange(settings, pick.pool);
      const pool =
        range && claimsOfPick({ ...pick, hostIP: ANY_ADDRESS, count: widthOf(range) }, range.first);
      wanted = wanted.with(-1 - at, pool ?? [], null);
    }
    return runs.filter((run) => wanted.conflicting(run, 1).length > 0);
  };
}

export function withLoads(node: Summary, loads: readonly Load[]): Summary {
  if (loads.length === 0) return node;
  const used = loads.reduce((sum, { resources }) => addAmounts(sum, resources, 1), usedOf(node));
  return {
    ...node,
    used: used.map(String).toObject(),
    footprint: { ...node.footprint, pods: node.footprint.pods + loads.length },
    runs: [...node.runs, ...loads.flatMap(({ claims }) => claims)],
  };
}

/** A node as a summary shows it, which pods can be tried on and added to. */
export class SimulatedNode {
  private occupancy: Occupancy;
  private serial = 0;
  private readonly floors: Floors = new Map();

  constructor(readonly node: Summary) {
    // Here, labels that were never stated satisfy no selector.
    const empty = emptyNode({ ...node.settings, labels: node.settings.labels ?? {} });
    spend(100 + 20 * node.runs.length + 5 * Object.keys(node.used).length);
    const held = empty.held.with(this.serial++, node.runs, SOMEONE);
    this.occupancy = { ...empty, held, used: usedOf(node), footprint: node.footprint };
  }

  /** What the pod would take, or the reasons why it does not fit. */
  try({ demand, footprint, work, refusedBy }: Shape): Load | string[] {
    const { name, skipped } = this.node;
    if (skipped) return [skipped];
    if (Object.hasOwn(refusedBy, name)) return refusedBy[name] ?? [];
    const effort = demand.picks.length > 1 ? PACKING_EFFORT : 1;
    const { objections, picked } = judge(
      { demand, footprint, effort, scheduled: true, floors: this.floors },
      this.occupancy,
    );
    spend(OBJECTION_STEPS * objections.length);
    if (objections.length > 0) return [...new Set(objections.map(({ reason }) => reason))];
    const unfit = unfitFor(work, this.node);
    if (unfit) return [unfit.reason];
    return { claims: [...demand.claims, ...picked], resources: demand.resources };
  }

  add({ claims, resources }: Load): void {
    const { held, used, footprint } = this.occupancy;
    this.occupancy = {
      ...this.occupancy,
      held: held.with(this.serial++, claims, SOMEONE),
      used: addAmounts(used, resources, 1),
      footprint: { ...footprint, pods: footprint.pods + 1 },
    };
  }
}

function usedOf({ used }: Summary): Occupancy["used"] {
  return PersistentMap(
    Object.entries(used).map(([name, amount]) => [name, BigInt(amount)] as const),
  );
}

/** Why a node has no room for these picks, if it has none. */
export function lackOfRoom(
  { settings, runs }: Pick<Summary, "settings" | "runs">,
  picks: PortPick[],
): string | undefined {
  if (picks.length === 0) return undefined;
  spend(20 * runs.length);
  const empty = emptyNode(settings);
  const pod = { demand: { claims: [], picks, resources: {} }, effort: PACKING_EFFORT };
  const picked = assignPicks(pod, { ...empty, held: empty.held.with(0, runs, SOMEONE) });
  return Array.isArray(picked) ? undefined : picked.message;
}
