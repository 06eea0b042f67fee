// Keeps the service's picture of a cluster right: its pods, node by node, and which nodes it has.

import pMap from "p-map";
import type { Client } from "../client/client";
import { sleep } from "../client/time";
import { KUBERNETES } from "../core/pod/origin";
import { EXIT, reasonOf } from "../host/errors";
import { log } from "../host/log";
import { Informer, isAhead } from "./informer";
import { type KubeApi, type KubeObject, NODES, PODS } from "./kube-api";
import { PodCache, UNBOUND } from "./pod-cache";
import type { KubePod } from "./pods";
import { isAboutOneNode, WorkQueue } from "./work-queue";

/** A node is told again once it has not been for this long, which also heals lost data. */
const HEARTBEAT_MS = 30_000;
/** Pending pods are remembered for an hour. */
const PENDING_MS = 5 * 60_000;
const PENDING_PER_CALL = 500;
/** No node has this name. It stands for a look at what the service has, from which the heartbeats follow. */
const ROUND = "(all)";

export class Reporter {
  readonly cache = new PodCache((node) => this.queue?.add(node));
  readonly pods: Informer<KubePod>;
  private readonly nodes: Informer<KubeObject>;
  private queue: WorkQueue | undefined;
  /** Undefined until they are listed, which may not be permitted. */
  private nodeNames: Set<string> | undefined;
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
    this.nodes = new Informer<KubeObject>(api, NODES, {
      keep: ({ metadata }) => ({ metadata: { name: metadata?.name } }),
      onEvent: (type, { metadata }) => this.noteNode(metadata?.name ?? "", type !== "DELETED"),
      onList: (nodes) => {
        const [before, now] = [
          this.nodeNames ?? [],
          new Set(nodes.map(({ metadata }) => metadata?.name ?? "")),
        ];
        this.nodeNames = now;
        for (const name of before) this.noteNode(name, now.has(name));
        for (const name of now) this.noteNode(name, true);
        this.tellAll();
      },
    });
  }

  get serviceAnswers(): boolean {
    return !this.queue?.failing;
  }

  async runOnce(): Promise<void> {
    await this.pods.list();
    await this.nodes.list().catch((error) => log("warning", this.nodes.describe(error)));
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
    await Promise.all([this.pods.run(stopped), this.nodes.run(stopped), catchUp()]);
    clearInterval(heartbeat);
  }

  private tellAll(): void {
    this.pendingAt = 0;
    this.allAreDue = true;
    this.queue?.add(ROUND);
    for (const node of this.cache.nodes()) this.queue?.add(node, "routine");
  }

  private noteNode(name: string, exists: boolean): void {
    this.nodeNames?.[exists ? "add" : "delete"](name);
    if (
      exists
        ? this.deleted.delete(name) && this.cache.podsOn(name).length > 0
        : this.deleted.add(name)
    )
      this.queue?.add(name);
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
      await this.cache.tell(node, (pods) => this.report(node, pods));
    }
  }

  private async report(node: string, pods: KubePod[]): Promise<boolean> {
    const { version, currentAt } = this.pods;
    const view = /^\d+$/.test(version)
      ? { resourceVersion: version, supersedes: this.superseded.get(node) }
      : {};
    const said = { observedAt: new Date(currentAt).toISOString(), ...view, pods };
    const { applied, resourceVersion } = await this.client.report(node, KUBERNETES, said, {
      signal: this.stopped,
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
      if (!recent && this.nodeNames?.has(name) === false && this.cache.podsOn(name).length === 0)
        this.deleted.add(name);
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
