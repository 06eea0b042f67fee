import { setImmediate as settle } from "node:timers/promises";
import { admit } from "../../src/core/ledger/admit";
import { keyOf } from "../../src/core/pod/record";
import { toSubmissions } from "../../src/hosts/submissions";
import { parseDocuments } from "../../src/manifest/parse/documents";
import { readManifests } from "../../src/manifest/read";
import { place } from "../../src/scheduling/placement";
import { shardOf } from "../../src/scheduling/shards";
import { pod, times } from "../support/pods";
import { Host } from "./host";
import { checkBoundOnce, checkHealed } from "./invariants";
import { Network } from "./network";
import { Node, Service } from "./service";

const PICKING = {
  metadata: { annotations: { "portledger/ports": "[{name: x}]" } },
  container: { ports: [{ name: "x", containerPort: 1 }] },
};

/** Few ports and few names, so that nearly everything meets something. */
const SHAPES = [
  [80],
  [81],
  [82],
  [80, 81],
  ["10.0.0.1:80"],
  ["10.0.0.2:80"],
  ["[::]:81"],
  ["80/UDP"],
  [83, 84],
  [],
]
  .map((ports) => pod("a", ports))
  .concat(
    pod("a", [], PICKING),
    pod("a", [], { ...PICKING, spec: { terminationGracePeriodSeconds: 1 } }),
  )
  .map(
    (manifest) =>
      toSubmissions(
        readManifests([{ documents: parseDocuments(JSON.stringify(manifest)) }]).workloads,
      )[0],
  );

function users(net, nodes, service) {
  const somePods = (prefix) => {
    const names = new Set(times(1 + net.below(3), () => `${prefix}${net.below(5)}`));
    return Array.from(names, (name) => ({ ...net.oneOf(SHAPES), name }));
  };
  const post = (node, pods, options) => {
    const asked = new Set(pods.map(({ name }) => name));
    const mayEnd = ({ name, source }, results) =>
      options.replace &&
      source === options.source &&
      (asked.has(name) ? results.find((each) => each.name === name).admitted : options.sync);
    return net.call(() => {
      const past = [...node.past.values()]
        .map(({ record }) => record)
        .filter(({ source }) => options.sync && source === options.source);
      const byName = new Map(past.map((each) => [keyOf(each), each]));
      return node.commit((draft) => admit(draft, pods, options, byName), {
        ...options,
        asked,
        mayEnd,
      });
    });
  };
  const terms = () => {
    const onReject = net.oneOf(["fail", "unassign", "wait"]);
    return {
      onReject,
      atomic: onReject !== "wait" && net.chance(0.3),
      adopt: net.chance(0.1),
      ttlSeconds: net.oneOf([undefined, undefined, 30]),
    };
  };
  const directory = (name) => service.fleet.directory(shardOf(keyOf(name)));
  const create = async (pods, placed) => {
    const created = await Promise.all(
      pods.map((each) =>
        directory(each).create([each], { placed, ttlSeconds: net.oneOf([undefined, 60]) }),
      ),
    );
    return created.flat().flatMap(({ entry, outcome }) => (outcome === "taken" ? [] : entry));
  };
  const target = ({ namespace, name, uid }) => ({ namespace, name, uid });
  return [
    (node) => post(node, somePods("p"), { ...terms(), source: "api", replace: net.chance(0.7) }),
    (node) =>
      post(node, net.chance(0.2) ? [] : somePods("p"), {
        ...terms(),
        source: net.oneOf(["git", "ops"]),
        replace: true,
        sync: true,
      }),
    ...times(2, () => (node) => {
      const [victim, force] = [net.oneOf(node.records()), net.chance(0.1)];
      return victim && net.call(() => node.delete(target(victim), force));
    }),
    async () => place(service.fleet, await create(somePods("s"), true)),
    async () => {
      const [entry] = await create(somePods("s").slice(0, 1), false);
      if (entry)
        await Promise.all(
          times(2, () => directory(entry).bind({ ...target(entry), node: net.oneOf(nodes).name })),
        );
    },
    () => {
      const victim = net.oneOf([...service.entries.values()]);
      return victim && directory(victim).delete(target(victim), false);
    },
  ];
}

/** Returns how often each kind of event came up. Throws if a promise is broken. */
export async function simulate(seed, steps) {
  const net = new Network(seed);
  const nodes = times(3, (i) => new Node(`node-${i}`, net));
  const hosts = nodes.map((node) => new Host(node, net));
  const service = new Service(nodes, net);
  const requests = users(net, nodes, service);
  const routine = [
    (host) => host.poll(),
    (host) => host.report(),
    ({ node }) => service.ringNode(node),
    () => service.ringDirectory(),
  ];
  const faults = [
    (host) => host.misbehave(),
    ({ node }) => node.restart(),
    ({ node }) => service.restartView(shardOf(node.name)),
    () => service.restartDirectory(shardOf(`default/s${net.below(5)}`)),
    () => Object.assign(net, { now: net.now + net.oneOf([-20_000, 5_000, 40_000]) }),
  ];
  const start = (action, subject) =>
    void new Promise((run) => run(action(subject))).catch(net.expected);
  const step = async (act) => {
    act();
    await settle();
    if (net.failure) throw net.failure;
    checkBoundOnce(nodes);
  };

  for (let count = 0; count < steps; count++) {
    await step(() => {
      net.now += net.below(200);
      const host = net.oneOf(hosts);
      if (net.queue.length > 0 && net.chance(net.queue.length > 30 ? 0.97 : 0.7)) net.deliverOne();
      else if (net.chance(0.6)) start(net.oneOf(routine), host);
      else if (net.chance(0.7)) start(net.oneOf(requests), host.node);
      else start(net.oneOf(faults), host);
    });
  }

  net.faulty = false;
  for (const host of hosts) host.skewMs = 0;
  // Fifteen minutes: past any clock that ran ahead, and any lease, grace period and second try.
  for (let round = 0; round < 60; round++) {
    net.now += 15_000;
    for (const host of hosts) for (const action of routine) start(action, host);
    for (await settle(); net.queue.length > 0; ) await step(() => net.deliverOne());
  }
  checkHealed(service, hosts);
  return net.counts;
}
