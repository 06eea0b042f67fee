import { keyFor, spend } from "../core/budget";
import type { Reservation } from "../core/node";
import { fileReservations, tally } from "../core/occupancy";
import type { HoldingPod, Listener, Owner } from "../core/pod/holder";
import { claimsOf } from "../core/pod/record";
import type { Demand } from "../core/pod/schema";
import { mergeClaims } from "../core/ports/claim";
import type { Floors } from "../core/ports/pick";
import { PortIndex, portSet } from "../core/ports/port-index";
import { fits, judge, rankOf, type Verdict } from "../core/rules/judge";
import type { Candidate, Objection } from "../core/rules/rule";
import { abridge } from "../core/text";
import type { Claim } from "../core/values";
import { type Host, HostKinds, newHost } from "./host-kinds";
import { mostTellingLabel, StandIn } from "./stand-in";

/** A demand, or a part of one, with the first node that may still have room for it. */
interface Search {
  demand: Demand;
  from: number;
  refusal?: Objection[];
}

/** Below the serials of pods and of reservations. */
const FIRST_OTHER_SERIAL = -10_000;

interface HostState {
  floors: Floors;
  standIn?: StandIn;
}

/** The nodes of one check. They only ever fill up, which lets searches remember their place. */
export class Scheduler {
  private readonly named = new Map<string | undefined, Host>();
  private readonly states = new Map<Host, HostState>();
  private readonly kinds: HostKinds;
  private readonly searches = new Map<string, Search>();
  private readonly parts = new Map<Demand, Search[]>();
  /** What is held or reserved on any open node. The latest is filed only when it is needed. */
  private anywhere: { ports: PortIndex<null>; since: Claim[] };
  private readonly asked: PortIndex<unknown>;
  private readonly everywhere: PortIndex<Owner>;

  /** `open` are the nodes that a pod may go to if it names none. */
  constructor(
    readonly open: readonly Host[],
    demands: readonly Demand[],
    private readonly effort: number,
    /** What has ports on every node. */
    others: readonly (Reservation | Listener)[],
  ) {
    const taken = others.map((each) => ("socket" in each ? [each.socket] : each.claims));
    this.everywhere = others.reduce(
      (index, owner, at) => index.with(FIRST_OTHER_SERIAL - at, taken[at] ?? [], owner),
      new PortIndex<Owner>(),
    );
    this.asked = portSet(demands.flatMap(({ claims }) => claims));
    const reserved = open.flatMap(({ occupancy }) => occupancy.node.reservations ?? []);
    this.anywhere = {
      ports: new PortIndex(),
      since: [...reserved.flatMap(({ claims }) => claims), ...taken.flat()],
    };
    this.kinds = new HostKinds(open, demands);
    const label = open.some(({ standIn }) => standIn) ? mostTellingLabel(demands) : undefined;
    for (const host of open) {
      this.furnish(host);
      this.named.set(host.occupancy.node.name, host);

      this.states.set(host, {
        floors: new Map(),
        standIn: host.standIn ? new StandIn(label) : undefined,
      });
    }
  }

  host(name: string): Host {
    const host = this.named.get(name) ?? this.furnish(newHost({ name }));
    this.named.set(name, host);
    return host;
  }

  judge(demand: Demand, host: Host): Verdict {
    return judge(this.candidate(demand, host, this.effort), host.occupancy);
  }

  hold(pod: HoldingPod, host: Host): void {
    const state = this.states.get(host);
    if (state?.standIn?.add(pod) === false) return;
    host.occupancy = tally(host.occupancy, pod, 1);
    if (!state || this.open.length === 1) return;
    this.kinds.noteHold(host, pod);
    this.anywhere.since.push(...claimsOf(pod));
  }

  /** A node that has no room for a part of the demand has none for all of it. */
  firstFit(demand: Demand): Host | undefined {
    let parts = this.parts.get(demand);
    if (!parts) {
      const bare = { ...demand, claims: [], picks: [], requests: undefined, implied: undefined };
      const single = demand.claims.map((claim) => ({
        ...bare,
        claims: [{ ...claim, name: undefined }],
      }));
      parts = [bare, ...single, demand].map((part) => this.searchFor(part));
      this.parts.set(demand, parts);
    }
    const [bare, ...rest] = parts;
    const whole = rest.pop();
    if (!bare || !whole) return undefined;
    const floor = this.search(bare, 0);
    return this.open[
      this.search(whole, Math.max(floor, ...rest.map((part) => this.search(part, floor))))
    ];
  }

  /** Why no node takes it: the objections of the node that comes closest, then the others'. */
  whyNowhere(demand: Demand): Objection[] {
    const { ports, since } = this.anywhere;
    this.anywhere = { ports: ports.with(0, mergeClaims(since), null), since: [] };
    // A port that is free everywhere is no part of the reason.
    const claims = demand.claims.filter(
      (claim) => demand.picks.length > 0 || this.anywhere.ports.conflicting(claim, 1).length > 0,
    );
    const implied = demand.implied?.filter((port) =>
      claims.some(({ hostPort }) => hostPort === port),
    );
    const search = this.searchFor({ ...demand, claims, implied });
    search.refusal ??= this.explain(search.demand);
    return search.refusal;
  }

  private furnish(host: Host): Host {
    const { node } = host.occupancy;
    spend(20 * (node.reservations?.length ?? 0));
    host.occupancy = { ...host.occupancy, held: fileReservations(this.everywhere, node, "with") };
    return host;
  }

  private explain(demand: Demand): Objection[] {
    const verdicts = Array.from(this.kinds.examples(), ([host, nodes]) => ({
      nodes,
      objections: this.judge(demand, host).objections,
    })).sort((a, b) => distance(a.objections) - distance(b.objections));
    const counts = new Map<string, number>();
    const examples = new Map<string, Objection>();
    for (const { nodes, objections } of verdicts) {
      for (const objection of objections) {
        counts.set(objection.reason, (counts.get(objection.reason) ?? 0) + nodes);
        if (!examples.has(objection.reason)) examples.set(objection.reason, objection);
      }
    }
    const tallies = abridge(
      [...counts].map(([reason, count]) => `${count} ${reason}`),
      10,
    );
    const summary = `none of ${this.open.length} nodes fits (${tallies})`;
    return [...examples.values()]
      .sort((a, b) => rankOf(a.reason) - rankOf(b.reason))
      .map((each, index) =>
        index > 0 ? each : { ...each, message: `${summary}: ${each.message}` },
      );
  }

  private search(search: Search, from: number): number {
    const { demand } = search;
    const effort = demand.picks.length > 1 ? this.effort : 1;
    const unfit = new Set<unknown>();
    search.from = Math.max(from, search.from);
    for (let host = this.open[search.from]; host; host = this.open[++search.from]) {
      const kind = this.kinds.of(host);
      spend(1);
      if (unfit.has(kind)) continue;
      if (fits(this.candidate(demand, host, effort), host.occupancy)) break;
      if (unfit.add(kind).size === this.kinds.count) search.from = this.open.length - 1;
    }
    return search.from;
  }

  private searchFor(demand: Demand): Search {
    const key = keyFor(demand);
    const search = this.searches.get(key) ?? { demand, from: 0 };
    this.searches.set(key, search);
    return search;
  }

  private candidate(demand: Demand, host: Host, effort: number): Candidate {
    const { floors, standIn } = this.states.get(host) ?? {};
    return {
      demand,
      effort,
      scheduled: true,
      asked: this.asked,
      floors,
      ...standIn?.termsFor(demand, this.everywhere),
    };
  }
}

/** A node that the pod may not use at all is further off than one that is merely full. */
function distance(objections: readonly Objection[]): number {
  return objections.filter(({ reason }) => rankOf(reason) < rankOf("HostPortConflict")).length;
}
