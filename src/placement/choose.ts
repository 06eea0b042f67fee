import { finishes, spend } from "../core/budget";
import type { Summary } from "../core/fleet/summary";
import { NO_KUBELET, NODE_BEHIND } from "../core/ledger/hosting";
import type { Rejection } from "../core/pod/schema";
import { NO_AGENT } from "../core/rules/agent";
import { rankOf } from "../core/rules/judge";
import { abridge, plural } from "../core/text";
import { type Load, runsOfInterest, type Shape, SimulatedNode, withLoads } from "./simulated-node";

export interface Choice {
  node: Summary;
  load: Load;
}

/** A node to choose from. The one with the lowest rank that takes a pod gets it. */
export interface Option {
  node: Summary;
  /** What it has beyond its summary. */
  loads: readonly Load[];
  rank: number;
}

/** How many nodes have each reason against a pod. */
export type NodesByReason = Record<string, number>;

export interface NoChoice {
  reasons: NodesByReason;
  /** The nodes on which a port is taken. First come those that have nothing else against the pod. */
  clashing: string[];
}

/** One outcome for each shape, in order. If the budget runs out, the last ones have none. */
export function choose(
  shapes: readonly Shape[],
  options: readonly Option[],
  rankPerPod = 1,
): (Choice | NoChoice)[] {
  const outcomes: ReturnType<typeof choose> = [];
  finishes(() => {
    const slots = options
      .map(({ node, loads, rank }): Option & { guess?: SimulatedNode } => ({ node, loads, rank }))
      .sort((a, b) => a.rank - b.rank);
    const relevant = runsOfInterest([...new Set(shapes)]);
    // A node only fills up, so one that did not take a shape never will.
    const tried = new Map<Shape, { unfit: Set<Option> } & NoChoice>();
    for (const shape of shapes) {
      const { unfit, reasons, clashing } = tried.get(shape) ?? {
        unfit: new Set(),
        reasons: {},
        clashing: [],
      };
      tried.set(shape, { unfit, reasons, clashing });
      let outcome: (typeof outcomes)[number] = { reasons, clashing };
      for (const [index, slot] of unfit.size < slots.length ? slots.entries() : []) {
        spend(1);
        if (unfit.has(slot)) continue;
        if (!slot.guess) {
          const loaded = withLoads(slot.node, slot.loads);
          slot.guess = new SimulatedNode({ ...loaded, runs: relevant(loaded) });
        }
        const load = slot.guess.try(shape);
        if (Array.isArray(load)) {
          unfit.add(slot);
          if (load.includes("HostPortConflict") && !load.some(isAboutChoice))
            clashing[load.length === 1 ? "unshift" : "push"](slot.node.name);
          for (const reason of load) reasons[reason] = (reasons[reason] ?? 0) + 1;
          continue;
        }
        slot.guess.add(load);
        slot.rank += rankPerPod;
        slots.splice(index, 1);
        slots.splice(slots.findLastIndex(({ rank }) => rank <= slot.rank) + 1, 0, slot);
        outcome = { node: slot.node, load };
        break;
      }
      outcomes.push(outcome);
    }
  });
  return outcomes;
}

/** The pod was never meant for such a node. */
export function isAboutChoice(reason: string): boolean {
  return rankOf(reason) <= rankOf("NodeName");
}

/** The first has the message. */
export function whyNoNode(
  nodesByReason: NodesByReason,
  nodes: number,
): [Rejection, ...Rejection[]] {
  const reasons = Object.keys(nodesByReason).sort((a, b) => rankOf(a) - rankOf(b));
  const counted = abridge(
    reasons.map((reason) => `${nodesByReason[reason]} ${reason}`),
    20,
  );
  const advice = [NO_KUBELET, NODE_BEHIND, NO_AGENT]
    .filter(({ reason }) => nodesByReason[reason])
    .map(({ message }) => ` (${message})`);
  const message =
    nodes === 0
      ? "there is no node yet"
      : `0 of ${plural(nodes, "node")} can take it: ${counted}${advice.join("")}`;
  return [
    { reason: reasons[0] ?? "NoNodes", message },
    ...reasons.map((reason) => ({ reason, message: "" })),
  ];
}
