// A stand-in is whichever node a pod selects, so pods that select apart do not meet on it.

import { groupBy } from "../core/collections";
import { type HoldingPod, isPod, type Owner } from "../core/pod/holder";
import { claimsOf } from "../core/pod/record";
import type { Demand } from "../core/pod/schema";
import { PortIndex } from "../core/ports/port-index";
import type { Candidate } from "../core/rules/rule";
import { canMeet, insistsOn } from "./constraints";

/**
 * Its holders, filed by the value that they insist on for one label. A pod is then compared only
 * with those that have its own value or none, however many other nodes are named.
 */
export class StandIn {
  private readonly byValue = new Map<string | undefined, PortIndex<Owner>>();
  private readonly held = new Set<Demand>();
  private readonly met = new Map<Demand, boolean>();
  private judged: Demand | undefined;

  constructor(private readonly key: string | undefined) {}

  termsFor(demand: Demand, others: PortIndex<Owner>): Pick<Candidate, "mayOverlap" | "rivals"> {
    const value = this.valueOf(demand);
    return {
      mayOverlap: (owner) => isPod(owner) && !this.meets(demand, owner.demand),
      rivals:
        value === undefined
          ? undefined
          : [others, ...[undefined, value].flatMap((each) => this.byValue.get(each) ?? [])],
    };
  }

  /** False for a further replica of a pod that no node suits: it is in nobody's way but as the first is. */
  add(pod: HoldingPod): boolean {
    const { demand } = pod;
    if (this.held.has(demand) && pod.picked.length === 0 && !this.meets(demand, demand))
      return false;
    this.held.add(demand);
    const value = this.valueOf(demand);
    if (this.key !== undefined)
      this.byValue.set(
        value,
        (this.byValue.get(value) ?? new PortIndex<Owner>()).with(pod.serial, claimsOf(pod), pod),
      );
    return true;
  }

  private valueOf(demand: Demand): string | undefined {
    return this.key === undefined ? undefined : insistsOn(demand).get(this.key);
  }

  /** Replicas come one after another, and share their demand. */
  private meets(demand: Demand, other: Demand): boolean {
    if (demand !== this.judged) this.met.clear();
    this.judged = demand;
    const meets = this.met.get(other) ?? canMeet(demand, other);
    this.met.set(other, meets);
    return meets;
  }
}

/** The label that tells the most demands apart. */
export function mostTellingLabel(demands: readonly Demand[]): string | undefined {
  const pairs = demands.flatMap((demand) => [...insistsOn(demand)]);
  const counted = Array.from(
    groupBy(pairs, ([key]) => key),
    ([key, all]) => ({ key, values: new Set(all.map(([, value]) => value)).size }),
  );
  return counted.sort((a, b) => b.values - a.values)[0]?.key;
}
