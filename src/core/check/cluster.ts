import type { NodeSettings } from "../node";
import { emptyNode, type Occupancy, tally } from "../occupancy";
import type { Demand } from "../pod/demand";
import { isPod, type Tenant } from "../pod/holder";
import type { PortIndex } from "../ports/port-index";
import { fits, judge, rankOf, type Verdict } from "../rules/judge";
import type { Candidate, Objection } from "../rules/rule";
import { abridge } from "../text";
import { canMeet } from "./constraints";

export interface Host {
  occupancy: Occupancy;
  /** It stands for whichever node a pod selects, so pods that select apart do not meet on it. */
  standIn?: boolean;
}

export function newHost(node: NodeSettings, standIn = false): Host {
  return { occupancy: emptyNode(node), standIn };
}

/** The nodes of one check. They only ever fill up, which lets searches remember their place. */
export class Cluster {
  private readonly named = new Map<string | undefined, Host>();
  private readonly searchedUpTo = new Map<string, number>();
  private readonly refusals = new Map<string, Objection[]>();

  /** `open` are the nodes that a pod may go to if it names none. */
  constructor(
    readonly open: readonly Host[],
    private readonly asked: PortIndex<unknown>,
    private readonly effort: number,
  ) {
    for (const host of open) this.named.set(host.occupancy.node.name, host);
  }

  host(name: string): Host {
    const host = this.named.get(name) ?? newHost({ name });
    this.named.set(name, host);
    return host;
  }

  judge(demand: Demand, host: Host): Verdict {
    return judge(this.candidate(demand, host, this.effort), host.occupancy);
  }

  hold(pod: Tenant, host: Host): void {
    host.occupancy = tally(host.occupancy, pod, 1);
  }

  /** A node that has no room for a part of the demand has none for all of it. */
  firstFit(demand: Demand): Host | undefined {
    const bare = { ...demand, claims: [], picks: [], requests: undefined };
    const floor = this.search(bare, 0);
    const parts = demand.claims.map((claim) => ({
      ...bare,
      claims: [{ ...claim, name: undefined }],
    }));
    const from = Math.max(floor, ...parts.map((part) => this.search(part, floor)));
    return this.open[this.search(demand, from)];
  }

  /** Why no node takes it: the objections of the node that comes closest, then the others'. */
  whyNowhere(demand: Demand): Objection[] {
    const key = JSON.stringify(demand);
    const known = this.refusals.get(key);
    if (known) return known;
    const counts = new Map<string, number>();
    const examples = new Map<string, Objection>();
    const byNode = this.open.map((host) => this.judge(demand, host).objections);
    for (const objection of byNode.toSorted((a, b) => distance(a) - distance(b)).flat()) {
      counts.set(objection.reason, (counts.get(objection.reason) ?? 0) + 1);
      if (!examples.has(objection.reason)) examples.set(objection.reason, objection);
    }
    const tallies = abridge(
      [...counts].map(([reason, count]) => `${count} ${reason}`),
      10,
    );
    const objections = [...examples.values()].sort((a, b) => rankOf(a.reason) - rankOf(b.reason));
    const summary = `none of ${this.open.length} nodes fits (${tallies})`;
    const refusal = objections.map((each, index) =>
      index > 0 ? each : { ...each, message: `${summary}: ${each.message}` },
    );
    this.refusals.set(key, refusal);
    return refusal;
  }

  private search(demand: Demand, from: number): number {
    const key = JSON.stringify(demand);
    let index = Math.max(from, this.searchedUpTo.get(key) ?? 0);
    const effort = demand.picks.length > 1 ? this.effort : 1;
    for (let host = this.open[index]; host; host = this.open[++index])
      if (fits(this.candidate(demand, host, effort), host.occupancy)) break;
    this.searchedUpTo.set(key, index);
    return index;
  }

  private candidate(demand: Demand, { standIn }: Host, effort: number): Candidate {
    return {
      demand,
      effort,
      scheduled: true,
      asked: this.asked,
      mayOverlap: standIn ? (owner) => isPod(owner) && !canMeet(demand, owner.demand) : undefined,
    };
  }
}

/** A node that the pod may not use at all is further off than one that is merely full. */
function distance(objections: readonly Objection[]): number {
  return objections.filter(({ reason }) => rankOf(reason) < rankOf("HostPortConflict")).length;
}
