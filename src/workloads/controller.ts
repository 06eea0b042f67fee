// Carries out the plans of one directory shard, one round at a time. An order is stored before it is
// sent, and counts as both done and undone until its node has answered: so a crash or a lost message
// never makes more replicas, or fewer, than the plan allows.

import { withBudget } from "../core/budget";
import { groupBy } from "../core/collections";
import type { Order, Steered } from "../core/ledger/replicas";
import type { PodName } from "../core/pod/record";
import { keyOf } from "../core/pod/record";
import { withNames } from "../core/pod/submission";
import { replicaPrefix } from "../core/pod/workload";
import { TIMINGS } from "../core/timings";
import type { Fleet } from "../placement/fleet";
import { ALL_SHARDS, shardOfPod } from "../placement/shards";
import { findOutage, readFleet } from "../placement/survey";
import type { Topic } from "../placement/view";
import type { Situation } from "./census";
import { isUnsure } from "./census";
import { hear } from "./hear";
import type { Plan } from "./plan";
import { patiently, plan } from "./plan";
import type { KeptWorkload, Site } from "./record";
import { emptySite, setBack } from "./record";
import type { WorkloadStore } from "./store";
import { straysAmong } from "./strays";

export interface ControllerWorld
  extends Pick<Fleet, "now" | "newUid" | "random" | "view" | "index" | "getAbsence"> {
  steer(node: string, order: Order): Promise<Steered>;
}

type Survey = Pick<Situation, "nodes" | "strays" | "outage"> & { partial: boolean };

const NODES_PER_ROUND = 500;
const CALLS_PER_ALARM = 3_000;

/** A shard's orders are numbered apart from its bindings, under a fence of their own. */
export function fenceOf(shard: number): number {
  return ALL_SHARDS.length + shard;
}

export class Controller {
  private lastNumber = 0;
  private calls = 0;
  /** What has come in during the round that is under way. */
  private readonly news = new Set<string>();

  constructor(
    private readonly store: WorkloadStore,
    private readonly world: ControllerWorld,
  ) {}

  /** The workload, or one of its nodes, has changed. */
  stir(name: PodName): void {
    this.news.add(keyOf(name));
    this.store.wakeBy(name, this.world.now());
  }

  /** The fleet has changed. */
  wake(topic: Topic): void {
    const now = this.world.now();
    this.news.add(topic);
    // Once this isolate's view is sure to have them.
    if (topic === "strays") this.store.wakeAllBy(now + TIMINGS.view);
    for (const { stuckSince = now, ...name } of this.store.awaiting(topic))
      this.store.wakeBy(name, now + (topic === "room" ? patiently(stuckSince, now) : 0));
  }

  /** For the alarm, which never runs twice at once. */
  async run(): Promise<void> {
    const start = this.world.now();
    this.calls = 0;
    for (
      let name = this.store.due(start);
      name && this.calls < CALLS_PER_ALARM;
      name = this.store.due(start)
    ) {
      this.calls += ALL_SHARDS.length;
      await this.round(name);
    }
  }

  private async round(name: PodName): Promise<void> {
    const { store, world, news } = this;
    news.clear();
    let progress = store.progress(name);
    if (progress.resyncAt <= world.now()) {
      for (const site of store.sites(name))
        store.putSite(name, { ...site, stale: (site.stale ?? 0) + 1 });
      progress = { ...progress, resyncAt: world.now() + TIMINGS.resync };
    }
    // Put off first, so that whatever fails below is tried again.
    store.setProgress(name, progress, world.now() + TIMINGS.retry);
    const soon = (): void => store.wakeBy(name, world.now() + TIMINGS.turnPause);

    // Only a silent node's ledger can tell whether the service has been away since.
    const unread = store.sites(name).filter((site) => site.stale || site.silent || isUnsure(site));
    const rank = ({ failingSince, silent, stale, pending }: Site): number =>
      failingSince || (silent && !stale && !pending) ? 1 + world.random() : 0;
    const ranked = unread
      .map((site) => ({ site, rank: rank(site) }))
      .sort((a, b) => a.rank - b.rank);
    await Promise.all(ranked.slice(0, NODES_PER_ROUND).map(({ site }) => this.ask(name, site)));
    if (ranked[NODES_PER_ROUND]?.rank === 0) return soon();

    let survey = await this.survey(name, false);
    let decided = this.decide(name, survey);
    if (decided?.needsNodes) {
      survey = await this.survey(name, true);
      decided = this.decide(name, survey);
    }
    if (!decided) return;

    const orders = this.record(decided);
    const sites = store.sites(name);
    if (
      decided.workload.deleted &&
      sites.every((site) => site.replicas.length === 0 && !site.stale && !isUnsure(site))
    )
      return store.remove(name);
    const now = world.now();
    const retryAt = orders.length > 0 || survey.partial ? now + TIMINGS.retry : decided.wakeAt;
    store.setProgress(name, decided.progress, Math.min(decided.wakeAt, retryAt));
    await Promise.all(orders.map(([site, order]) => this.ask(name, site, order)));
    if (
      orders.length > 0 ||
      [keyOf(name), "strays", ...decided.progress.awaits].some((each) => news.has(each))
    )
      soon();
  }

  private decide(name: PodName, survey: Survey): (Plan & { workload: KeptWorkload }) | undefined {
    const { store } = this;
    const workload = store.get(name);
    if (!workload) return undefined;
    const situation = {
      workload,
      progress: store.progress(name),
      sites: store.sites(name),
      ...survey,
      now: this.world.now(),
    };
    return { ...withBudget(() => plan(situation)), workload };
  }

  /** With `toPlace` it is fresh, and each shard of the index tells of its next change. */
  private async survey(name: PodName, toPlace: boolean): Promise<Survey> {
    const { world } = this;
    const { nodes, failure } = await readFleet(world, toPlace ? shardOfPod(name) : undefined);
    const anySilent = this.store.sites(name).some(({ silent }) => silent);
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
  }: Plan & { workload: KeptWorkload }): [Site, Pick<Order, "start" | "stop">][] {
    const { store, world } = this;
    const [starts, stops] = [groupBy(start, ({ node }) => node), groupBy(stop, ({ node }) => node)];
    const since = world.now();
    this.lastNumber = Math.max(this.lastNumber + 1, since * 1000);
    return [...new Set([...starts.keys(), ...stops.keys()])]
      .slice(0, NODES_PER_ROUND)
      .map((node) => {
        const known = store.site(workload, node) ?? emptySite(node);
        const order = {
          start: Array.from(
            groupBy(starts.get(node) ?? [], ({ version }) => version),
            ([{ id, pod }, group]) => ({
              pod,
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
              ).map(({ name }) => name),
            }),
          ),
          stop: (stops.get(node) ?? []).map(({ name }) => name),
        };
        const added = order.start.flatMap(({ names, member: { version } }) =>
          names.map((name) => ({ name, version, since })),
        );
        const pending = {
          attempt: this.lastNumber,
          stop: order.stop,
          start: added.map(({ name }) => name),
        };
        const site = { ...known, replicas: [...known.replicas, ...added], pending };
        store.putSite(workload, site);
        return [site, order];
      });
  }

  /** Without `order`, it only asks what the node has, and cancels an order that has not arrived. */
  private async ask(
    { namespace, name }: PodName,
    asked: Site,
    order: Pick<Order, "start" | "stop"> = { start: [], stop: [] },
  ): Promise<void> {
    const { store, world } = this;
    const workload = { namespace, name };
    const { node, pending, replicas } = asked;
    const attempt = pending && { shard: fenceOf(shardOfPod(workload)), number: pending.attempt };
    this.calls++;
    const answer = await world
      .steer(node, { ...order, workload, attempt, known: replicas.map((each) => each.name) })
      .catch(() => undefined);
    const now = world.now();
    const known = store.site(workload, node) ?? asked;
    if (!answer) {
      if (!known.failingSince) store.putSite(workload, { ...known, failingSince: now });
      return;
    }
    this.lastNumber = Math.max(this.lastNumber, answer.fence);
    const { resources = {} } = order.start[0]?.pod.demand ?? {};
    for (const { admitted, uid = "", ports, revision } of answer.results)
      if (admitted) world.view.assume(node, uid, { claims: ports, resources }, revision);

    const { site, failures } = hear(known, answer, now);
    // News that has come meanwhile may be later than this answer.
    const stale = known.stale === asked.stale ? undefined : known.stale;
    const isEmpty =
      site.replicas.length + Object.keys(site.stopping).length + site.setbacks.length === 0;
    if (isEmpty && !stale) store.removeSite(workload, node);
    else store.putSite(workload, { ...site, stale });
    // One bad node must not keep a DaemonSet from the others.
    if (failures.length === 0 || store.get(workload)?.kind === "DaemonSet") return;
    const progress = store.progress(workload);
    const setbacks = failures.reduce(
      (all, [failure, startedAt]) => setBack(all, failure, startedAt, now),
      progress.setbacks,
    );
    store.setProgress(workload, { ...progress, setbacks }, now + TIMINGS.retry);
  }
}
