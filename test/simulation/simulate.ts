import { setImmediate as settle } from "node:timers/promises";
import { keyOf } from "../../src/core/pod/record";
import { parseDocuments } from "../../src/manifest/parse/documents";
import { readManifests } from "../../src/manifest/read";
import { toSubmissions } from "../../src/manifest/submissions";
import { createAndPlace, createPods } from "../../src/placement/pods";
import { shardOf } from "../../src/placement/shards";
import { pod, times } from "../support/pods";
import { Host } from "./host";
import { checkBoundOnce, checkHealed } from "./invariants";
import { Network } from "./network";
import { Service } from "./service";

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
    pod("a", [], {
      metadata: { annotations: { "portledger/ports": "[{name: x, hostPort: 80, count: 2}]" } },
    }),
    pod("a", [], PICKING),
    pod("a", [], { ...PICKING, spec: { terminationGracePeriodSeconds: 1 } }),
  )
  .map(
    (manifest) =>
      toSubmissions(
        readManifests([{ documents: parseDocuments(JSON.stringify(manifest)) }]).templates,
      )[0],
  );

const NARROW = SHAPES.filter(({ demand: { claims } }) =>
  claims.some(
    ({ hostPort, hostIP, protocol }) => hostPort < 82 && hostIP === "0.0.0.0" && protocol === "TCP",
  ),
);

function users(net, nodes, service) {
  // Half of the runs keep to two ports and two names, where the rarer sequences come up.
  const [shapes, nameCount] = net.chance(0.5) ? [SHAPES, 5] : [NARROW, 2];
  const somePods = (prefix) => {
    const names = new Set(times(1 + net.below(3), () => `${prefix}${net.below(nameCount)}`));
    return Array.from(names, (name) => ({ ...net.oneOf(shapes), name }));
  };
  const post = (node, pods, options) => {
    const asked = new Set(pods.map(({ name }) => name));
    const mayEnd = ({ name, source }, { results }) =>
      options.replace &&
      source === options.source &&
      (asked.has(name) ? results.find((each) => each.name === name).admitted : options.synced);
    const onAnswer = ({ results }) => {
      for (const { uid } of options.adopt ? results : []) node.witness.adopting.add(uid);
    };
    return node.call(({ writes }) => writes.admit(pods, options), { asked, mayEnd, onAnswer });
  };
  const terms = () => {
    const onReject = net.oneOf(["fail", "unassign", "wait"]);
    return {
      onReject,
      atomic: onReject !== "wait" && net.chance(0.3),
      adopt: net.chance(0.4),
      ttlSeconds: net.oneOf([undefined, undefined, 30]),
    };
  };
  const directory = (name) => service.fleet.directory(shardOf(keyOf(name)));
  const lease = () => ({ ttlSeconds: net.oneOf([undefined, 60]) });
  const backups = new Map();
  const target = ({ namespace, name, uid }) => ({ namespace, name, uid });
  return [
    (node) => post(node, somePods("p"), { ...terms(), source: "api", replace: net.chance(0.7) }),
    ...times(
      4,
      () => (node) =>
        post(node, net.chance(0.1) ? [] : somePods("p"), {
          ...terms(),
          source: net.chance(0.8) ? "git" : "ops",
          replace: true,
          synced: true,
        }),
    ),
    ...times(2, () => (node) => {
      const [victim, force] = [net.oneOf(node.records()), net.chance(0.1)];
      return victim && node.delete(target(victim), force);
    }),
    (node) => {
      // An upgrade that spells its ports anew, behind a newcomer.
      const old = net.oneOf(node.records().filter(({ synced }) => synced));
      const pods = [
        { ...net.oneOf(NARROW), name: "p5" },
        { ...net.oneOf(NARROW), name: old?.name },
      ];
      if (old && old.name !== "p5")
        return post(node, pods, { ...terms(), source: old.source, replace: true, synced: true });
    },
    (node) => {
      const [pod, phase] = [net.oneOf(node.records()), net.oneOf(["Running", "Succeeded"])];
      const onAnswer = () => {
        if (phase === "Succeeded") node.witness.saidEnded.add(pod.uid);
        net.count("Status");
      };
      const status = { phase, json: JSON.stringify({ phase }) };
      return (
        pod && node.call(({ writes }) => writes.writeStatus(target(pod), status), { onAnswer })
      );
    },
    (node) => {
      const pod = net.oneOf(node.records().filter(({ expiresAt }) => expiresAt));
      const onAnswer = () => net.count("Renewed");
      return (
        pod &&
        node.call(({ writes }) => writes.renew(target(pod), net.oneOf([undefined, 5])), {
          onAnswer,
        })
      );
    },
    (node) => {
      const reservedPorts = net.chance(0.7) ? [] : [{ ports: 80 + net.below(6) }];
      const spec = { reservedPorts, unschedulable: net.chance(0.2), drain: net.chance(0.5) };
      const patch = JSON.stringify({ spec, status: { allocatable: { pods: 6 + net.below(4) } } });
      return node.call(({ writes }) => writes.patchNode(patch));
    },
    (node) => {
      const part = backups.get(node);
      backups.set(node, node.backUp());
      // An old backup, over what the node has now. Bound pods would need the directory's part too.
      const pods = part?.pods.filter(
        ({ record: { state, name, reported } }) =>
          state !== "Terminating" && !reported && name.startsWith("p"),
      );
      if (!pods || net.chance(0.5)) return;
      const restored = new Set(pods.map(({ record }) => record.uid));
      const mayEnd = ({ name }) => pods.some(({ record }) => record.name === name);
      const { revision } = node.stored.ledger;
      const onAnswer = () => {
        for (const pod of node.records()) if (pod.serial > revision) node.witness.restore(pod);
      };
      node.run(({ writes }) => writes.restore({ ...part, pods }, { overwrite: true }), {
        restored,
        mayEnd,
        onAnswer,
      });
    },
    (node) => {
      // Replaces a placed pod through its node.
      const pod = net.oneOf(
        node
          .records()
          .filter(
            ({ attempt, state, reported }) => attempt && state !== "Terminating" && !reported,
          ),
      );
      if (!pod) return;
      const mayEnd = ({ uid }) => uid === pod.uid;
      const options = { source: "api", onReject: "fail", replace: true };
      const successor = { ...net.oneOf(SHAPES), name: pod.name };
      node.run(({ writes }) => writes.putPod(successor, { ...options, uid: pod.uid }), {
        asked: new Set([pod.name]),
        mayEnd,
      });
    },
    () => createAndPlace(service.fleet, somePods("s"), lease()),
    async () => {
      const { pods } = await createPods(service.fleet, somePods("s").slice(0, 1), lease());
      const entry = pods[0]?.metadata;
      if (entry)
        await Promise.all(
          times(2, () => directory(entry).bind({ ...target(entry), node: net.oneOf(nodes).name })),
        );
    },
    () => {
      const victim = net.oneOf([...service.entries.values()]);
      return victim && directory(victim).delete(target(victim), net.chance(0.2));
    },
  ];
}

/** Returns how often each kind of event came up. Throws if a promise is broken. */
export async function simulate(seed, steps) {
  const net = new Network(seed);
  const service = new Service(net, 3);
  const { nodes, keeper } = service;
  // Half of the runs have workloads.
  const keeps = seed % 2 === 0;
  const hosts = nodes.map((node) => new Host(node, net));
  const requests = [
    ...users(net, nodes, service),
    ...times(keeps ? 6 : 0, () => () => keeper.change()),
    ...times(seed % 4 === 0 ? 8 : 0, () => () => keeper.allocate()),
  ];
  const routine = [
    (host) => host.poll(),
    (host) => host.report(),
    ({ cluster }) => cluster.report(),
    ({ node }) => service.ringNode(node),
    () => service.ringDirectory(),
    ...times(keeps ? 2 : 0, () => () => keeper.ring()),
  ];
  const faults = [
    (host) => host.misbehave(),
    (host) => host.listen(),
    ({ node }) => node.restart(),
    ({ node }) => node.move(),
    ({ cluster }) => cluster.create(),
    ({ cluster }) => cluster.delete(),
    () => service.restartView(),
    () => keeper.restart(),
    () => service.restartDirectory(shardOf(`default/s${net.below(5)}`)),
    () => Object.assign(net, { now: net.now + net.oneOf([-20_000, 5_000, 40_000]) }),
    () => service.pass(net.oneOf([5_000, 40_000])),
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
      service.pass(net.below(200));
      const host = net.oneOf(hosts);
      if (net.queue.length > 0 && net.chance(net.queue.length > 30 ? 0.97 : 0.7)) net.deliverOne();
      else if (net.chance(0.6)) start(net.oneOf(routine), host);
      else if (net.chance(0.7)) start(net.oneOf(requests), host.node);
      else start(net.oneOf(faults), host);
    });
  }

  net.faulty = false;
  for (const host of hosts) host.skewMs = 0;
  const heal = async (minutes) => {
    for (let round = 0; round < 4 * minutes; round++) {
      service.pass(15_000);
      for (const host of hosts) for (const action of routine) start(action, host);
      for (await settle(); net.queue.length > 0; ) await step(() => net.deliverOne());
    }
    checkHealed(service, hosts);
    if (keeps) keeper.checkHealed();
  };
  if (keeps) keeper.finish();
  // Past any clock that ran ahead, and any lease, grace period and second try.
  await heal(15);
  if (keeps) {
    keeper.scale();
    await heal(5);
  }
  return net.counts;
}
