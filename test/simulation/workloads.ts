// The production controller on maps, its users, and what it promises. The promises are counted here
// from the nodes' own answers and records, with none of the controller's bookkeeping.

import assert from "node:assert/strict";
import { Allocator } from "../../src/workloads/allocator";
import { Controller } from "../../src/workloads/controller";
import { NO_PROGRESS } from "../../src/workloads/record";
import { Workloads } from "../../src/workloads/workloads";
import { specOf } from "../support/workload-spec";
import { copy } from "./memory-store";
import { Lost } from "./network";

const WEB = { namespace: "default", name: "web" };
const wanted = ({ state, reported }) => /Granted|Running/.test(state) && !reported;

export class MemoryWorkloads {
  rows = new Map();
  #row = ({ name }) =>
    this.rows.get(name) ??
    this.rows.set(name, { nodeReplicas: new Map(), keys: new Map() }).get(name);
  namesInUse = (name) => [
    ...this.nodeReplicas(name).flatMap(({ replicas }) => replicas.map((each) => each.name)),
    ...Array.from(this.#row(name).keys.values(), ({ replica }) => replica),
  ];
  allocationKey = (name, key) => this.#row(name).keys.get(key);
  allocationKeysOn = (name, node) =>
    [...this.#row(name).keys.values()].filter((each) => each.node === node);
  putAllocationKey = (name, row) =>
    this.allocationKey(name, row.key) ?? this.#row(name).keys.set(row.key, row);
  removeAllocationKey = (name, key) => this.#row(name).keys.delete(key);
  get = (name) => this.#row(name).workload;
  progress = (name) => this.#row(name).progress ?? NO_PROGRESS;
  nodeReplicas = (name) => [...this.#row(name).nodeReplicas.values()];
  replicasOn = (name, node) => this.#row(name).nodeReplicas.get(node);
  due = (now) =>
    [...this.rows.values()].filter(({ dueAt }) => dueAt <= now).sort((a, b) => a.dueAt - b.dueAt)[0]
      ?.workload;
  awaiting = (topic) =>
    [...this.rows.values()]
      .filter(({ progress }) => progress?.awaits.includes(topic))
      .map(({ workload, progress }) => ({ ...workload, ...progress }));
  put = (workload) => Object.assign(this.#row(workload), { workload: copy(workload) });
  setProgress = (name, progress, dueAt) =>
    Object.assign(this.#row(name), { progress: copy(progress), dueAt });
  wakeBy = (name, time) =>
    this.#row(name).dueAt > time && Object.assign(this.#row(name), { dueAt: time });
  wakeAllBy = (time) => {
    for (const name of this.rows.keys()) this.wakeBy({ name }, time);
  };
  putNodeReplicas = (name, onNode) => this.#row(name).nodeReplicas.set(onNode.node, copy(onNode));
  removeNodeReplicas = (name, node) => this.#row(name).nodeReplicas.delete(node);
  remove = ({ name }) => this.rows.delete(name);
}

export class Keeper {
  store = new MemoryWorkloads();
  /** The Deployment's replicas on each node, as that node last told the controller, less those it was told to stop. */
  #told = new Map();
  /** For each order to start that is on its way: the loosest bound since, and the nodes that were being left. */
  #open = new Set();
  /** By uid, the key that each allocated pod was the answer to. */
  #keys = new Map();
  #ringing;
  #web;

  constructor(
    readonly service,
    readonly net,
  ) {
    this.restart();
  }

  /** What the old one had under way can neither write nor call any more. */
  restart() {
    const { fleet } = this.service;
    const alive =
      (work) =>
      (...args) => {
        if (this.controller !== controller) throw new Lost();
        return work(...args);
      };
    const store = new Proxy(this.store, { get: (real, method) => alive(real[method]) });
    const controller = new Controller(store, {
      ...fleet,
      applyReplicaOrder: alive((node, order) => this.#applyReplicaOrder(controller, node, order)),
    });
    const allocator = new Allocator(store, {
      ...fleet,
      makeUp: (workload, node) => workloads.replicasChanged(node, [workload]),
      allocate: alive((name, order) =>
        this.service.node(name).call(({ writes }) => writes.allocate(structuredClone(order)), {
          onAnswer: () => this.#checkKeys(),
        }),
      ),
    });
    const workloads = new Workloads(store, controller, fleet);
    Object.assign(this, { controller, workloads, allocator });
    this.#ringing = undefined;
  }

  /** Few keys, so that most calls are repeats. */
  async allocate() {
    const { net } = this;
    const key = `${net.below(3)}`.repeat(24);
    const ttlSeconds = net.oneOf([undefined, 30]);
    const { uid } = await this.allocator.allocate(WEB, key, ttlSeconds);
    assert.equal(this.#keys.get(uid) ?? key, key, `${uid} went to two callers`);
    this.#keys.set(uid, key);
  }

  #checkKeys() {
    const keys = this.service.nodes
      .flatMap((node) => node.records().filter(wanted))
      .flatMap(({ allocation }) => allocation?.key ?? []);
    assert.equal(new Set(keys).size, keys.length, "a key has two pods");
  }

  ring() {
    const { controller } = this;
    this.#ringing ??= controller.run().finally(() => {
      if (this.controller === controller) this.#ringing = undefined;
    });
    return this.#ringing;
  }

  change(image = this.net.oneOf(["v1", "v2", "v3", "bad"]), count = undefined) {
    const { net } = this;
    if (image !== "last" && net.chance(0.3))
      return this.workloads.putWorkload(specOf("DaemonSet", "daemon", [99], image, {}));
    const [maxSurge, maxUnavailable] = net.oneOf([
      [1, 0],
      [0, 1],
      [1, 1],
      [2, 0],
    ]);
    const replicas = count ?? (net.chance(0.3) || !this.#web ? net.below(5) : this.#web.replicas);
    const wanted = specOf("Deployment", "web", [], image, {
      replicas,
      strategy: { rollingUpdate: { maxSurge, maxUnavailable } },
    });
    this.workloads.putWorkload(wanted);
    this.#web = {
      replicas,
      most: replicas + maxSurge,
      least: replicas - maxUnavailable,
      version: wanted.version.id,
    };
    for (const each of this.#open) each.most = Math.max(each.most, this.#web.most);
  }

  /** Good versions, on nodes that have room for them. */
  finish() {
    const patch = JSON.stringify({
      spec: { unschedulable: false },
      status: { allocatable: { pods: 100 } },
    });
    for (const node of this.service.nodes) node.run(({ writes }) => writes.patchNode(patch));
    this.change("last");
    this.workloads.putWorkload(specOf("DaemonSet", "daemon", [99], "last", {}));
  }

  /** Another count of the same version, since a rollout would hide a scaling that did nothing. */
  scale() {
    this.change("last", (this.#web.replicas + 1 + this.net.below(4)) % 5);
  }

  #replicas = (node, name) =>
    node.records().filter((pod) => pod.workload?.name === name && wanted(pod) && !pod.allocation);

  async #applyReplicaOrder(controller, name, order) {
    const node = this.service.node(name);
    const isWeb = order.workload.name === "web";
    const leaving = [...this.#told]
      .filter(([, { silent, draining }]) => silent || draining)
      .map(([each]) => each);
    const bound = { most: this.#web?.most, leaving: new Set(leaving) };
    if (isWeb) this.#checkStops(name, order.stop);
    const onAnswer = ({ results }) => {
      if (!results.some(({ admitted }) => admitted)) return;
      this.net.count("Replicated");
      if (!isWeb)
        return assert.equal(this.#replicas(node, "daemon").length, 1, `${name} has two daemons`);
      const all = this.service.nodes
        .filter((each) => !bound.leaving.has(each.name))
        .flatMap((each) => this.#replicas(each, "web"));
      assert(
        all.length <= bound.most,
        `${all.length} replicas are wanted, and ${bound.most} may be`,
      );
    };
    if (isWeb && order.start.length > 0) this.#open.add(bound);
    const sent = structuredClone(order);
    const answer = await node.call(({ writes }) => writes.applyReplicaOrder(sent), {
      mayEnd: (pod) => order.stop.includes(pod.name) && !pod.allocation,
      onAnswer,
    });
    if (isWeb && this.controller === controller) this.#told.set(name, copy(answer.report));
    if (answer.report.silent || answer.report.draining)
      for (const each of this.#open) each.leaving.add(name);
    return answer;
  }

  #checkStops(node, names) {
    const available = () =>
      [...this.#told.values()].flatMap(({ replicas, silent }) =>
        replicas.filter(({ readySince }) => readySince && !silent),
      );
    const before = available();
    const own = this.#told.get(node);
    if (own) own.replicas = own.replicas.filter(({ name }) => !names.includes(name));
    const left = available().length;
    if (left === before.length) return;
    this.net.count("Rolled");
    if (left < this.#web.least)
      this.net.failure ??= new Error(
        `a stop leaves ${left} replicas available, and ${this.#web.least} must be`,
      );
  }

  checkHealed() {
    const { nodes } = this.service;
    const [web, daemon] = ["web", "daemon"].map((name) =>
      this.workloads.getWorkload({ namespace: "default", name }),
    );
    const versions = (name) =>
      nodes.map((node) => this.#replicas(node, name).map(({ workload }) => workload.version));
    assert.deepEqual(
      versions("web").flat(),
      Array(this.#web.replicas).fill(this.#web.version),
      "the Deployment has not healed",
    );
    assert.deepEqual(
      versions("daemon"),
      nodes.map(() => [daemon.workload.versions[0].id]),
      "the DaemonSet has not healed",
    );
    assert.deepEqual(
      [web.status.availableReplicas, daemon.status.numberAvailable],
      [this.#web.replicas, nodes.length],
    );
  }
}
