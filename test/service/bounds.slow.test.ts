import { env } from "cloudflare:workers";
import { expect, onTestFinished, test, vi } from "vitest";
import { api, newNode, stopClock } from "../support/api";
import { asOneRequest, limits } from "../support/cloudflare-limits";
import { newFleet, ring } from "../support/fleet";
import { node as described, list, pod, portClaim, seen, times, workload } from "../support/pods";

const long = (stem) => stem.padEnd(240, "x");

async function everyPort(query) {
  const items = [];
  let token = "";
  do {
    const { body } = await api("GET", `/v1/ports?${query}&continue=${token}`);
    items.push(...body.items);
    token = body.metadata.continue;
  } while (token);
  return items;
}

test("the harness notices each limit of Cloudflare", async () => {
  await newNode().inside(
    (_, { storage }) => void storage.sql.exec("SELECT length(?)", "é".repeat(1_000_001)),
  );
  asOneRequest(() => {
    for (let i = 0; i <= 10_000; i++) env.NODE_LEDGER.getByName("x");
    console.warn(" ".repeat(256_001));
  });
  expect([...limits.broken]).toEqual(["rowBytes", "calls", "logBytes"]);
  limits.broken.clear();
});

test("past the budget a request is refused, and changes nothing", async () => {
  const node = newNode();
  await node.report({ listeners: times(10_000, (i) => ({ hostPort: 1 + i })) });
  const before = await node.revision();
  const wide = (i) =>
    portClaim(`p${i}`, {
      name: "x",
      hostPort: 1,
      count: 10_000,
      hostIP: `10.0.${i >> 8}.${i & 255}`,
    });
  const { body } = await node.admit(times(1000, wide), "adopt=true");
  expect(body).toMatchObject({
    code: 413,
    message: expect.stringContaining("more work"),
    details: { causes: [{ reason: "OverBudget" }] },
  });
  expect([await node.revision(), (await node.admit(wide(0), "adopt=true")).status]).toEqual([
    before,
    201,
  ]);
});

const bomb = `[&a [${"0,".repeat(80)}], &b [${"*a,".repeat(80)}], [${"*b,".repeat(80)}]]`;
const resources = { limits: Object.fromEntries(times(200, (i) => [`${long("a")}/r${i}`, 1])) };

test.each([
  [
    "taints against tolerations",
    "POST",
    "/v1/check",
    [
      described("n", { taints: times(2000, (i) => ({ key: `t${i}`, effect: "NoSchedule" })) }),
      workload(
        "Deployment",
        "d",
        [],
        { replicas: 5000 },
        { tolerations: times(2000, (i) => ({ key: `t${i}`, operator: "Exists" })) },
      ),
    ],
  ],
  [
    "an answer of 250 MB",
    "POST",
    "/v1/check",
    [
      described("n", { allocatable: { cpu: 1 } }),
      workload(
        "Deployment",
        "d",
        [],
        { replicas: 5000 },
        { containers: [{ name: "a", image: "a", resources }] },
      ),
    ],
  ],
  [
    "aliases in annotations",
    "PUT",
    "/v1/nodes/bombed/reports/agent",
    {
      observedAt: "2026-01-01T00:00:00Z",
      pods: times(100, (i) =>
        seen({ name: "p", uid: `u${i}` }, [], {}, { "portledger/ports": bomb }),
      ),
    },
  ],
  [
    "a filter of 20,001 nodes",
    "POST",
    "/v1/kubernetes/extender/filter",
    { Pod: pod("p", [80]), NodeNames: times(20_001, String) },
  ],
])("%s: refused at a limit", async (_, method, path, body) => {
  expect((await api(method, path, body)).text).toMatch(/RequestEntityTooLarge/);
});

test("the line of an error is found behind merges that branch 2^40 ways", async () => {
  const merges = times(40, (i) => `a${i + 1}: &a${i + 1} {<<: [*a${i}, *a${i}]}`).join("\n");
  const { status } = await api("POST", "/v1/check", `kind: Pod\na0: &a0 {}\n${merges}\n<<: *a40\n`);
  expect(status).toBe(422);
});

test("a backlog is worked off in turns, outlasts a restart, and lets nobody past a waiter", async () => {
  const [node, advance] = [newNode(), stopClock()];
  const claims = (stem) =>
    times(5000, (i) =>
      portClaim(`${stem}${i}`, { name: "x", protocols: ["TCP", "UDP"], pool: "20000-24999" }),
    );
  await node.admit(claims("l"), "ttlSeconds=5");
  await node.admit(claims("w"), "onReject=wait");
  advance(5);
  const waiting = async () => (await node.call("GET", "")).body.status.pods.waiting;
  expect(await waiting()).toBeGreaterThan(0);
  await node.restart();
  expect((await node.admit(pod("unrelated", [80]))).status).toBe(201);
  const late = node.admit(pod("late", [24_999]));
  while ((await waiting()) > 0) await ring(node);
  expect((await late).result.conflicts[0].holder.name).toMatch(/^w/);
});

test("a node at its limits fits its rows, and all its ports are listed and filtered", async () => {
  const node = newNode(long("big"));
  const portPools = Object.fromEntries(times(30_000, (i) => [`p${i}`, "1"]));
  const allocatable = Object.fromEntries(times(6_000, (i) => [`r${i}`, "1e99"]));
  expect((await node.set({ spec: { portPools }, status: { allocatable } })).status).toBe(201);
  const listeners = times(10_000, (i) => ({
    hostPort: 1 + i,
    protocol: "SCTP",
    hostIP: "1111:2222:3333:4444:5555:6666:7777:8888",
    process: long("p"),
  }));
  await node.report({ listeners, warnings: times(50, (i) => `${i}${"😀".repeat(200)}`) });
  await node.admit(
    times(36, (i) =>
      pod(
        long(`p${i}`),
        times(1000, (j) => 1 + 1000 * i + j),
      ),
    ),
  );
  await ring(node);
  const before = (await node.call("GET", "")).text;
  await node.restart();
  expect((await node.call("GET", "")).text).toBe(before);
  const own = (await everyPort("")).filter((held) => held.node === node.name);
  expect(new Set(own.map(({ protocol, hostPort }) => protocol + hostPort)).size).toBe(46_000);
  expect([own.length, (await everyPort("holder=default/p35x")).length]).toEqual([46_000, 1000]);
  const { body } = await api("POST", "/v1/kubernetes/extender/filter", {
    Pod: pod("p", [35_999, 36_000]),
    NodeNames: [node.name],
  });
  expect(body.FailedNodes[node.name]).toContain("default/p35x");
  await node.call("DELETE", "?force=true");
}, 120_000);

test("39 names that all of 100 nodes have are refused in a few hundred calls", async () => {
  const fleet = await newFleet(100);
  const pods = times(39, (i) => pod(`p${i}`));
  for (const node of fleet.nodes) await node.admit(list(...pods), `namespace=${fleet.id}`);
  const calls = vi.spyOn(Object.getPrototypeOf(env.NODE_LEDGER), "getByName");
  onTestFinished(() => calls.mockRestore());
  const { results } = await fleet.place(pods);
  expect(results.map(({ nodesByReason }) => nodesByReason.AlreadyExists)).toEqual(
    times(39, () => 100),
  );
  expect(calls.mock.calls.length).toBeLessThan(600);
}, 120_000);
