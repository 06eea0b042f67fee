// Hands out the ready replicas of one directory shard's workloads.
//
// The replica's node decides, so two callers never get one pod. What is left for the shard is that one
// key never gets two. It stores the key with a replica before it asks, and tries another only once
// that node has refused for good.

import { invalid, notFound, unavailable, withCause } from "../core/errors";
import type { AllocationOrder, AllocationOutcome } from "../core/ledger/allocation";
import { AttemptNumbers } from "../core/ledger/fence";
import { keyOf, type PodName } from "../core/pod/record";
import type { Allocation } from "../core/values";
import type { Clock } from "../placement/fleet";
import { fencesOf, shardOfPod } from "../placement/shards";
import type { AllocationKey, WorkloadStore } from "./store";

export interface AllocatorWorld extends Clock {
  allocate(node: string, order: AllocationOrder): Promise<AllocationOutcome<Allocation>>;
  makeUp(workload: PodName, node: string): void;
}

type Candidate = Omit<AllocationKey, "key">;

interface Pool {
  readAt: number;
  /** The best one last. */
  free: Candidate[];
  /** The controller lists these until it has heard of them. */
  taken: Set<string>;
}

/** How long the list of ready replicas is used, unless it runs out. */
const POOL_MS = 500;
const MOST_TRIES = 200;
/** A larger pool is made up when its nodes next publish: in few rounds, which leaves the thread to callers. */
const LOW_POOL = 100;

export class Allocator {
  private readonly numbers = new AttemptNumbers();
  private readonly pools = new Map<string, Pool>();
  private readonly underWay = new Map<string, Promise<Allocation>>();

  constructor(
    private readonly store: WorkloadStore,
    private readonly world: AllocatorWorld,
  ) {}

  allocate(workload: PodName, key: string, ttlSeconds?: number): Promise<Allocation> {
    const id = `${keyOf(workload)} ${key}`;
    const answer =
      this.underWay.get(id) ??
      this.find(workload, key, ttlSeconds).finally(() => this.underWay.delete(id));
    this.underWay.set(id, answer);
    return answer;
  }

  private async find(workload: PodName, key: string, ttlSeconds?: number): Promise<Allocation> {
    const { store, world } = this;
    /** The nodes and the replicas that have refused. */
    const refusers = new Set<string>();
    let isHeld = false;
    let candidate: Candidate | undefined = store.allocationKey(workload, key);
    for (let tries = 0; tries < MOST_TRIES; tries++) {
      candidate ??= this.take(workload, refusers);
      if (!candidate && isHeld) break;
      if (!candidate)
        throw withCause(
          "Conflict",
          "NoneReady",
          `workload ${keyOf(workload)} has no ready replica`,
        );
      const { node, replica }: Candidate = candidate;
      const giveBack = (): void => void this.pools.get(keyOf(workload))?.taken.delete(replica);
      store.putAllocationKey(workload, { key, node, replica });
      const { allocations: shard } = fencesOf(shardOfPod(workload));
      const attempt = { shard, number: this.numbers.next(world.now()) };
      const order = { replica: { ...workload, name: replica }, key, ttlSeconds, attempt };
      const outcome = await world.allocate(node, order).catch((error) => {
        giveBack();
        this.passOver(workload, node);
        throw error;
      });
      if ("pod" in outcome) {
        const left = this.pools.get(keyOf(workload))?.free.length ?? 0;
        if (left < LOW_POOL) world.makeUp(workload, node);
        return outcome.pod;
      }
      this.numbers.stayAbove(outcome.fence);
      if (outcome.refused === "overtaken") continue;
      store.removeAllocationKey(workload, key);
      giveBack();
      refusers.add(outcome.refused === "replica" ? `pod ${replica}` : node);
      isHeld ||= outcome.refused === "held";
      candidate = undefined;
    }
    throw unavailable(`the hosts of workload ${keyOf(workload)} have yet to report; try again`);
  }

  private take(workload: PodName, refusers: ReadonlySet<string>): Candidate | undefined {
    const takeFrom = ({ free, taken }: Pool): Candidate | undefined => {
      const index = free.findLastIndex(
        ({ node, replica }) => !refusers.has(node) && !refusers.has(`pod ${replica}`),
      );
      const [candidate] = index < 0 ? [] : free.splice(index, 1);
      if (candidate) taken.add(candidate.replica);
      return candidate;
    };
    const pool = this.pools.get(keyOf(workload));
    const isFresh = pool && Math.abs(this.world.now() - pool.readAt) < POOL_MS;
    return (isFresh && takeFrom(pool)) || takeFrom(this.readPool(workload, pool));
  }

  /** The current version first, and of that the oldest. */
  private readPool(name: PodName, before: Pool | undefined): Pool {
    const { store, pools } = this;
    const workload = store.get(name);
    pools.delete(keyOf(name));
    if (!workload || workload.deleted) throw notFound(`workload ${keyOf(name)} not found`);
    if (workload.kind === "DaemonSet")
      throw invalid("kind", "a DaemonSet's replica belongs to its node, and cannot be allocated");
    const ready = store
      .nodeReplicas(name)
      .filter(({ silent, draining, failingSince }) => !silent && !draining && !failingSince)
      .flatMap(({ node, replicas }) => replicas.map((each) => ({ ...each, node })))
      .filter(({ readySince }) => readySince !== undefined);
    const isCurrent = (version: string): number => Number(version === workload.versions[0].id);
    const pool = {
      readAt: this.world.now(),
      taken: new Set(ready.map((each) => each.name).filter((each) => before?.taken.has(each))),
      free: ready
        .filter((each) => !before?.taken.has(each.name))
        .sort((a, b) => isCurrent(a.version) - isCurrent(b.version) || b.since - a.since)
        .map(({ node, name: replica }) => ({ node, replica })),
    };
    pools.set(keyOf(name), pool);
    return pool;
  }

  /** A ledger that does not answer must not fail the next callers too. The controller asks it again. */
  private passOver(workload: PodName, node: string): void {
    const { store, world } = this;
    const [pool, onNode] = [this.pools.get(keyOf(workload)), store.replicasOn(workload, node)];
    if (pool) pool.free = pool.free.filter((each) => each.node !== node);
    if (onNode) store.putNodeReplicas(workload, { failingSince: world.now(), ...onNode });
    store.wakeBy(workload, world.now());
  }
}
