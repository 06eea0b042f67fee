// A host: a model of a kubelet, and the agent's own logic.

import { report } from "../../src/core/ledger/report";
import { Location } from "../../src/core/location";
import { isServed } from "../../src/core/pod/record";
import { readReport } from "../../src/hosts/report";
import { lastReported, withStopping } from "../../src/hosts/stopping";
import { renderKubeletManifest, renderPod } from "../../src/wire/render";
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
  ) {}

  async poll() {
    if (this.#polling) return;
    this.#polling = true;
    const { node, net } = this;
    const rows = () => [...node.rows.values()].filter(({ record }) => isServed(record));
    const text = await net
      .call(() => node.ledger.meta.hasServed && renderKubeletManifest(rows(), node.name))
      .finally(() => {
        this.#polling = false;
      });
    if (!text) return;
    const { items } = JSON.parse(text);
    for (const [uid, { source }] of this.pods)
      if (source === "http" && !items.some(({ metadata }) => metadata.uid === uid))
        this.pods.delete(uid);
    for (const item of items) if (!this.pods.has(item.metadata.uid)) this.#admit(item, "http");
  }

  #admit(manifest, source) {
    const running = [...this.pods.values()].filter(({ phase }) => phase === "Running");
    const rejected =
      this.net.fault(0.1) ||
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
    this.#remembered ??= await net.call(() =>
      lastReported(
        [...node.rows.values()].map((row) => renderPod(row, node.name)),
        "agent",
      ),
    );
    const listed = Array.from(this.pods.values(), ({ manifest, source, phase, reason }) => ({
      metadata: { ...manifest.metadata, annotations: { "kubernetes.io/config.source": source } },
      spec: manifest.spec,
      status: { phase, reason },
    }));
    const now = net.now + this.skewMs;
    this.#remembered = withStopping(this.#remembered, listed, now);
    const value = {
      observedAt: new Date(now).toISOString(),
      pods: this.#remembered,
      listeners: this.listeners.map(({ count: _count, ...socket }) => socket),
    };
    const said = readReport(value, new Location({ value, number: 1, lineOf: () => undefined }));
    const facts = new Set(said.pods.map(({ uid }) => uid));
    const mayEnd = ({ uid }) =>
      said.pods.some((each) => each.uid === uid && each.status.phase !== "Running");
    await net.call(() =>
      node.commit((draft) => report(draft, "agent", said, node.findPast), { facts, mayEnd }),
    );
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
      () =>
        Object.assign(this, {
          listeners: net.chance(0.5)
            ? []
            : [{ protocol: "TCP", hostIP: "0.0.0.0", hostPort: 80 + net.below(6), count: 1 }],
        }),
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
