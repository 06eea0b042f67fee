// Keeps the service's picture of a cluster right: its pods, node by node, and which nodes it has.

import pMap from "p-map";
import type { Client } from "../client/client";
import { NoAnswerError } from "../client/errors";
import { sleep } from "../client/time";
import { KUBERNETES } from "../core/pod/origin";
import { EXIT, reasonOf } from "../host/errors";
import { log } from "../host/log";
import { ClashEvents } from "./clash-events";
import { Informer, isAhead } from "./informer";
import { type KubeApi, NODES, PODS } from "./kube-api";
import { type KubeNode, NodeCache } from "./node-cache";
import { PodCache, UNBOUND } from "./pod-cache";
import type { KubePod } from "./pods";
import type { PortRules } from "./port-rules";
import { isAboutOneNode, WorkQueue } from "./work-queue";

/** A node is told again once it has not been for this long, which also heals lost data. */
const HEARTBEAT_MS = 30_000;
/** Pending pods are remembered for an hour. */
const PENDING_MS = 5 * 60_000;
const PENDING_PER_CALL = 500;
/** No node has this name. It stands for a look at what the service has, from which the heartbeats follow. */
const ROUND = "(all)";
/** A view that is older may lack a pod, and so lets the service grant nothing. */
const CURRENT_MS = 2_000;
/** Longer than a restart of the service or of an API server takes. */
const BROKEN_MS = 30_000;

export class Reporter {
  readonly cache = new PodCache((node) => this.queue?.add(node));
  readonly pods: Informer<KubePod>;
  readonly nodes: NodeCache;
  readonly events: ClashEvents;
  private readonly nodeInformer: Informer<KubeNode>;
  private queue: WorkQueue | undefined;
  private readonly reported = new Set<string>();
  /** Their pods linger until Kubernetes collects them, and must not bring the node back. */
  private readonly deleted = new Set<string>();
  /** By node: a later version than ours that the service has heard of. */
  private readonly overtaken = new Map<string, string>();
  private readonly superseded = new Map<string, string>();
  private pendingAt = 0;
  /** After a list or an outage, a node's last pod may have gone unseen. */
  private allAreDue = true;

  constructor(
    private readonly api: KubeApi,
    private readonly client: Client,
    rules: PortRules,
    private readonly stopped: AbortSignal,
  ) {
    const { cache } = this;
    this.pods = new Informer<KubePod>(api, PODS, {
      keep: (pod) => cache.keep(pod),
      onEvent: (type, pod) => cache.onEvent(type, pod),
      onList: (pods) => {
        cache.onList(pods);
        this.tellAll();
      },
    });
    this.nodes = new NodeCache(rules, {
      onList: () => this.tellAll(),
      onChange: (name, exists) => this.noteNode(name, exists),
    });
    this.nodeInformer = new Informer(api, NODES, this.nodes);
    this.events = new ClashEvents(api);
  }

  get serviceAnswers(): boolean {
    return !this.queue?.trouble;
  }

  /** Why it has no picture of the cluster. */
  whyBlind(): string | undefined {
    if (this.pods.currentAt === 0) return "the cluster's pods are not listed yet";
    const doesWithout = this.nodeInformer.isForbidden && !this.nodes.hasRules;
    return this.nodes.isListed || doesWithout
      ? undefined
      : "the cluster's nodes are not listed yet";
  }

  /** Why clashes would go unnoticed. */
  whyBroken(): string | undefined {
    const { error, since = 0 } = this.queue?.trouble ?? {};
    if (error && (!(error instanceof NoAnswerError) || Date.now() - since > BROKEN_MS))
      return `the service: ${reasonOf(error).slice(0, 300)}`;
    return Date.now() - this.pods.currentAt > BROKEN_MS ? "the cluster is out of sight" : undefined;
  }

  requireView(): void {
    const why = this.whyBlind();
    if (why) throw new Error(why);
  }

  /** For a grant that waits for it. The scheduler may have heard of the node before this replica has. */
  async reportNow(node: string, signal: AbortSignal): Promise<void> {
    this.requireView();
    if (this.nodes.hasRules && !this.nodes.all.has(node)) {
      const found = await this.api.find<KubeNode>(NODES, node, signal);
      if (found && !this.nodes.all.has(node)) this.nodes.onEvent("ADDED", found);
    }
    await this.cache.tell(node, (pods) => this.report(node, pods, signal));
  }

  async runOnce(): Promise<void> {
    await this.pods.list();
    const { nodeInformer } = this;
    await nodeInformer.list().catch((error) => log("warning", nodeInformer.describe(error)));
    const tell = (node: string): Promise<void> =>
      this.send(node).catch((error) => {
        if (!isAboutOneNode(error)) throw error;
        log("error", `node ${node}: ${reasonOf(error)}`);
        process.exitCode = EXIT.failed;
      });
    await pMap(new Set([...(await this.round()), ...this.cache.nodes()]), tell, {
      concurrency: 16,
    });
    if (await this.findLostHistory()) await this.runOnce();
  }

  async run(): Promise<void> {
    const { stopped } = this;
    this.queue = new WorkQueue(
      (node) => this.send(node),
      () => this.tellAll(),
      stopped,
    );
    const heartbeat = setInterval(() => this.queue?.add(ROUND, "routine"), HEARTBEAT_MS / 2);
    const catchUp = async (): Promise<void> => {
      for (; !stopped.aborted; await sleep(1_000, stopped))
        if (await this.findLostHistory().catch(() => false)) this.pods.listAgain();
    };
    await Promise.all([this.pods.run(stopped), this.nodeInformer.run(stopped), catchUp()]);
    clearInterval(heartbeat);
  }

  private tellAll(): void {
    this.pendingAt = 0;
    this.allAreDue = true;
    if (this.pods.currentAt > 0) this.queue?.add(ROUND);
    for (const node of this.cache.nodes()) this.queue?.add(node, "routine");
  }

  private noteNode(name: string, exists: boolean): void {
    this.deleted[exists ? "delete" : "add"](name);
    if (!exists) this.reported.delete(name);
    const matters =
      this.reported.has(name) || this.nodes.isRuled(name) || this.cache.podsOn(name)[0];
    if (!exists || matters) this.queue?.add(name);
  }

  private async send(node: string): Promise<void> {
    const options = { signal: this.stopped };
    if (this.deleted.has(node)) return this.forget(node);
    // Before the first list, a report would say that there are no pods.
    if (this.pods.currentAt === 0) return;
    if (node === ROUND) {
      for (const each of await this.round()) this.queue?.add(each, "routine");
    } else if (node === UNBOUND) {
      const pods = this.cache.podsOn(UNBOUND);
      for (let at = 0; at < pods.length; at += PENDING_PER_CALL)
        await this.client.rememberPending(pods.slice(at, at + PENDING_PER_CALL), options);
      this.pendingAt = Date.now();
    } else {
      await this.cache.tell(node, (pods) => this.report(node, pods, this.stopped));
      this.events.raiseFor(node, this.cache.podsOn(node), this.nodes.settingsOf(node));
    }
  }

  private async report(node: string, pods: KubePod[], signal: AbortSignal): Promise<boolean> {
    const { version, currentAt } = this.pods;
    const view = /^\d+$/.test(version)
      ? { resourceVersion: version, supersedes: this.superseded.get(node) }
      : {};
    const isCurrent = !this.whyBlind() && (!this.queue || Date.now() - currentAt < CURRENT_MS);
    const cluster = isCurrent ? this.nodes.settingsOf(node) : undefined;
    const said = { observedAt: new Date(currentAt).toISOString(), ...view, pods, cluster };
    this.reported.add(node);
    const { applied, resourceVersion } = await this.client.report(node, KUBERNETES, said, {
      signal,
    });
    if (applied) this.superseded.delete(node);
    else if (resourceVersion && "resourceVersion" in view && resourceVersion !== view.supersedes)
      this.overtaken.set(node, resourceVersion);
    return applied;
  }

  /** Returns the nodes that are due. */
  private async round(): Promise<string[]> {
    const due = new Set([
      ...this.cache.nodes(),
      ...[...this.nodes.all.keys()].filter((name) => this.nodes.isRuled(name)),
      ...(Date.now() - this.pendingAt > PENDING_MS ? [UNBOUND] : []),
    ]);
    const { allAreDue } = this;
    this.allAreDue = false;
    for (const name of this.deleted) if (!due.delete(name)) this.deleted.delete(name);
    for await (const {
      metadata: { name },
      status,
    } of this.client.nodes({ signal: this.stopped })) {
      const heard = status.reporters?.find((each) => each.name === KUBERNETES);
      if (!heard) continue;
      // Another replica may have told of it.
      const recent = !allAreDue && Date.now() - Date.parse(heard.observedAt) < HEARTBEAT_MS;
      due[recent ? "delete" : "add"](name);
      // It was deleted while nobody was watching. But a pod may name a node that is yet to join.
      const isGone = this.nodes.isListed && !this.nodes.all.has(name);
      if (!recent && isGone && this.cache.podsOn(name).length === 0) this.deleted.add(name);
    }
    return [...due];
  }

  /** Asks the API server first, since this replica's view may be older than the node's return. */
  private async forget(node: string): Promise<void> {
    const found = await this.api.find(NODES, node).catch(() => ({}));
    if (!found)
      log("info", (await this.client.leaveCluster(node, { signal: this.stopped })).message);
  }

  /**
   * A report is ignored if another replica has sent a later view. But if even the API server is
   * behind that view, the cluster was restored or made anew, and a fresh list has to overrule it.
   */
  private async findLostHistory(): Promise<boolean> {
    const overtaken = [...this.overtaken];

    const open = overtaken.some(([, version]) => isAhead(version, this.pods.version));
    const now = open ? await this.pods.latestVersion() : this.pods.version;
    let lost = false;
    for (const [node, version] of overtaken) {
      this.overtaken.delete(node);
      if (isAhead(version, now)) lost = Boolean(this.superseded.set(node, version));
      else if (!isAhead(version, this.pods.version)) this.queue?.add(node);
    }
    return lost;
  }
}
