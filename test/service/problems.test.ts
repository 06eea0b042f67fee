import { env } from "cloudflare:workers";
import { describe, expect, onTestFinished, test } from "vitest";
import { shardOf } from "../../src/placement/shards";
import { api, newNode, restart, stopClock } from "../support/api";
import { breakMethod, lost, newFleet, ring } from "../support/fleet";
import { keptFleet } from "../support/kept";
import { list, pod, portClaim, seen, workload } from "../support/pods";
import { IndexShard, Workloads } from "../support/worker";

const all = async (options) => (await api("GET", "/v1/problems", undefined, options)).body.items;
const tokenFor = async (terms) => (await api("POST", "/v1/tokens", terms)).body.token;
const ago = (seconds) => new Date(Date.now() - 1000 * seconds).toISOString();

function ownNode() {
  const node = newNode();
  onTestFinished(() => node.call("DELETE", "?force=true"));
  const problems = async () => {
    await ring(node);
    return (await api("GET", `/v1/problems?node=${node.name}`)).body.items;
  };
  return { ...node, problems, reasons: async () => (await problems()).map(({ reason }) => reason) };
}

test("a healthy fleet has none, and a refusal is none", async () => {
  const node = ownNode();
  const { result } = await node.admit(list(pod("a", [80]), pod("b", [80])));
  await node.report({ pods: [seen(result)] });
  await ring(node);
  expect(await all()).toEqual([]);
});

test("a host's troubles come and go, and each keeps the time when it began", async () => {
  const advance = stopClock();
  const node = ownNode();
  const warn = (reason, message) => node.report({ warnings: [{ reason, message }] });
  await node.report({ pods: [] });
  await warn("Odd", "the fan is loud");
  const [first] = await node.problems();
  expect(first).toEqual({
    reason: "HostWarning",
    severity: "warning",
    object: { kind: "Node", name: node.name, node: node.name },
    since: "2100-01-01T00:00:00Z",
    message: expect.stringContaining("the fan is loud"),
    advice: expect.stringContaining(`describe node ${node.name}`),
  });
  advance(30);
  await node.admit(pod("a"));
  expect(await node.problems()).toEqual([first]);
  await warn("KubeletUnreadable", "cannot read the kubelet");
  expect(await node.reasons()).toEqual(["KubeletDown"]);
  advance(91);
  expect(await node.reasons()).toEqual(["NodeSilent", "KubeletDown"]);
  expect((await node.call("GET", "")).body.status.problems).toEqual(["NodeSilent", "KubeletDown"]);
  await node.report({ pods: [], warnings: [] });
  expect(await node.reasons()).toEqual([]);
});

test("a cluster that is no longer reported has no guard", async () => {
  const advance = stopClock();
  const node = ownNode();
  await node.report({ pods: [], cluster: {} }, "kubernetes");
  expect(await node.reasons()).toEqual([]);
  advance(121);
  expect(await node.reasons()).toEqual(["KubernetesGuardBroken"]);
});

test("two holders are named with their port, but not a container on its own claim", async () => {
  const node = ownNode();
  await node.admit(list(pod("a", [80]), portClaim("db", { name: "sql", hostPort: 5432 })));
  const running = (name, port) => ({
    ...pod(name, [port], { metadata: { uid: name } }),
    status: { phase: "Running" },
  });
  await node.report({ pods: [running("postgres", 5432)] }, "container-engine");
  expect(await node.problems()).toEqual([]);
  await node.report({ pods: [running("rogue", 80)] });
  expect(await node.problems()).toMatchObject([
    {
      reason: "PortHeldTwice",
      message: expect.stringMatching(/80\/TCP.*default\/a .*default\/rogue/),
    },
  ]);
  await node.report({ pods: [] });
  expect(await node.problems()).toEqual([]);

  // A delete stops no pod that the host has started by itself.
  await node.report({ pods: [running("one", 90), running("two", 90)] });
  await node.delete("two");
  expect(await node.reasons()).toEqual(["PortHeldTwice"]);
  await node.report({ pods: [running("one", 90)] });
  expect(await node.problems()).toEqual([]);
});

test("a pool is full once one protocol has no number left, and a waiter names its holder", async () => {
  const node = ownNode();
  await node.set({ spec: { portPools: { voice: "9000-9003" } } });
  const hold = (name, hostPort, protocol) =>
    node.admit(portClaim(name, { name: "p", hostPort, count: 2, protocols: [protocol] }));
  await hold("a", 9000, "TCP");
  await hold("b", 9002, "UDP");
  expect(await node.problems()).toEqual([]);
  await hold("c", 9000, "UDP");
  await node.admit(pod("late", [9001]), "onReject=wait");
  expect(await node.problems()).toMatchObject([
    {
      reason: "PodWaiting",
      message: expect.stringMatching(/default\/late.*9001\/TCP.*default\/a/),
    },
    { reason: "PoolFull", object: { kind: "Pool", name: "voice" } },
  ]);
});

describe("a crash loop", () => {
  const killed = () => ({
    reason: "OOMKilled",
    exitCode: 137,
    startedAt: ago(9),
    finishedAt: ago(1),
  });
  const inState = (state, more) => ({
    phase: "Running",
    containerStatuses: [
      { name: "app", restartCount: 8, state, lastState: { terminated: killed() }, ...more },
    ],
  });

  test.each(["agent", "kubernetes"])(
    "lasts through all its states, and ends by itself (%s)",
    async (reporter) => {
      const advance = stopClock();
      const node = ownNode();
      const running = pod("web", [80], { metadata: { uid: "u" } });
      const report = (status) => node.report({ pods: [{ ...running, status }] }, reporter);
      for (const status of [
        inState({ running: { startedAt: ago(0) } }, { ready: true }),
        inState({ terminated: killed() }),
        inState({ waiting: { reason: "CrashLoopBackOff" } }),
        inState({ running: {} }, { ready: true, lastState: {} }),
      ]) {
        await report(status);
        expect(await node.problems()).toMatchObject([
          {
            reason: "CrashLoop",
            since: "2100-01-01T00:00:00Z",
            message: expect.stringMatching(
              /default\/web.*80\/TCP.*8 restarts.*OOMKilled \(exit code 137\)/,
            ),
          },
        ]);
        expect((await node.pods())[0].status.crashLoop.exit).toBe("OOMKilled (exit code 137)");
        advance(20);
      }
      const up = inState({ running: { startedAt: ago(0) } }, { ready: true });
      for (let minutes = 0; minutes <= 5; minutes++, advance(60)) {
        await report(up);
        expect(await node.reasons()).toEqual(minutes < 5 ? ["CrashLoop"] : []);
      }
    },
  );

  test.each([
    ["one restart", () => inState({ running: { startedAt: ago(1) } }, { restartCount: 1 })],
    ["restarts of long ago", () => inState({ running: { startedAt: ago(3600) } })],
    [
      "a reboot after a long run",
      () =>
        inState(
          { running: { startedAt: ago(1) } },
          { lastState: { terminated: { ...killed(), startedAt: ago(9000) } } },
        ),
    ],
    [
      "an init container that got through",
      () => inState({ terminated: { exitCode: 0 } }, { ready: true }),
    ],
  ])("is not %s", async (_, status) => {
    const node = ownNode();
    const { result } = await node.admit(pod("web", [80]));
    await node.report({ pods: [seen(result, [], status())] });
    expect(await node.problems()).toEqual([]);
  });
});

describe("a workload", () => {
  const problemsOf = async ({ id }) =>
    (await all()).filter(({ object }) => object.namespace === id && object.kind === "Workload");

  test("that no node takes names the port and its holder, as a placement does", async () => {
    const fleet = await keptFleet(1);
    await fleet.nodes[0].admit(pod("squatter", [80]));
    await fleet.put({ replicas: 2, ports: [80] });
    await fleet.pass(12, 0.5);
    const held = /host port 80\/TCP on \S+ is held by pod default\/squatter/;
    expect(await problemsOf(fleet)).toMatchObject([
      { reason: "WorkloadUnavailable", severity: "critical", message: expect.stringMatching(held) },
    ]);
    expect((await fleet.status()).problems).toEqual(["WorkloadUnavailable"]);
    expect((await fleet.place(pod("other", [80]))).result.message).toMatch(held);
  });

  test("that its own old replica blocks is told what to change", async () => {
    const fleet = await keptFleet(1);
    await fleet.put({ replicas: 1, ports: [80] });
    await fleet.pass(12, 0.5);
    expect(await problemsOf(fleet)).toEqual([]);
    await fleet.put({ replicas: 1, ports: [80], image: "v2" });
    await fleet.pass(12, 0.5);
    expect(await problemsOf(fleet)).toMatchObject([
      {
        reason: "WorkloadStuck",
        message: expect.stringMatching(/80\/TCP.*own old replica.*maxUnavailable/),
      },
    ]);
    const { items } = (await api("GET", `${fleet.path}/pods`)).body;
    expect(items).toMatchObject([
      { spec: { nodeName: fleet.nodes[0].name }, status: { state: "Running" } },
    ]);
  });

  test.each([
    ["WorkloadUnavailable", { replicas: 1, image: "bad", paused: true }],
    ["WorkloadMatchesNoNode", { kind: "DaemonSet", pod: { nodeSelector: { no: "where" } } }],
  ])("is %s", async (reason, spec) => {
    const fleet = await keptFleet(1);
    await fleet.put(spec);
    await fleet.pass(12, 0.5);
    expect(await problemsOf(fleet)).toMatchObject([{ reason }]);
  });
});

test("a lost ledger is lost in every list, until it is given up", async () => {
  const node = ownNode();
  await node.admit(pod("a", [80]));
  await node.inside((_, { storage }) => storage.deleteAll());
  await node.restart();
  expect((await node.call("GET", "")).status).toBe(503);
  expect(await node.reasons()).toEqual(["NodeLost"]);
  const { items } = (await api("GET", "/v1/nodes")).body;
  expect(items.find(({ metadata }) => metadata.name === node.name).status.problems).toEqual([
    "NodeLost",
  ]);
  expect((await api("GET", "/v1/metrics")).text).toContain(
    'problems{reason="NodeLost",severity="critical"} 1\n',
  );
  await node.call("DELETE", "?force=true");
  expect(await all()).toEqual([]);
});

test("a node whose summary is from an earlier release is asked again", async () => {
  const node = ownNode();
  breakMethod(IndexShard, "publish", (real, { content }, rewrite) => {
    if (content && !rewrite) content.details.problems = undefined;
    return real();
  });
  await node.report({ observedAt: ago(3600) });
  await ring(node);
  await restart(env.FLEET_INDEX, `${shardOf(node.name)}`);
  expect(await node.reasons()).toEqual(["NodeSilent"]);
});

test("a shard that fails is a problem, and a partial list names it", async () => {
  for (const method of ["listProblems", "listWorkloads"]) {
    let calls = 0;
    breakMethod(Workloads, method, (real) => (calls++ % 16 === 0 ? lost() : real()));
  }
  expect(await all()).toMatchObject([{ reason: "Unanswered", object: { kind: "Service" } }]);
  expect((await api("GET", "/v1/workloads")).status).toBe(503);
  expect((await api("GET", "/v1/workloads?partial=true")).body.metadata.unanswered).toEqual([
    expect.stringContaining("of the pod directory"),
  ]);
});

test("a token sees only the problems of its node, or of its namespace", async () => {
  const [a, b] = [ownNode(), ownNode()];
  for (const node of [a, b]) {
    await node.admit(list(pod("first", [80]), pod("late", [80])), "onReject=wait");
    await ring(node);
  }
  const token = await tokenFor({ role: "node", node: a.name });
  expect(await all({ token })).toMatchObject([{ object: { node: a.name } }]);
  expect((await api("GET", `/v1/problems?node=${b.name}`, undefined, { token })).status).toBe(403);
  await a.call("DELETE", "/tokens");
  expect((await api("GET", "/v1/problems", undefined, { token })).status).toBe(401);
  expect(
    await all({ token: await tokenFor({ role: "ports", namespace: "default" }) }),
  ).toHaveLength(2);
  expect(await all({ token: await tokenFor({ role: "ports", namespace: "other" }) })).toEqual([]);
});

test("refusals count replicas, show a port that is free now, and end with a delete or a grant elsewhere", async () => {
  const advance = stopClock();
  const { nodes, id } = await newFleet(2);
  const [here, there] = nodes;
  const admit = (node, body) => node.admit(body, `namespace=${id}`);
  await admit(there, pod("everywhere", [80]));
  advance(0.01);
  await admit(here, pod("holder", [80]));
  await admit(here, workload("Deployment", "web", [80], { replicas: 40 }));
  await admit(here, list(...["deleted", "moved", "everywhere"].map((name) => pod(name, [80]))));
  await admit(here, pod("neighbour", [81]));
  await here.call("DELETE", `/pods/${id}/deleted`);
  advance(0.01);
  await admit(there, pod("moved", [82]));
  for (const node of nodes) await ring(node);
  const { items } = (await api("GET", "/v1/refusals?reason=hostport")).body;
  const conflicts = [{ hostPort: 80, holder: { name: "holder" }, freePort: 82 }];
  expect(items.filter(({ namespace }) => namespace === id)).toMatchObject([
    { name: "everywhere", pods: 1, conflicts },
    { name: expect.stringMatching(/^web-/), pods: 40, conflicts },
  ]);
});

test("the fleet is searched for a pod without ports, and for a container by its name in Docker", async () => {
  const node = ownNode();
  await node.admit(pod("quiet-worker"));
  const db = pod("db", [5432], { metadata: { uid: "c1" }, container: { name: "shop_sql_1" } });
  await node.report({ pods: [{ ...db, status: { phase: "Running" } }] }, "container-engine");
  await ring(node);
  const found = async (name) => (await api("GET", `/v1/fleet/pods?name=${name}`)).body.items;
  expect(await found("QUIET-w")).toEqual([
    { namespace: "default", name: "quiet-worker", node: node.name, state: "Granted" },
  ]);
  expect(await found("shop_sql")).toMatchObject([{ name: "db", container: "shop_sql_1" }]);
});
