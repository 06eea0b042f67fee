import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { NodeCache } from "../../src/kube-sync/node-cache";
import { mutate } from "../../src/kube-sync/picking/mutation";
import { Picker } from "../../src/kube-sync/picking/picker";
import { PodCache } from "../../src/kube-sync/pod-cache";
import { portsOf } from "../../src/kube-sync/pods";
import { readPortRules } from "../../src/kube-sync/port-rules";
import { pod, times } from "../support/pods";
import { folder } from "../support/processes";

/** The end-to-end tests have the service and the cluster. `nodes` are labels by name. */
function cluster(labelsByName, rules = {}, beside = []) {
  const nodes = new NodeCache(readPortRules(`${folder({ rules: JSON.stringify(rules) })}/rules`), {
    onList() {},
    onChange() {},
  });
  nodes.onList(
    Object.entries(labelsByName).map(([name, labels]) => ({ metadata: { name, labels } })),
  );
  const cache = new PodCache(() => {});
  const client = {
    besideCluster: async () => ({ items: beside }),
    offerTickets: async () => ({ version: "", missed: [] }),
  };
  const world = {
    picker: new Picker(nodes, cache, client),
    reporter: { nodes, cache, requireView() {} },
  };
  const store = (object) =>
    cache.onEvent("ADDED", {
      ...object,
      metadata: { ...object.metadata, uid: crypto.randomUUID() },
    });
  async function admit(written) {
    const { patch = [] } = await mutate(world, { namespace: "default" }, written);
    const result = structuredClone(written);
    for (const { path, value } of JSON.parse(JSON.stringify(patch))) {
      const keys = path.split("/").slice(1);
      keys.slice(0, -1).reduce((parent, key) => parent[key], result)[keys.at(-1)] = value;
    }
    return result;
  }
  return {
    store,
    admit,
    hold: (nodeName, ports, spec) => store(pod("holder", ports, { spec: { nodeName, ...spec } })),
  };
}

const asking = (requests, spec = {}, ports) =>
  pod("a", [], {
    metadata: { annotations: { "portledger/ports": `[${requests}]` } },
    spec,
    container: { ports },
  });
const numberOf = ({ metadata }, name = "game") =>
  Number(metadata.annotations[`portledger/port-${name}`]);
const termsOf = ({ spec }) =>
  spec.affinity?.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms.map(
    ({ matchExpressions, matchFields }) =>
      [...matchExpressions, ...matchFields]
        .map(({ key, operator, values }) => `${key} ${operator} ${values}`)
        .join("; "),
  );
const PAIR = "{name: game, pool: 7000-7001}";

describe("the number", () => {
  test("fills every node's pool evenly, whether or not the earlier pods are stored yet", () =>
    fc.assert(
      fc.asyncProperty(
        fc.integer({ min: 1, max: 3 }),
        fc.integer({ min: 1, max: 3 }),
        fc.integer({ min: 1, max: 2 }),
        fc.infiniteStream(fc.boolean()),
        async (size, blocks, count, isStored) => {
          const { admit, store } = cluster(Object.fromEntries(times(size, (i) => [`n${i}`, {}])));
          const numbers = [];
          for (let i = 0; i < size * blocks; i++) {
            const made = await admit(
              asking(`{name: game, count: ${count}, pool: 7000-${6999 + blocks * count}}`),
            );
            if (isStored.next().value) store(made);
            numbers.push(numberOf(made));
          }
          expect(numbers.sort()).toEqual(
            times(size * blocks, (i) => 7000 + count * Math.floor(i / size)),
          );
        },
      ),
      { seed: 24, numRuns: 30 },
    ));

  test("is the one that is free on most of the nodes that the pod can run on", async () => {
    const { admit, hold } = cluster({ a: { zone: "1" }, b: { zone: "2" }, c: { zone: "2" } });
    hold("a", [7001]);
    for (const node of ["b", "c"]) hold(node, [7000]);
    expect(numberOf(await admit(asking(PAIR, { nodeSelector: { zone: "1" } })))).toBe(7000);
    expect(numberOf(await admit(asking(PAIR)))).toBe(7001);
  });

  test("in a full pool is one whose holder can be preempted, and never a reserved one", async () => {
    const { admit, hold } = cluster({ a: {} }, { reservations: [{ ports: 6999 }] });
    hold("a", [7000], { priority: 100 });
    hold("a", [7001], { priority: 1 });
    expect(numberOf(await admit(asking("{name: game, pool: 6999-7001}", { priority: 50 })))).toBe(
      7001,
    );
    await expect(admit(asking(PAIR, { nodeName: "a" }))).rejects.toThrow(
      /PortRangeExhausted.*on a/,
    );
    await expect(admit(asking("{name: game, pool: 6999}"))).rejects.toThrow(/PortRangeExhausted/);
    await expect(admit(asking("{name: game, pool: typo}"))).rejects.toThrow(/no pool typo/);
  });
});

describe("the spec", () => {
  const portsIn = ({ spec }) =>
    spec.containers[0].ports.map(
      ({ name = "-", containerPort, hostPort, protocol = "TCP" }) =>
        `${name} ${hostPort}:${containerPort}/${protocol}`,
    );

  test.each([
    [PAIR, false, undefined, ["game 7000:7000/TCP"]],
    [PAIR, false, [{ name: "game", containerPort: 80 }], ["game 7000:80/TCP"]],
    [PAIR, true, [{ name: "game", containerPort: 80, hostPort: 80 }], ["game 7000:7000/TCP"]],
    [PAIR, false, [{ containerPort: 80, hostPort: 7000 }], ["- 7000:80/TCP", "game 7001:7001/TCP"]],
    [
      PAIR,
      false,
      [{ name: "metrics", containerPort: 7000 }],
      ["metrics undefined:7000/TCP", "game 7001:7001/TCP"],
    ],
    ["{name: a-name-that-is-long, pool: 7000-7001}", false, [], ["- 7000:7000/TCP"]],
    [
      "{name: game, pool: 7000-7001, count: 2, protocols: [TCP, UDP]}",
      false,
      [
        { name: "game", containerPort: 80 },
        { name: "voice", containerPort: 80, protocol: "UDP" },
      ],
      ["game 7000:80/TCP", "voice 7000:80/UDP", "- 7001:81/TCP", "- 7001:81/UDP"],
    ],
    ["{name: game, pool: 7000-9999, count: 2000}", true, [], ["game 7000:7000/TCP"]],
  ])("of %s, hostNetwork %s, with %j", async (request, hostNetwork, ports, expected) => {
    const { admit } = cluster({ a: {} });
    const made = await admit(asking(request, { hostNetwork }, ports));
    expect([portsIn(made), portsOf(made).picks]).toEqual([expected, []]);
    expect(await admit(made)).toEqual(made);
  });

  test.each([
    [undefined, "game 7001:7001/TCP"],
    [[{ name: "game", containerPort: 7000 }], "game 7001:7000/TCP"],
  ])("of a copy has a number of its own, with %j", async (ports, expected) => {
    const { admit, store } = cluster({ a: {} });
    const first = await admit(asking(PAIR, {}, ports));
    store(first);
    expect(portsIn(await admit(first))).toEqual([expected]);
  });

  test.each([
    [`{name: ${"a".repeat(59)}}`, /over 58 characters/],
    ["{name: a, count: 2000}", /need hostNetwork/],
    ["{name: game, protocols: [UDP]}", /game must have a protocol.*UDP/],
    ["{name: game}", /has a hostIP/, { hostIP: "127.0.0.1" }],
    ["{name: game}", /cannot have a hostPort/, { hostPort: 8080 }],
    ["{name: game, count: 2}, {name: next}", /would publish "next"/],
  ])("cannot have %s", async (request, why, more = {}) => {
    const next = { name: "next", containerPort: 81 };
    const written = asking(request, {}, [{ name: "game", containerPort: 80, ...more }, next]);
    await expect(cluster({ a: {} }).admit(written)).rejects.toThrow(why);
  });
});

describe("the affinity", () => {
  const held = (name, hostPort) => ({
    ...{ name, pools: {}, reserved: [] },
    held: [{ protocol: "TCP", hostIP: "0.0.0.0", hostPort, count: 1 }],
  });

  test("goes by labels for the chart's values, also where there is no node yet", async () => {
    const { admit } = cluster(
      { a: {} },
      {
        pools: [{ name: "games", ports: "7000-7001", nodeSelector: { role: "game" } }],
        reservations: [{ ports: 80, nodeSelector: { role: "edge", zone: "1" } }],
      },
    );
    const made = await admit(asking("{name: game, pool: games}"));
    expect([numberOf(made), termsOf(made), await admit(made)]).toEqual([
      7000,
      ["role In game"],
      made,
    ]);
    expect(termsOf(await admit(pod("a", [80])))).toEqual(["role NotIn edge", "zone NotIn 1"]);
    expect(termsOf(await admit(pod("a", [81])))).toBeUndefined();
  });

  test("adds to the pod's own, and leaves out a holder that may go only if another node is left", async () => {
    const { admit } = cluster({ a: { x: "1" }, b: { x: "1" } }, {}, [held("a", 80)]);
    const nodeSelectorTerms = [
      {},
      { matchExpressions: [{ key: "x", operator: "In", values: ["1"] }] },
    ];
    const affinity = {
      nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } },
    };
    expect(termsOf(await admit(pod("a", [80], { spec: { affinity } })))).toEqual([
      "x In 1; metadata.name NotIn a",
    ]);
    const alone = cluster({ a: {} }, {}, [held("a", 80)]);
    expect(termsOf(await alone.admit(pod("a", [80])))).toBeUndefined();
  });

  test("keeps a pod to the nodes that have its pool, a DaemonSet's too", async () => {
    const stated = {
      name: "a",
      pools: { own: { first: 6000, last: 6000 } },
      reserved: [],
      held: [],
    };
    const pools = [{ name: "games", ports: 7000, nodeSelector: { role: "game" } }];
    const { admit } = cluster({ a: {}, b: {} }, { pools }, [stated]);
    const made = await admit(asking("{name: game, pool: own}"));
    expect([termsOf(made), await admit(made)]).toEqual([["metadata.name In a"], made]);
    const nodeSelectorTerms = [
      { matchFields: [{ key: "metadata.name", operator: "In", values: ["b"] }] },
    ];
    const daemon = asking("{name: game, pool: games}", {
      affinity: {
        nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } },
      },
    });
    daemon.metadata.ownerReferences = [{ kind: "DaemonSet", name: "d", controller: true }];
    expect(termsOf(await admit(daemon))).toEqual(["role In game; metadata.name In b"]);
  });

  test("leaves out a node where an earlier release has picked the port", async () => {
    const { admit, store } = cluster({ a: {}, b: {} });
    const old = asking(PAIR, { hostNetwork: true, nodeName: "a" });
    old.metadata.annotations["portledger/port-game"] = "7000";
    store(old);
    expect(termsOf(await admit(pod("a", [7000])))).toEqual(["metadata.name NotIn a"]);
    expect(numberOf(await admit(asking(PAIR)))).toBe(7001);
  });
});
