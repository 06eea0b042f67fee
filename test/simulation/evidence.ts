// Hosts under a service that is wrong about them. It is judged by what happens on the hosts: no
// running pod stops unless something named it, and nothing is called ready which no host runs.
import assert from "node:assert/strict";
import { Location } from "../../src/core/location";
import { parseDocuments } from "../../src/manifest/parse/documents";
import { readManifests } from "../../src/manifest/read";
import { readReport } from "../../src/manifest/report";
import { toSubmissions } from "../../src/manifest/submissions";
import { asListed, pod, portClaim, times } from "../support/pods";
import { specOf } from "../support/workload-spec";
import { Installation, NO_DATA } from "./installation";
import { Network } from "./network";

const TICK_MS = 5_000;
/** The 90 seconds of silence, and the ticks that it takes for all to hear of it. */
const NOTICED_MS = 105_000;
const WEB = { namespace: "default", name: "web" };
const AS_HOST = { role: "node", tokenId: "its own" };
const TERMS = { source: "api", onReject: "fail", replace: true };

const submit = (manifest) =>
  toSubmissions(readManifests([{ documents: parseDocuments(JSON.stringify(manifest)) }]).templates);
const imageOf = ({ spec }) => spec.containers[0].image;
const isReplica = ({ name }) => name.startsWith("web-");

class Host {
  /** What runs, by uid. */
  pods = new Map();
  isCutOff = false;
  kubeletIsDead = false;
  reportsAt = 0;

  constructor(
    readonly name,
    readonly world,
  ) {}

  poll(service) {
    if (this.isCutOff || this.kubeletIsDead) return;
    const text = unlessRefused(() => service.reads(this.name, AS_HOST).getKubeletManifest(true));
    if (!text) return;
    const before = this.pods;
    this.pods = new Map(JSON.parse(text).items.map((each) => [each.metadata.uid, each]));
    for (const [uid, old] of before) {
      const what = `${old.metadata.name} (${uid}) on ${this.name}`;
      if (this.pods.has(uid))
        assert.deepEqual(this.pods.get(uid).spec, old.spec, `${what} was changed as it ran`);
      else assert(this.world.named.has(uid), `${what} was stopped, and nothing named it`);
    }
    if (`${[...before.keys()]}` !== `${[...this.pods.keys()]}`) this.reportsAt = 0;
  }

  report(service, now) {
    if (this.isCutOff || now < this.reportsAt) return;
    this.reportsAt = now + 20_000;
    const seen = this.kubeletIsDead
      ? { warnings: [{ reason: "KubeletUnreadable", message: "timed out" }] }
      : { pods: Array.from(this.pods.values(), asListed) };
    const value = { observedAt: new Date(now).toISOString(), ...seen };
    service.writes(this.name, AS_HOST).report("agent", readReport(value, Location.of(value)));
  }
}

function unlessRefused(call) {
  try {
    return call();
  } catch (error) {
    if (!("reason" in error)) throw error;
  }
}

class World {
  hosts = times(4, (i) => new Host(`host-${i}`, this));
  /** The uids that may stop. */
  named = new Set();
  /** For each replica: what its workload was when it was issued, and all that has been asked since. */
  intents = new Map();
  /** When each pod last ran on a host. */
  ranAt = new Map();
  /** What users have last asked for: the Deployment, and the posted pods by `node name`. */
  web = { image: "v0", replicas: 3 };
  posted = new Map();
  copies = [NO_DATA];
  /** Until when a stale answer is the right one. */
  doubtUntil = 0;
  #versions = 0;

  constructor(readonly net) {
    this.start(NO_DATA);
    for (const { name } of this.hosts) this.service.writes(name).issueToken();
    this.applyWeb();
  }

  start(data) {
    this.service = new Installation(this.net, data, this);
    this.doubtUntil = Math.max(this.doubtUntil, this.net.now) + NOTICED_MS;
    for (const host of this.hosts) host.reportsAt = this.net.now + this.net.below(4) * TICK_MS;
  }

  running = () =>
    this.hosts.flatMap(({ pods }) => Array.from(pods.values(), ({ metadata }) => metadata));

  onCommit({ events }) {
    for (const { reason, involvedObject } of events) {
      this.net.count(reason);
      if (reason === "LeaseExpired")
        assert.fail(`the lease of ${involvedObject.name} lapsed under its holder`);
      if (reason !== "Granted" || !isReplica(involvedObject)) continue;
      const { policy, versions } = this.service.kept.get(WEB);
      this.intents.set(involvedObject.uid, [
        { replicas: policy.replicas, version: versions[0].id },
      ]);
    }
  }

  /** A plan names a replica that is of another version than was asked for, or one too many. */
  onOrder(node, { stop }, { results }) {
    if (results.some(({ admitted }) => admitted))
      assert(node.startsWith("host-"), `a replica went to ${node}, which is only a name`);
    const wanted = this.service
      .records()
      .filter(({ state, reported }) => /Granted|Running/.test(state) && !reported);
    const staying = this.running().filter(
      ({ uid, name }) => !this.named.has(uid) && !stop.includes(name),
    );
    const others = new Set([...wanted, ...staying].filter(isReplica).map(({ uid }) => uid));
    for (const { uid, name } of this.running().filter((each) => stop.includes(each.name))) {
      const isPlanned = ({ version, replicas }) =>
        !name.includes(version) || others.size >= replicas;
      if (this.intents.get(uid).some(isPlanned)) this.named.add(uid);
    }
  }

  #spec = ({ image, replicas }) =>
    specOf("Deployment", "web", [], image, {
      replicas,
      strategy: { rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } },
    });

  #noteIntent() {
    const intent = { replicas: this.web.replicas, version: this.#spec(this.web).version.id };
    for (const each of this.intents.values()) each.push(intent);
  }

  applyWeb(change) {
    Object.assign(this.web, change);
    this.#noteIntent();
    this.service.workloads.putWorkload(this.#spec(this.web));
  }

  /** It sends back what is stored, which may be an older version than runs. */
  scale(replicas) {
    const known = this.service.kept.get(WEB);
    if (!known) return;
    this.web.replicas = replicas;
    this.#noteIntent();
    const { image } = JSON.parse(known.versions[0].pod.manifest).spec.containers[0];
    this.service.workloads.putWorkload({
      ...this.#spec({ image, replicas }),
      resourceVersion: `${known.revision}`,
    });
  }

  #name(host, name, except) {
    for (const [uid, each] of host.pods)
      if (each.metadata.name === name && imageOf(each) !== except) this.named.add(uid);
  }

  post(host, name, image) {
    this.posted.set(`${host.name} ${name}`, image);
    this.#name(host, name, image);
    const metadata = { annotations: { "portledger/ports": "[{name: x}]" } };
    const container = { image, ports: [{ name: "x", containerPort: 1 }] };
    this.service.writes(host.name).admit(submit(pod(name, [], { metadata, container })), TERMS);
  }

  delete(host, name) {
    this.posted.delete(`${host.name} ${name}`);
    this.#name(host, name);
    unlessRefused(() =>
      this.service.writes(host.name).deletePod({ namespace: "default", name }, false),
    );
  }

  act() {
    const { net } = this;
    const [host, name, image] = [
      net.oneOf(this.hosts),
      `app${net.below(2)}`,
      `v${++this.#versions}`,
    ];
    net.oneOf([
      () => this.post(host, name, image),
      () => this.post(host, name, image),
      () => this.delete(host, name),
      () => this.applyWeb({ image: net.chance(0.25) ? "bad" : image }),
      () => this.applyWeb(),
      () => this.scale(1 + net.below(5)),
    ])();
  }

  /** A backend on a laptop holds a lease, and takes a new one if the data has lost it. */
  #keepLease() {
    const writes = this.service.writes("laptop");
    if (unlessRefused(() => writes.renew({ namespace: "default", name: "lease" }))) return;
    writes.admit(submit(portClaim("lease", { name: "x" })), { ...TERMS, ttlSeconds: 15 });
  }

  async tick() {
    const { net, service } = this;
    await service.pass(TICK_MS);
    this.#keepLease();
    for (const host of this.hosts) {
      host.poll(service);
      host.report(service, net.now);
    }
    for (const { uid } of this.running()) this.ranAt.set(uid, net.now);
    if (net.chance(0.1)) this.copies.push(service.data());
    const away = this.hosts.filter(({ isCutOff, kubeletIsDead }) => isCutOff || kubeletIsDead);
    if (2 * away.length > this.hosts.length) this.doubtUntil = net.now + 2 * NOTICED_MS;
    await this.#checkReady();
  }

  async #checkReady() {
    const { net, service } = this;
    const isRecent = (uid) =>
      net.now < this.doubtUntil || net.now - this.ranAt.get(uid) <= NOTICED_MS;
    this.listed = (await service.endpoints()).filter(isReplica).map(({ uid }) => uid);
    for (const uid of this.listed)
      assert(this.ranAt.has(uid) && isRecent(uid), `${uid} is in discovery, and no host runs it`);
    const lately = [...this.intents.keys()].filter((uid) => this.ranAt.has(uid) && isRecent(uid));
    const { readyReplicas = 0 } = service.kept.progress(WEB).status ?? {};
    assert(
      readyReplicas <= lately.length,
      `${readyReplicas} are called ready, and hosts ran ${lately.length}`,
    );
  }

  async run(seconds, { busy = 0, each } = {}) {
    for (let left = 1000 * seconds; left > 0; left -= TICK_MS) {
      if (this.net.chance(busy)) this.act();
      await this.tick();
      each?.();
    }
  }

  /** What an operator does about a node that is Behind: apply what should run, and delete the rest. */
  async settle() {
    if (this.web.image === "bad") this.web.image = `v${++this.#versions}`;
    await this.run(25);
    this.applyWeb();
    await this.run(15);
    for (const host of this.hosts) {
      for (const name of ["app0", "app1"]) {
        const image = this.posted.get(`${host.name} ${name}`);
        if (image) this.post(host, name, image);
        else this.delete(host, name);
      }
      const { behind = [] } = this.service.reads(host.name).getNode().status;
      for (const key of behind) this.delete(host, key.split("/")[1]);
    }
    await this.run(180);
    const actual = this.hosts.flatMap(({ name, pods }) =>
      Array.from(
        pods.values(),
        (each) =>
          `${isReplica(each.metadata) ? "web" : `${name} ${each.metadata.name}`} ${imageOf(each)}`,
      ),
    );
    const asked = [...this.posted, ...times(this.web.replicas, () => ["web", this.web.image])];
    assert.deepEqual(
      actual.sort(),
      asked.map((each) => each.join(" ")).sort(),
      "the hosts have not healed",
    );
  }

  /** While `fault` lasts and after it, the same pods run, and discovery has them all. */
  async expectNoChange(fault) {
    await this.settle();
    const state = () => [
      this.service
        .records()
        .filter(isReplica)
        .map(({ uid }) => uid),
      this.listed,
    ];
    const before = state();
    const each = () =>
      assert.deepEqual(state(), before, "an outage has moved a replica, or changed discovery");
    await fault(each);
    await this.run(200, { each });
  }
}

const FAULTS = {
  async deadKubelet(world, net) {
    const host = net.oneOf(world.hosts);
    Object.assign(host, { kubeletIsDead: true, pods: new Map() });
    await world.run(30 + net.below(200), { busy: 0.05 });
    host.kubeletIsDead = false;
  },

  async partition(world, net) {
    const cut = world.hosts.filter(() => net.chance(0.4));
    for (const host of cut) host.isCutOff = true;
    await world.run(30 + net.below(200), { busy: 0.05 });
    for (const host of cut) host.isCutOff = false;
  },

  async dataPutBack(world, net) {
    const depth = net.oneOf([
      1,
      1 + net.below(world.copies.length),
      world.copies.push(world.service.data()),
    ]);
    if (net.chance(0.5)) world.scale(5);
    await world.run(net.below(30));
    world.copies.length = depth;
    net.now += 1000 + net.below(60_000);
    world.start(world.copies.at(-1));
    // Before any host has been heard.
    if (net.chance(0.5)) world.post(net.oneOf(world.hosts), "app0", "early");
    await world.run(30 + net.below(150), { busy: 0.15 });
    if (net.chance(0.7)) await world.settle();
  },

  downtime: (world, net) =>
    world.expectNoChange(() => {
      net.now += 5_000 + net.below(600_000);
      world.start(world.service.data());
    }),

  outage: (world, net) =>
    world.expectNoChange(async (each) => {
      const cut = world.hosts.slice(net.below(2));
      for (const host of cut) host.isCutOff = true;
      await world.run(70 + net.below(400), { each });
      for (const host of cut) {
        host.isCutOff = false;
        await world.run(net.below(10), { each });
      }
    }),
};

/** Returns how often each kind of event and of fault came up. Throws if a promise is broken. */
export async function simulateEvidence(seed, faults) {
  const net = new Network(seed);
  const world = new World(net);
  for (let count = 0; count < faults; count++) {
    await world.run(20 + net.below(100), { busy: 0.3 });
    const name = net.oneOf([...Object.keys(FAULTS), "dataPutBack", "dataPutBack"]);
    net.count(name);
    await FAULTS[name](world, net);
  }
  await world.settle();
  return net.counts;
}
