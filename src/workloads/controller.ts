// Carries out the plans of one directory shard.

import pMap from "p-map";
import { withBudget } from "../core/budget";
import { groupBy } from "../core/collections";
import { type Reference, referencesIn } from "../core/config/references";
import { isSilent } from "../core/fleet/outage";
import type { WorkloadRecord } from "../core/fleet/schema";
import { AttemptNumbers } from "../core/ledger/fence";
import type { NodeReply, ReplicaOrder } from "../core/ledger/replicas";
import { keyOf, type PodName } from "../core/pod/record";
import { withNames } from "../core/pod/submission";
import { replicaPrefix } from "../core/pod/template";
import { TIMINGS } from "../core/timings";
import { nameHolder } from "../placement/clash";
import type { Fleet } from "../placement/fleet";
import { ALL_SHARDS, fencesOf, shardOfPod } from "../placement/shards";
import { findOutage, readFleet } from "../placement/survey";
import type { Topic } from "../placement/view";
import { bundlesOf, causeOf, lacksBundle, withValues } from "./config";
import { applyNodeReply } from "./node-reply";
import { type Plan, plan, recheckDelay } from "./plan";
import { backOff, type NodeReplicas, noReplicasOn, type Resolved } from "./record";
import { isUnsure, type PlanInput } from "./replicas";
import { revise } from "./revise";
import type { WorkloadStore } from "./store";
import { straysAmong } from "./strays";

export interface ControllerWorld
  extends Pick<
    Fleet,
    "now" | "newUid" | "random" | "view" | "index" | "getAbsence" | "findHolder"
  > {
  applyReplicaOrder(node: string, order: ReplicaOrder): Promise<NodeReply>;
  resolveConfig(namespace: string, references: Reference[]): Promise<Resolved>;
}

type FleetSnapshot = Pick<PlanInput, "nodes" | "strays" | "outage" | "named"> & {
  partial: boolean;
};

const NODES_PER_ROUND = 500;
const CALLS_AT_ONCE = 16;
const CALLS_PER_ALARM = 3_000;

function inSlices<Item>(items: Item[], call: (item: Item) => Promise<void>): Promise<unknown> {
  return pMap(items, call, { concurrency: CALLS_AT_ONCE });
}

export class Controller {
  private readonly numbers = new AttemptNumbers();
  private calls = 0;
  /** By workload: what has come in during its round. */
  private readonly underWay = new Map<string, Set<Topic | "own">>();

  constructor(
    private readonly store: WorkloadStore,
    private readonly world: ControllerWorld,
  ) {}

  /** The workload, or one of its nodes, has changed. */
  enqueue(name: PodName): void {
    this.underWay.get(keyOf(name))?.add("own");
    this.store.wakeBy(name, this.world.now());
  }

  /** The fleet has changed. */
  wake(topic: Topic): void {
    const now = this.world.now();
    for (const dirty of this.underWay.values()) dirty.add(topic);
    // Once this isolate's view is sure to have them.
    if (topic === "strays") this.store.wakeAllBy(now + TIMINGS.view);
    for (const { stuckSince = now, ...name } of this.store.awaiting(topic))
      this.store.wakeBy(name, now + (topic === "room" ? recheckDelay(stuckSince, now) : 0));
  }

  /** One round after another. While one is slow, a further run takes over the other workloads. */
  async run(): Promise<void> {
    const { store, world, underWay } = this;
    const [start, most] = [world.now(), this.calls + CALLS_PER_ALARM];
    for (let name = store.due(start); name && this.calls < most; name = store.due(start)) {
      const key = keyOf(name);
      if (underWay.get(key)?.add("own")) {
        store.setProgress(name, store.progress(name), Math.max(start, world.now()) + TIMINGS.retry);
        continue;
      }
      const dirty = new Set<Topic | "own">();
      this.calls += ALL_SHARDS.length;
      underWay.set(key, dirty);
      await this.round(name, dirty).finally(() => underWay.delete(key));
    }
  }

  /**
   * One round for one workload: ask the nodes whose replicas have changed, plan, store the orders, send them.
   *
   * The simple design is to count the replicas, and start or stop the difference. It fails because the
   * count is spread over ledgers that may not answer, and an order without an answer may have been
   * carried out, or may be later. Counting it as undone starts too many; counting it as done stops a
   * replica whose replacement never came. So an order is stored before it is sent, and until its node has
   * answered, its starts count as running and its stops as unavailable. The next call to that node
   * raises its fence, which cancels an order that is still on its way. Neither a crash nor a lost
   * message then takes a workload past its surge or below its minimum.
   */
  private async round(name: PodName, dirty: ReadonlySet<Topic | "own">): Promise<void> {
    const { store, world } = this;
    let progress = store.progress(name);
    if (progress.resyncAt <= world.now()) {
      for (const onNode of store.nodeReplicas(name))
        store.putNodeReplicas(name, { ...onNode, stale: (onNode.stale ?? 0) + 1 });
      progress = { ...progress, resyncAt: world.now() + TIMINGS.resync };
    }
    // Put off first, so that whatever fails below is tried again.
    store.setProgress(name, progress, world.now() + TIMINGS.retry);
    const soon = (): void => store.wakeBy(name, world.now() + TIMINGS.turnPause);

    await this.refreshConfig(name);

    // Only a silent node's ledger can tell whether the service has been away since.
    const unread = store
      .nodeReplicas(name)
      .filter((onNode) => onNode.stale || onNode.silent || isUnsure(onNode));
    const rank = ({ failingSince, silent, stale, pending }: NodeReplicas): number =>
      failingSince || (silent && !stale && !pending) ? 1 + world.random() : 0;
    const ranked = unread
      .map((onNode) => ({ onNode, rank: rank(onNode) }))
      .sort((a, b) => a.rank - b.rank);
    await inSlices(ranked.slice(0, NODES_PER_ROUND), ({ onNode }) => this.callNode(name, onNode));
    if (ranked[NODES_PER_ROUND]?.rank === 0) return soon();

    let survey = await this.survey(name, store.get(name)?.kind === "DaemonSet");
    let decided = this.decide(name, survey);
    if (decided?.needsNodes) {
      survey = await this.survey(name, true);
      decided = this.decide(name, survey);
    }
    if (decided?.clash && decided.start.length + decided.stop.length === 0)
      decided = this.decide(name, { ...survey, named: await nameHolder(world, decided.clash) });
    if (!decided) return;

    const orders = this.record(decided);
    if (
      decided.workload.deleted &&
      store
        .nodeReplicas(name)
        .every((onNode) => onNode.replicas.length === 0 && !onNode.stale && !isUnsure(onNode))
    )
      return store.remove(name);
    const now = world.now();
    const isUnsettled = orders.length > 0 || survey.partial || decided.progress.config?.stale;
    const retryAt = isUnsettled ? now + TIMINGS.retry : decided.wakeAt;
    store.setProgress(name, decided.progress, Math.min(decided.wakeAt, retryAt));
    await inSlices(orders, ([onNode, order]) => this.callNode(name, onNode, order));
    const topics = ["own", "strays", ...decided.progress.awaits] as const;
    if (orders.length > 0 || topics.some((each) => dirty.has(each))) soon();
  }

  /** Only when something has changed or is missing, so an undo keeps the values that it went back to. */
  private async refreshConfig(name: PodName): Promise<void> {
    const { store, world } = this;
    const [asked, { config = {} }] = [store.get(name), store.progress(name)];
    if (!asked || asked.deleted) return;
    const [version] = asked.versions;
    if (!config.stale && !config.waits && !lacksBundle(version)) return;
    const resolved = await world
      .resolveConfig(name.namespace, referencesIn(version.pod.manifest))
      .catch(() => undefined);
    const [known, before] = [store.get(name), store.progress(name)];
    if (
      known?.revision !== asked.revision ||
      known.deleted ||
      before.config?.stale !== config.stale
    )
      return;
    const read = resolved
      ? { revisions: resolved.revisions, waits: resolved.config.waits }
      : { stale: 1, waits: "its ConfigMaps and Secrets cannot be read" };
    const next = withValues(
      { ...version, cause: causeOf(before, resolved) },
      resolved,
      known.versions,
    );
    const { workload, progress } = revise(known, { ...before, config: read }, known, next, world);
    if (workload !== known) store.put(workload, bundlesOf(resolved));
    store.setProgress(name, progress, world.now() + TIMINGS.retry);
  }

  private decide(
    name: PodName,
    survey: FleetSnapshot,
  ): (Plan & { workload: WorkloadRecord }) | undefined {
    const { store } = this;
    const workload = store.get(name);
    if (!workload) return undefined;
    const input = {
      workload,
      progress: store.progress(name),
      nodeReplicas: store.nodeReplicas(name),
      ...survey,
      now: this.world.now(),
    };
    return { ...withBudget(() => plan(input)), workload };
  }

  /** With `toPlace` it is fresh, and each shard of the index tells of its next change. */
  private async survey(name: PodName, toPlace: boolean): Promise<FleetSnapshot> {
    const { world } = this;
    const { nodes, failure } = await readFleet(world, toPlace ? shardOfPod(name) : undefined);
    const anySilent =
      (failure || nodes.some(isSilent)) &&
      this.store.nodeReplicas(name).some(({ silent }) => silent);
    // Without the whole fleet, an outage cannot be ruled out.
    const outage = anySilent && (failure ? { since: world.now() } : await findOutage(world, nodes));
    return {
      nodes: toPlace ? world.view.optionsAmong(nodes, world.random) : undefined,
      strays: straysAmong(nodes, name),
      outage: outage || undefined,
      partial: failure !== undefined,
    };
  }

  /** Stores what is about to be asked of each node. */
  private record({
    workload,
    start,
    stop,
  }: Plan & { workload: WorkloadRecord }): [NodeReplicas, Pick<ReplicaOrder, "start" | "stop">][] {
    const { store, world } = this;
    const [starts, stops] = [groupBy(start, ({ node }) => node), groupBy(stop, ({ node }) => node)];
    const since = world.now();
    const attempt = this.numbers.next(since);
    // Among some thousands of replicas, two random names are likely to meet.
    const taken = new Set(start.length > 0 ? store.namesInUse(workload) : []);
    const isTaken = ({ name }: PodName): boolean => {
      const was = taken.has(name);
      taken.add(name);
      return was;
    };
    return [...new Set([...starts.keys(), ...stops.keys()])]
      .slice(0, NODES_PER_ROUND)
      .map((node) => {
        const known = store.replicasOn(workload, node) ?? noReplicasOn(node);
        const order = {
          start: Array.from(
            groupBy(starts.get(node) ?? [], ({ version }) => version),
            ([{ id, pod }, group]) => ({
              pod,
              bundle: pod.config?.id && store.bundle(workload, pod.config.id),
              member: {
                kind: workload.kind,
                name: workload.name,
                version: id,
                shard: shardOfPod(workload),
              },
              names: withNames(
                group.map(({ name }) => ({
                  ...pod,
                  name: name ?? `${replicaPrefix(workload)}${id}-`,
                  generateName: !name,
                })),
                world.newUid,
                isTaken,
              ).map(({ name }) => name),
            }),
          ),
          stop: (stops.get(node) ?? []).map(({ name }) => name),
        };
        const added = order.start.flatMap(({ names, member: { version } }) =>
          names.map((name) => ({ name, version, since })),
        );
        const pending = {
          attempt,
          stop: order.stop,
          start: added.map(({ name }) => name),
        };
        const onNode = { ...known, replicas: [...known.replicas, ...added], pending };
        store.putNodeReplicas(workload, onNode);
        return [onNode, order];
      });
  }

  /** Without `order`, it only asks what the node has, and cancels an order that has not arrived. */
  private async callNode(
    { namespace, name }: PodName,
    asked: NodeReplicas,
    order: Pick<ReplicaOrder, "start" | "stop"> = { start: [], stop: [] },
  ): Promise<void> {
    const { store, world } = this;
    const workload = { namespace, name };
    const { node, pending, replicas } = asked;
    const { orders: shard } = fencesOf(shardOfPod(workload));
    const attempt = pending && { shard, number: pending.attempt };
    this.calls++;
    const answer = await world
      .applyReplicaOrder(node, {
        ...order,
        workload,
        attempt,
        known: replicas.map((each) => each.name),
      })
      .catch(() => undefined);
    const now = world.now();
    const known = store.replicasOn(workload, node) ?? asked;
    if (!answer) {
      if (!known.failingSince) store.putNodeReplicas(workload, { ...known, failingSince: now });
      return;
    }
    this.numbers.stayAbove(answer.fence);
    const { resources = {} } = order.start[0]?.pod.demand ?? {};
    for (const { admitted, uid = "", ports, revision } of answer.results)
      if (admitted) world.view.assume(node, uid, { claims: ports, resources }, revision);

    const allocated = this.syncKeys(workload, node, answer);
    const { onNode, failures } = applyNodeReply(known, answer, now, allocated);
    // A change that was announced meanwhile may be later than this answer.
    const stale = known.stale === asked.stale ? undefined : known.stale;
    const isEmpty =
      onNode.replicas.length + Object.keys(onNode.stopping).length + onNode.backoffs.length === 0;
    if (isEmpty && !stale && !onNode.allocated) store.removeNodeReplicas(workload, node);
    else store.putNodeReplicas(workload, { ...onNode, stale });
    // One bad node must not keep a DaemonSet from the others.
    if (failures.length === 0 || store.get(workload)?.kind === "DaemonSet") return;
    const progress = store.progress(workload);
    const backoffs = failures.reduce(
      (all, [failure, startedAt]) => backOff(all, failure, startedAt, now),
      progress.backoffs,
    );
    store.setProgress(workload, { ...progress, backoffs }, now + TIMINGS.retry);
  }

  /** A key lasts as long as its pod, and comes back with it. Returns the replicas that were allocated. */
  private syncKeys(workload: PodName, node: string, answer: NodeReply): Set<string> {
    const { store } = this;
    const { report, allocations } = answer;
    const stored = store.allocationKeysOn(workload, node);
    const living = new Set([...report.replicas, ...allocations].map(({ name }) => name));
    for (const { key, replica } of stored)
      if (!living.has(replica)) store.removeAllocationKey(workload, key);
    const keys = new Set(stored.map(({ key }) => key));
    for (const { key, name } of allocations)
      if (!keys.has(key) && !store.allocationKey(workload, key))
        store.putAllocationKey(workload, { key, node, replica: name });
    return new Set([
      ...stored.map(({ replica }) => replica),
      ...allocations.map(({ name }) => name),
    ]);
  }
}
