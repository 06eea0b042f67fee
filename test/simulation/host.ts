// A host: a model of a kubelet, and the agent's own logic.

import { lastReported, withStopping } from "../../src/agent/stopping";
import { Location } from "../../src/core/location";
import { readReport } from "../../src/manifest/report";
import { renderPod } from "../../src/protocol/render";
import { asSubmission, toPendingPod } from "../../src/service/kubernetes/pending-pod";
import { pod } from "../support/pods";
import { clash, portsOf } from "./invariants";

const claimsOf = ({ spec }) =>
  portsOf(
    spec.containers
      .flatMap(({ ports = [] }) => ports)
      .map(({ hostPort, hostIP = "0.0.0.0", protocol = "TCP" }) => ({
        hostPort,
        hostIP,
        protocol,
        count: 1,
      })),
  );

function report(node, reporter, value) {
  const said = readReport(value, new Location({ value, number: 1, lineOf: () => undefined }));
  const facts = new Set(said.pods.map(({ uid }) => uid));
  const onAnswer = ({ applied }) => applied && node.witness.report(reporter, said, node.net.now);
  return node.call(({ writes }) => writes.report(reporter, said), { facts, onAnswer });
}

/** The pods that Kubernetes has on one node, its webhook's calls, and what kube-sync tells of them. */
class Cluster {
  pods = new Map();

  constructor(
    readonly node,
    readonly net,
  ) {}

  async create() {
    const { node, net } = this;
    const manifest = pod(`p${net.below(5)}`, [80 + net.below(6)], {
      metadata: { uid: net.newUid() },
    });
    const asked = asSubmission(toPendingPod(manifest, ""));
    const refusal = !(await node.call(({ writes }) => writes.guard([asked], {}))).admitted;
    net.count(refusal ? "Turned away" : "Allowed");
    // The API server may still fail to store it.
    if (!refusal && net.chance(0.7)) this.pods.set(asked.name, manifest);
  }

  delete = () => this.pods.delete(this.net.oneOf([...this.pods.keys()]));

  report() {
    const observedAt = new Date(this.net.now).toISOString();
    return report(this.node, "kubernetes", { observedAt, pods: [...this.pods.values()] });
  }
}

export class Host {
  /** What the kubelet lists, by uid. */
  pods = new Map();
  listeners = [];
  skewMs = 0;
  #remembered;
  #polling = false;

  constructor(
    readonly node,
    readonly net,
  ) {
    this.cluster = new Cluster(node, net);
  }

  async poll() {
    if (this.#polling) return;
    this.#polling = true;
    const { node, net } = this;
    const onAnswer = (text) => node.witness.fetch(JSON.parse(text).items, net.now);
    const text = await node
      .call(({ reads }) => reads.getKubeletManifest(true), { onAnswer })
      .finally(() => {
        this.#polling = false;
      });

    const { items } = JSON.parse(text);
    for (const [uid, { source }] of this.pods)
      if (source === "http" && !items.some(({ metadata }) => metadata.uid === uid))
        this.pods.delete(uid);
    for (const item of items) if (!this.pods.has(item.metadata.uid)) this.#admit(item, "http");
  }

  #admit(manifest, source) {
    const running = [...this.pods.values()].filter(({ phase }) => phase === "Running");
    const rejected =
      this.net.fault(0.2) ||
      running.some((other) => clash(claimsOf(manifest), claimsOf(other.manifest)));
    const { uid } = manifest.metadata;
    this.pods.set(uid, {
      uid,
      manifest,
      source,
      ...(rejected ? { phase: "Failed", reason: "NodePorts" } : { phase: "Running" }),
    });
  }

  async report() {
    const { node, net } = this;
    this.#remembered ??= await node.call(({ reads }) =>
      lastReported(
        reads.listPods({}).items.map((row) => renderPod(row, node.name)),
        "agent",
      ),
    );
    const listed = Array.from(this.pods.values(), ({ manifest, source, phase, reason }) => ({
      metadata: { ...manifest.metadata, annotations: { "kubernetes.io/config.source": source } },
      spec: manifest.spec,
      status: {
        phase,
        reason,
        conditions: [
          { type: "Ready", status: manifest.spec.containers[0].image === "bad" ? "False" : "True" },
        ],
      },
    }));
    const now = net.now + this.skewMs;
    this.#remembered = withStopping(this.#remembered, listed, now);
    const value = {
      observedAt: new Date(now).toISOString(),
      pods: this.#remembered,
      listeners: this.listeners.map(({ count: _count, ...socket }) => socket),
    };
    await report(node, "agent", value);
  }

  listen() {
    const hostPort = 80 + this.net.below(this.net.oneOf([2, 6]));
    this.listeners = this.net.chance(0.5)
      ? []
      : [{ protocol: "TCP", hostIP: "0.0.0.0", hostPort, count: 1 }];
  }

  /** What happens on a host without anybody asking the service. */
  misbehave() {
    const { net } = this;
    const some = net.oneOf([...this.pods.values()]);
    net.oneOf([
      () => some && Object.assign(some, { phase: "Succeeded" }),
      () => some?.source === "file" && this.pods.delete(some.uid),
      () =>
        net.chance(0.3) &&
        this.#admit(
          pod(`static-${net.below(2)}`, [80 + net.below(6)], { metadata: { uid: net.newUid() } }),
          "file",
        ),

      () => Object.assign(this, { skewMs: net.oneOf([0, 0, -400_000, -60_000, 60_000, 400_000]) }),
      () => {
        this.#remembered = undefined;
      },
      () => {
        // A reboot: the kubelet judges all that it is served afresh.
        this.#remembered = undefined;
        this.pods.clear();
      },
    ])();
  }
}
