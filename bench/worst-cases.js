// Each case gets a scale of 0.1 or 1, and functions that prepare a request to a node of its own.

import { setTimeout as pause } from "node:timers/promises";
import { claim, list, pod, times } from "./harness.js";

const BOTH = ["TCP", "UDP"];
const many = (count, make) => list(times(count, make));
const report = (parts) => ({ observedAt: new Date().toISOString(), ...parts });
const picks = (count, make) => times(count, (i) => ({ name: `x${i}`, ...make(i) }));
const listeners = (count, make) => report({ listeners: times(count, make) });
const cpu = (amount) => ({ resources: { requests: { cpu: `${amount}m` } } });
const node = (i, more) => ({
  kind: "Node",
  metadata: { name: `n${i}`, labels: { id: `${i}` } },
  ...more,
});
const withPorts = (name, ports, more) => ({
  kind: "Pod",
  metadata: { name, uid: name },
  spec: {
    hostNetwork: true,
    containers: [
      { name: "a", image: "a", ports: ports.map((containerPort) => ({ containerPort })), ...more },
    ],
  },
});
const deployment = (replicas, spec) => ({
  kind: "Deployment",
  metadata: { name: "d" },
  spec: { replicas, template: { spec: pod("d", 80, spec).spec } },
});
const affinity = (terms) => ({
  nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: terms } },
});
const hostname = (value) => ({ key: "kubernetes.io/hostname", operator: "In", values: [value] });

/** A node at its limits: 20,000 pods with 100,000 claims. */
const fill = (scale, post) =>
  times(4, (part) =>
    post(
      "/pods",
      many(5000 * scale, (i) => {
        const [protocol, first] = [BOTH[part % 2], 1 + 5 * i + 25_000 * (part >> 1)];
        return claim(
          `p${part}-${i}`,
          ...picks(5, (j) => ({ hostPort: first + j, protocols: [protocol] })),
        );
      }),
    ),
  );

/** Leases that are admitted with `waiters` behind them, and lapse together. */
function lapsing(leases, waiters, { get, post }) {
  let due;
  const lease = async () => {
    const { results } = JSON.parse(await post("/pods?ttlSeconds=4", leases)());
    due = Date.parse(results[0].expiresAt);
  };
  return {
    before: [lease, post("/pods?onReject=wait", waiters), () => pause(due - Date.now())],
    async run() {
      await get("/pods?limit=1")();
      // It competes with the waiters, so it is answered only once they have had their turn.
      return post("/pods?dryRun=true", claim("late", { name: "x", hostPort: 20_000 }))();
    },
  };
}

export const CASES = {
  "5,000 leases lapse for 5,000 waiters": (scale, calls) => {
    const pool = `20000-${19_999 + 5000 * scale}`;
    const [leases, waiters] = ["l", "w"].map((stem) =>
      many(5000 * scale, (i) => claim(`${stem}${i}`, { name: "x", protocols: BOTH, pool })),
    );
    return lapsing(leases, waiters, calls);
  },
  "3 leases lapse for 60 waiters of 1,024 picks": (scale, calls) => {
    const wide = (name) => claim(name, ...picks(1024, () => ({ pool: "20000-23500" })));
    return lapsing(
      many(3, (i) => wide(`l${i}`)),
      many(60 * scale, (i) => wide(`w${i}`)),
      calls,
    );
  },
  "60 pods of 1,024 picks that cannot be packed": (scale, { post }) => ({
    run: post(
      "/pods",
      many(60 * scale, (i) =>
        claim(`p${i}`, ...picks(1024, (j) => ({ pool: "1-9000", count: 1 + ((i + j) % 20) }))),
      ),
    ),
  }),
  "1,000 refused blocks between 5,000 listeners": (scale, { post, put }) => ({
    before: [
      put(
        "/reports/agent",
        listeners(5000 * scale, (i) => ({ hostPort: 20_000 + 2 * i })),
      ),
    ],
    run: post(
      "/pods",
      many(1000 * scale, (i) =>
        claim(`p${i}`, { name: "x", count: 2, pool: `20000-${19_999 + 10_000 * scale}` }),
      ),
    ),
  }),
  "5,000 picks behind alternating TCP and UDP listeners": (scale, { post, put }) => ({
    before: [
      put(
        "/reports/agent",
        listeners(10_000 * scale, (i) => ({ hostPort: 20_000 + i, protocol: BOTH[i % 2] })),
      ),
    ],
    run: post(
      "/pods",
      many(5000 * scale, (i) =>
        claim(`p${i}`, { name: "x", protocols: BOTH, pool: "20000-32000" }),
      ),
    ),
  }),
  "the same, each in a pool of its own": (scale, { post, put }) => ({
    before: [
      put(
        "/reports/agent",
        listeners(10_000 * scale, (i) => ({ hostPort: 20_000 + i, protocol: BOTH[i % 2] })),
      ),
    ],
    run: post(
      "/pods",
      many(5000 * scale, (i) =>
        claim(`p${i}`, { name: "x", protocols: BOTH, pool: `20000-${32_000 + i}` }),
      ),
    ),
  }),
  "5,000 pods adopt 10,000 listeners each": (scale, { post, put }) => ({
    before: [
      put(
        "/reports/agent",
        listeners(10_000 * scale, (i) => ({ hostPort: 1 + i })),
      ),
    ],
    run: post(
      "/pods?adopt=true",
      many(5000 * scale, (i) =>
        claim(`p${i}`, {
          name: "x",
          hostPort: 1,
          count: 10_000,
          hostIP: `10.0.${i >> 8}.${i & 255}`,
        }),
      ),
    ),
  }),
  "5,000 pods with 100,000 claims": (scale, { post }) => ({
    run: post(
      "/pods",
      many(5000 * scale, (i) =>
        withPorts(
          `p${i}`,
          times(20, (j) => 1 + ((20 * i + j) % 65_000)),
        ),
      ),
    ),
  }),
  "a report of 20,000 pods of one name and port": (scale, { put }) => ({
    run: put(
      "/reports/agent",
      report({
        pods: times(20_000 * scale, (i) => ({
          ...withPorts("p", [80]),
          metadata: { name: "p", uid: `u${i}` },
        })),
      }),
    ),
  }),
  "a sync that drops 20,000 pods": (scale, { post, put }) => ({
    before: times(4, (part) =>
      post(
        "/pods?source=git",
        many(5000 * scale, (i) => pod(`p${part}-${i}`, 1 + 5000 * part + i)),
      ),
    ),
    run: put("/sources/git", list([])),
  }),
  "a change to a node at its limits": (scale, { post, put }) => ({
    before: fill(scale, post),
    run: put("", { spec: { reservedPorts: times(1024 * scale, () => ({ ports: "1-65535" })) } }),
  }),
  "a node at its limits wakes": (scale, { get, post }) => ({
    before: [...fill(scale, post), () => pause(20_000)],
    run: get("/pods?limit=1"),
  }),
  "the ports of a node at its limits": (scale, { get, post }) => ({
    before: fill(scale, post),
    run: get("/v1/ports?holder=nobody"),
  }),
  "a node of 64 pools and 1,024 reservations over 10,000 listeners": (scale, { get, put }) => ({
    before: [
      put(
        "/reports/agent",
        listeners(10_000 * scale, (i) => ({ hostPort: 1 + 2 * i })),
      ),
      put("", {
        spec: {
          portPools: Object.fromEntries(times(64, (i) => [`p${i}`, `1-${60_000 + i}`])),
          reservedPorts: times(1024 * scale, () => ({
            ports: "1-20000",
            protocols: ["TCP"],
            hostIP: "10.0.0.1",
          })),
        },
      }),
    ],
    run: get(""),
  }),
  "a check of 5,000 pinned replicas that contradict themselves": (scale, { post }) => ({
    run: post(
      "/v1/check",
      deployment(5000 * scale, {
        nodeSelector: { "kubernetes.io/hostname": "a" },
        affinity: affinity(times(30, () => ({ matchExpressions: [hostname("b")] }))),
      }),
    ),
  }),
  "a check of 5,000 pods on one port, each pinned apart": (scale, { post }) => ({
    run: post(
      "/v1/check",
      many(5000 * scale, (i) => pod(`p${i}`, 80, { nodeSelector: { host: `${i}` } })),
    ),
  }),
  "a check of 2,000 nodes by 2,000 pods that are too large": (scale, { post }) => ({
    run: post(
      "/v1/check",
      list([
        ...times(2000 * scale, (i) => node(i, { status: { allocatable: { cpu: "1" } } })),
        ...times(2000 * scale, (i) => withPorts(`p${i}`, [1000 + i], cpu(2000 + i))),
      ]),
    ),
  }),
  "the same, with no two nodes alike": (scale, { post }) => ({
    run: post(
      "/v1/check",
      list([
        ...times(2000 * scale, (i) => node(i, { status: { allocatable: { cpu: `${1 + i}m` } } })),
        ...times(2000 * scale, (i) => withPorts(`p${i}`, [1000 + i], cpu(3000 + i))),
      ]),
    ),
  }),
  "a check of 2,000 taints against 2,000 tolerations, 5,000 times": (scale, { post }) => ({
    run: post(
      "/v1/check",
      list([
        node(0, { spec: { taints: times(2000, (i) => ({ key: `t${i}`, effect: "NoSchedule" })) } }),
        deployment(5000 * scale, {
          tolerations: times(2000, (i) => ({ key: `t${i}`, operator: "Exists" })),
        }),
      ]),
    ),
  }),
  "a check of 97 Compose services of 1,024 ports": (scale, { post }) => ({
    run: post("/v1/check", {
      services: Object.fromEntries(
        times(97 * scale, (i) => [
          `s${i}`,
          { ports: times(1024, (j) => `10.0.0.${i}:${1 + j}:80`) },
        ]),
      ),
    }),
  }),
  "a report of annotations that each stand for 600,000 values": (scale, { put }) => {
    const bomb = `[&a [${"0,".repeat(80)}], &b [${"*a,".repeat(80)}], [${"*b,".repeat(80)}]]`;
    const metadata = (i) => ({
      name: `p${i}`,
      uid: `u${i}`,
      annotations: { "portledger/ports": bomb },
    });
    return {
      run: put(
        "/reports/agent",
        report({ pods: times(4000 * scale, (i) => ({ metadata: metadata(i) })) }),
      ),
    };
  },
  "a pod with 300,000 unknown keys": (scale, { post }) => ({
    run: post(
      "/v1/check",
      pod("p", 80, Object.fromEntries(times(300_000 * scale, (i) => [`k${100_000 + i}`, 0]))),
    ),
  }),
  "4 pods of 30,000 containers": (scale, { post }) => ({
    run: post(
      "/pods",
      many(4, (i) =>
        pod(`p${i}`, 80, {
          containers: times(30_000 * scale, (j) => ({ name: `c${j}`, image: "a" })),
        }),
      ),
    ),
  }),
  "an extender call for 20,000 nodes": (scale, { post }) => ({
    run: post("/v1/kubernetes/extender/filter", {
      Pod: withPorts(
        "p",
        times(1024, (i) => 1 + 2 * i),
      ),
      NodeNames: times(20_000 * scale, (i) => `n${i}`),
    }),
  }),
  "a placement of 5,000 different pods that none of 200 nodes takes": (
    scale,
    { name, post, put },
  ) => ({
    before: times(200, (i) => put(`/v1/nodes/n${i}`, { status: { allocatable: { cpu: "1" } } })),
    run: post(
      "/v1/placements",
      many(5000 * scale, (i) => withPorts(`${name}-${i}`, [80], cpu(2000 + i))),
    ),
  }),
};
