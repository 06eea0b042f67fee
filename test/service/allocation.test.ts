import { expect, test, vi } from "vitest";
import { api } from "../support/api";
import { breakMethod, lost } from "../support/fleet";
import { keptFleet } from "../support/kept";
import { asListed, times } from "../support/pods";
import { LedgerWrites } from "../support/worker";

async function warmPool(nodes, replicas, options, spec) {
  const fleet = await keptFleet(nodes, options);
  await fleet.put({ replicas, ...spec });
  await fleet.pass(8);
  const allocate = (body, more) => api("POST", `${fleet.path}/allocations`, body, more);
  return {
    ...fleet,
    allocate,
    podPath: ({ node, namespace, name }) => `/v1/nodes/${node}/pods/${namespace}/${name}`,
    sessions: async () =>
      (await fleet.replicas())
        .filter(({ allocated, state }) => allocated && state !== "Terminating")
        .map(({ name }) => name),
  };
}

test("callers that race get one replica each, the rest a 409, and the pool fills again", async () => {
  const { allocate, pass, status } = await warmPool(2, 4);
  const answers = await Promise.all(times(6, () => allocate()));
  expect(answers.map((each) => each.status).sort()).toEqual([201, 201, 201, 201, 409, 409]);
  expect(new Set(answers.flatMap(({ body }) => body.name ?? [])).size).toBe(4);
  await pass(4);
  expect(await status()).toMatchObject({ replicas: 4, readyReplicas: 4, allocatedReplicas: 4 });
});

test("the answer has the address, and a number for each name", async () => {
  const ports = [
    { name: "game", containerPort: 7, hostPort: 7777, protocol: "UDP" },
    { containerPort: 8, hostPort: 8888 },
  ];
  const fleet = await keptFleet(1);
  const stored = (await fleet.put()).body;
  stored.spec.template.spec.containers[0].ports = ports;
  await api("PUT", fleet.path, stored);
  await fleet.pass(8);
  const { body } = await api("POST", `${fleet.path}/allocations`);
  expect(body).toMatchObject({ node: fleet.nodes[0].name, address: "192.0.2.0" });
  expect(body.ports).toEqual({ game: 7777, 8888: 8888 });
});

test("a key gets its pod again, past a lost answer and a restart, until that pod ends", async () => {
  const { allocate, restartController, sessions, podPath, pass } = await warmPool(2, 4);
  const broken = breakMethod(LedgerWrites, "allocate", (real) => lost(real()));
  expect((await allocate({ key: "match" })).status).toBe(503);
  broken.mockRestore();
  await restartController();
  const repeats = await Promise.all([
    allocate({ key: "match" }),
    allocate(undefined, { headers: { "Idempotency-Key": "match" } }),
  ]);
  const [{ body }] = repeats;
  expect([await sessions(), repeats[1].body]).toEqual([[body.name], body]);
  await api("DELETE", podPath(body));
  await pass(4);
  expect((await allocate({ key: "match" })).body.name).not.toBe(body.name);
});

test("no scaling, rollout, drain or deletion of its workload stops it", async () => {
  const strategy = { type: "Recreate" };
  const fleet = await warmPool(2, 1, {}, { strategy });
  const { allocate, put, pass, sessions, named, wanted } = fleet;
  const { body } = await allocate();
  await put({ image: "v2", strategy });
  await named(body.node).call("PATCH", "", { spec: { unschedulable: true, drain: true } });
  await pass(12);
  expect((await wanted()).replace(/\d:/g, "").split(" ").sort()).toEqual(["v1", "v2"]);
  await put({ replicas: 0 });
  await pass(4);
  await api("DELETE", fleet.path);
  await pass(4);
  expect(await sessions()).toEqual([body.name]);
});

test("nothing is handed out that is not ready, or on a node that drains", async () => {
  const crashing = await warmPool(1, 1, {}, { image: "bad" });
  expect((await crashing.allocate()).body.message).toContain("has no ready replica");
  await crashing.put({ image: "v2" });
  await crashing.pass(8);
  await crashing.nodes[0].call("PATCH", "", { spec: { unschedulable: true, drain: true } });
  expect((await crashing.allocate()).status).toBe(409);
});

test("the role ports allocates, renews and deletes, and short sessions cause no back-off", async () => {
  const { allocate, podPath, pass, status, replicas, sessions } = await warmPool(1, 2, {
    hosts: false,
  });
  const { token } = (await api("POST", "/v1/tokens", { role: "ports" })).body;
  const { body } = await allocate({ ttlSeconds: 30 }, { token });
  const other = (await replicas()).find(({ allocated }) => !allocated);
  const as = async (method, path) => (await api(method, path, undefined, { token })).status;
  expect([
    await as("POST", `${podPath(body)}/renew?uid=${body.uid}`),
    await as("DELETE", podPath({ ...body, name: other.name })),
    await as("DELETE", podPath(body)),
  ]).toEqual([200, 403, 200]);
  await pass(3, 0.11);
  expect(await status()).toMatchObject({ readyReplicas: 2 });

  const leased = (await allocate({ ttlSeconds: 30 })).body;
  await pass(1, 29);
  expect(await sessions()).toEqual([leased.name]);
  await pass(1, 2);
  expect(await sessions()).toEqual([]);
});

const running = (startedAt, restartCount = 0) => ({
  restartCount,
  state: { running: { startedAt } },
});

test.each([
  ["runs on", running("10:00"), true],
  ["is listed as waiting by a kubelet that has just started", { state: { waiting: {} } }, true],
  ["has exited", { state: { terminated: { exitCode: 0 } } }, false],
  ["waits to be restarted", { state: { waiting: { reason: "CrashLoopBackOff" } } }, false],
  ["was restarted", running("10:00", 1), false],
  ["was started anew by a reboot", running("10:05"), false],
])("its container %s", async (_, later, goesOn) => {
  const { allocate, nodes, sessions } = await warmPool(1, 1);
  const [node] = nodes;
  const report = async (container, sidecar) => {
    const [pod] = (await node.poll()).body.items.map(asListed);
    pod.status.containerStatuses = [
      { name: "a-sidecar", ...sidecar },
      { name: "app", ...container },
    ];
    await node.report({ pods: [pod] });
  };
  await report(running("10:00"), running("10:00"));
  const { body } = await allocate();
  await report(later, running("10:01", 5));
  expect(await sessions()).toEqual(goesOn ? [body.name] : []);
});

test("data from before the allocation learns of it from the host", async () => {
  const { allocate, nodes, sessions, pass } = await warmPool(1, 1);
  const [node] = nodes;
  const { ground, items } = (await api("GET", `/v1/backup/nodes/${node.name}`)).body;
  const { body } = await allocate({ key: "match" });
  const pods = (await node.poll()).body.items.map(asListed);
  await node.call("DELETE", "?force=true");
  await api("POST", `/v1/backup/nodes/${node.name}`, { ...ground, pods: items, events: [] });
  expect([await sessions(), (await allocate({ key: "match" })).status]).toEqual([[], 503]);
  await node.report({ pods });
  await pass(4);
  expect([await sessions(), (await allocate({ key: "match" })).body.uid]).toEqual([
    [body.name],
    body.uid,
  ]);
});

test("no two replicas get one name, though the dice repeat themselves", async () => {
  const { put, pass, replicas } = await keptFleet(2);
  let [calls, last] = [0, ""];
  const real = crypto.randomUUID.bind(crypto);
  const dice = vi.spyOn(crypto, "randomUUID").mockImplementation(() => {
    if (calls++ % 4 === 0) last = real();
    return last;
  });
  await put({ replicas: 4 });
  await pass(1);
  dice.mockRestore();
  await pass(8);
  expect(new Set((await replicas()).map(({ name }) => name)).size).toBe(4);
});
