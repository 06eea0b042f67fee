// The fleet view as one isolate has it: the nodes' summaries, and the picks that they do not show yet.
// It may be behind, and it knows nothing of other isolates' picks. The node has the last word.

import { zip } from "../core/collections";
import type { Summary } from "../core/fleet/summary";
import { TIMINGS } from "../core/timings";
import { Assumptions } from "./assumptions";
import type { Option } from "./choose";
import { ALL_SHARDS, shardOf } from "./shards";
import type { Load } from "./simulated-node";

/** What a shard of the index has that differs from `known`. */
export interface Changes {
  changed: Summary[];
  gone: string[];
  /** They did not all fit. */
  more: boolean;
}

/** A change to a Node or its health, in what it has room for, or in the pods that its ledger lacks. */
export type Topic = "nodes" | "room" | "strays";

export interface IndexCalls {
  /** `known` has the `tagOf` each node that the caller has. The directory shard `subscriber` is told of the next change. */
  changes(known: Record<string, string>, subscriber?: number): Promise<Changes>;
}

interface Shard {
  nodes: Map<string, Summary>;
  readAt: number;
  firstReadAt: number;
  behind: Summary[];
}

/** Nodes and their runs of ports: about 30 MB. */
const MOST_KEPT = 300_000;
const NODE_WEIGHT = 10;

/** A backup comes in parts under one revision, and a report may take none, so that alone is not enough. */
export function tagOf({ revision, footprint, kubelet, absence }: Summary): string {
  return `${revision} ${footprint.pods} ${kubelet?.[0] ?? ""}${absence?.until ?? ""}`;
}

export class FleetView {
  private readonly shards = new Map<number, Shard>();
  /** By node. */
  private readonly assumed = new Map<string, Assumptions>();
  private readonly reached = new Map<string, { answered: boolean; at: number }>();
  private readonly released = new Map<string, () => Summary | undefined>();
  private crowded = false;

  constructor(private readonly now: () => number) {}

  /** The shards from a random one on. In a fleet too large to keep, those that are here come first. */
  order(random: number): number[] {
    const start = Math.floor(random * ALL_SHARDS.length);
    const all = [...ALL_SHARDS.slice(start), ...ALL_SHARDS.slice(0, start)];
    return this.crowded
      ? all.sort((a, b) => Number(this.shards.has(b)) - Number(this.shards.has(a)))
      : all;
  }

  /** With `fresh`, it asks the index however lately it has. */
  async read(
    shard: number,
    index: IndexCalls,
    fresh: boolean,
    subscriber?: number,
  ): Promise<Summary[]> {
    const kept = this.shards.get(shard);
    const now = this.now();
    if (kept && !fresh && this.isWithin(kept.readAt, TIMINGS.view)) return [...kept.nodes.values()];
    const own = kept ?? {
      nodes: new Map<string, Summary>(),
      readAt: now,
      firstReadAt: now,
      behind: [],
    };
    // Requests that come meanwhile make do with what is here, since one must not wait on another's call.
    own.readAt = now;
    for (let more = true; more; ) {
      const before = new Map(own.nodes);
      const answer = await index.changes(
        Object.fromEntries(Array.from(before, ([name, node]) => [name, tagOf(node)])),
        subscriber,
      );
      // What has arrived by another way meanwhile is no older.
      const isUntouched = (name: string): boolean => own.nodes.get(name) === before.get(name);
      for (const node of answer.changed) if (isUntouched(node.name)) own.nodes.set(node.name, node);
      for (const name of answer.gone) if (isUntouched(name)) own.nodes.delete(name);
      more = answer.more;
    }
    own.behind = [...own.nodes.values()].filter(({ behind }) => behind);
    this.shards.set(shard, own);
    this.trim();
    return [...own.nodes.values()];
  }

  /** From an index shard that shares the isolate, as all do under a single `serve`. */
  notePublished(name: string, summary: Summary | undefined): void {
    const shard = this.shards.get(shardOf(name));
    const nodes = shard?.nodes;
    if (shard) shard.behind = shard.behind.filter((node) => node.name !== name);
    if (summary?.behind) shard?.behind.push(summary);
    if (summary) this.noteReached(name, true);
    if (summary) nodes?.set(name, summary);
    else for (const each of [nodes, this.assumed, this.reached]) each?.delete(name);
  }

  /** From a ledger that shares the isolate and has let a pod go. Undefined once the index knows. */
  noteReleased(name: string, summarize: (() => Summary | undefined) | undefined): void {
    if (summarize) this.released.set(name, summarize);
    else this.released.delete(name);
  }

  /** With the room that the index has yet to hear of. It may cost a summary, so it is for refusals. */
  latest(node: Summary): Summary {
    const { name } = node;
    const released = this.released.get(name)?.();
    if (released) this.released.set(name, () => released);
    const known = released ?? this.shards.get(shardOf(name))?.nodes.get(name);
    return known && known.revision > node.revision ? known : node;
  }

  /** Of all the shards that it has, since placement may look at only a few. */
  nodesBehind(): Summary[] {
    return [...this.shards.values()].flatMap(({ behind }) => behind);
  }

  /** The emptiest rank lowest. Ties fall at random, so that other isolates start on other nodes. */
  optionsAmong(nodes: readonly Summary[], random: () => number): Option[] {
    const now = this.now();
    return nodes.map((node) => {
      const loads = this.assumed.get(node.name)?.beyond(node.revision, now) ?? [];
      if (loads.length === 0) this.assumed.delete(node.name);
      return { node, loads, rank: node.footprint.pods + loads.length + random() };
    });
  }

  assume(node: string, key: string, load: Load, revision = Number.POSITIVE_INFINITY): void {
    const assumptions = this.assumed.get(node) ?? new Assumptions();
    assumptions.set(key, { load, revision, expiresAt: this.now() + TIMINGS.assumption });
    this.assumed.set(node, assumptions);
  }

  forget(node: string, key: string): void {
    this.assumed.get(node)?.delete(key);
  }

  /** Undefined for a call that may have failed elsewhere. */
  noteReached(node: string, answered: boolean | undefined): void {
    if (answered === undefined) this.reached.delete(node);
    else this.reached.set(node, { answered, at: this.now() });
  }

  /** Whether the node has lately been heard, or has failed. Undefined if neither. */
  answers(node: string): boolean | undefined {
    const { answered, at = 0 } = this.reached.get(node) ?? {};
    return this.isWithin(at, answered ? TIMINGS.trusted : TIMINGS.reached) ? answered : undefined;
  }

  /** A clock may go back. */
  private isWithin(since: number, ms: number): boolean {
    return Math.abs(this.now() - since) < ms;
  }

  private trim(): void {
    const weights = Array.from(this.shards.values(), ({ nodes }) =>
      [...nodes.values()].reduce((sum, { runs }) => sum + NODE_WEIGHT + runs.length, 0),
    );
    let total = weights.reduce((a, b) => a + b, 0);
    this.crowded = (total / weights.length) * ALL_SHARDS.length > MOST_KEPT;
    for (const [[shard, { firstReadAt }], weight] of zip([...this.shards], weights)) {
      // In turn, so that all shards get their share of the pods.
      if (total <= MOST_KEPT && !(this.crowded && !this.isWithin(firstReadAt, TIMINGS.assumption)))
        continue;
      this.shards.delete(shard);
      total -= weight;
    }
  }
}
