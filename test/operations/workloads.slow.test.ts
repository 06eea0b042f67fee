import { join } from "node:path";
import { expect, test } from "vitest";
import { allocatableOf } from "../../src/agent/capacity";
import { list, node, pod, seen, unwatched, workload } from "../support/pods";
import { all, cli, eventually, folder, serve } from "../support/processes";

const web = { namespace: "default", name: "web" };

async function fleet() {
  const service = await serve();
  for (const name of ["a", "b"]) await service.client.putNode(name, unwatched());
  const run = (line, input) =>
    cli(line.split(" "), { env: service.env, input: JSON.stringify(input) });
  return { ...service, run };
}

async function uids(client) {
  const pods = [...(await all(client.pods("a"))), ...(await all(client.pods("b")))];
  return pods.map(({ metadata }) => metadata.uid).sort();
}

test("a file without a count keeps the one that scale set, and a mistake in it changes nothing", async () => {
  const { run, client } = await fleet();
  const file = workload("Deployment", "web", []);
  expect(await run("apply --keep -f -", [file, pod("bare")])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("a Pod cannot be kept"),
  });
  expect(await all(client.workloads())).toEqual([]);
  await run("apply --keep -f -", file);
  await run("scale deployment/web --replicas 3");
  expect((await run("apply --keep --wait -f -", file)).stdout).toMatch(/unchanged\n.*3 of 3/);
  expect((await run("describe workload web")).stdout).toMatch(/3 desired.*Pods:\nNAME +NODE/s);
  expect((await run("delete -f -", file)).stdout).toBe("deployment default/web deleted\n");
  await eventually(async () => expect(await uids(client)).toEqual([]));
});

test("restart replaces the replicas, outlasts the next apply, and is a revision to undo", async () => {
  const { run, client } = await fleet();
  const file = workload("Deployment", "web", []);
  await run("apply --keep --wait -f -", file);
  const before = await uids(client);
  expect((await run("rollout restart web")).stdout).toBe("deployment default/web restarted\n");
  await run("rollout status web");
  expect(await uids(client)).not.toContain(before[0]);
  expect((await run("apply --keep -f -", file)).stdout).toContain("unchanged");
  await run("rollout undo web --to-revision 1");
  expect((await run("rollout history web")).stdout).toMatch(/\n2 +\w+ +yes.*\n3 +\w+ \(current\)/);
  expect((await run("rollout undo web --to-revision 9")).stderr).toContain("it has 3, 2");
});

test("drain waits for an allocated pod", async () => {
  const { run, client } = await fleet();
  await run("apply --keep --wait -f -", workload("Deployment", "web", []));
  const session = await client.allocate(web);
  expect(await run(`drain ${session.node} --timeout 2`)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("it is allocated"),
  });
  await client.deletePod(session);
  expect((await run(`drain ${session.node}`)).stdout).toContain("drained");
});

test("delete -f takes away a node together with the workloads that run on it", async () => {
  const { env, client } = await serve();
  const input = [
    { kind: "Node", metadata: { ...unwatched().metadata, name: "n" } },
    workload("DaemonSet", "logs", [80]),
  ]
    .map((each) => JSON.stringify(each))
    .join("\n---\n");
  await cli(["apply", "--keep", "--wait", "-f", "-"], { env, input });
  expect(await all(client.ports("n"))).toHaveLength(1);
  expect(await cli(["delete", "-f", "-"], { env, input })).toMatchObject({
    code: 0,
    stdout: "daemonset default/logs deleted\nnode n deleted\n",
  });
});

test("a cordon that was lifted is no reason to refuse a backup", async () => {
  const { run } = await fleet();
  const file = join(folder(), "backup");
  await run(`export ${file}`);
  await run("cordon a");
  expect((await run(`import ${file}`)).stderr).toContain("node a has other settings");
  await run("uncordon a");
  expect((await run(`import ${file}`)).code).toBe(0);
});

test("a drain lists what it will not move, and fails on what has nowhere to go", async () => {
  const { run, client } = await fleet();
  await client.admit("a", pod("pet"));
  await run("apply --keep --wait -f -", [
    workload("Deployment", "web", [80], { replicas: 2 }),
    workload("DaemonSet", "logs", []),
  ]);
  expect(await run("drain a --timeout 2")).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(
      /pod default.logs-.* stays: it belongs to daemonset logs\npod default.pet stays: no workload keeps it/,
    ),
    stderr: expect.stringMatching(/has not moved in 2 s: .*HostPortConflict/),
  });
  await client.putNode("c", unwatched());
  expect(await run("drain a")).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/no replica left to move, and still has 1 pod\n$/),
  });
  expect(await all(client.ports("c"))).toMatchObject([{ hostPort: 80 }]);
});

test("a node with live leases is not drained", async () => {
  const { run, client } = await fleet();
  const lease = await client.lease({
    node: "a",
    name: "match",
    ports: [{ name: "x" }],
    ttlSeconds: 60,
  });
  const { code, stdout, stderr } = await run("drain a");
  expect([code, stdout]).toEqual([
    1,
    expect.stringContaining("default/match stays: it has a lease"),
  ]);
  expect(stdout + stderr).not.toContain("drained");
  await lease.release();
  expect((await run("drain a")).stdout).toContain("node a drained");
});

test("apply sets a Node that is inside a list", async () => {
  const { run, client } = await fleet();
  const nodes = { kind: "NodeList", items: [{ metadata: { name: "d" } }] };
  await run("apply --node c -f -", list(node("c", { labels: { zone: "x" } }), nodes, pod("p")));
  expect((await client.getNode("c")).metadata.labels).toEqual({ zone: "x" });
  expect((await client.getNode("d")).kind).toBe("Node");
  expect(await all(client.pods("c"))).toHaveLength(1);
});

test("a backup carries workloads, which go on with the replicas and the history that they had", async () => {
  const [from, to] = [await fleet(), await serve()];
  for (const port of [80, 81])
    await from.run(
      "apply --keep --wait -f -",
      workload("Deployment", "web", [port], { replicas: 2 }),
    );
  const file = join(folder(), "backup");
  await from.run(`export ${file}`);
  expect((await cli(["import", file], { env: to.env })).stdout).toContain("and 1 workload");
  expect((await cli(["rollout", "status", "web"], { env: to.env })).code).toBe(0);
  expect(await uids(to.client)).toEqual(await uids(from.client));
  expect(
    (await to.client.undoWorkload(web)).spec.template.spec.containers[0].ports[0].hostPort,
  ).toBe(80);
  expect(await cli(["import", file], { env: to.env })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("workload default/web"),
  });
});

test("a rollout that is killed again and again ends with exactly its replicas", async () => {
  let service = await fleet();
  await service.run(
    "apply --keep --wait -f -",
    workload("Deployment", "web", [], { replicas: 12 }),
  );
  const spec = { replicas: 12, strategy: { rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } } };
  await service.client.putWorkload(
    web,
    workload("Deployment", "web", [], spec, { hostname: "new" }),
  );
  for (let kills = 0; kills < 3; kills++) {
    await new Promise((resolve) => setTimeout(resolve, 250));
    service.child.kill("SIGKILL");
    await service.exited;
    service = await serve({ data: service.data });
  }
  expect(
    (await cli(["rollout", "status", "web", "--timeout", "40"], { env: service.env })).code,
  ).toBe(0);
  expect(await uids(service.client)).toHaveLength(12);
});

test("apply --wait waits for Ready, and stops the roll at a pod that crashes", async () => {
  const { run, client } = await fleet();
  const report = (pods) =>
    client.report("a", "agent", { observedAt: new Date().toISOString(), pods });
  await report([]);
  const applying = run("apply --wait -l !none -f -", pod("web"));
  const { metadata } = await eventually(() => client.getPod({ ...web, node: "a" }));
  const containerStatuses = [
    { name: "app", restartCount: 3, state: { waiting: { reason: "CrashLoopBackOff" } } },
  ];
  await report([
    seen(metadata, [], { conditions: [{ type: "Ready", status: "False" }], containerStatuses }),
  ]);
  expect(await applying).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/CrashLoopBackOff.*1 node left untouched/s),
  });
  expect((await run("get pods")).stdout).toMatch(/Running +- +no +3 +CrashLoopBackOff/);
});

test("the agent offers what a kubelet would", () => {
  const machine = allocatableOf(undefined);
  const less = (mebibytes) => `${machine.memory - mebibytes * 2 ** 20}`;
  expect(allocatableOf({})).toEqual({
    cpu: `${machine.cpu * 1000}m`,
    memory: less(100),
    pods: "110",
  });
  expect(
    allocatableOf({
      maxPods: 30,
      kubeReserved: { cpu: "100m", memory: "1Gi" },
      systemReserved: { cpu: 0.2 },
      evictionHard: { "memory.available": "200Mi" },
    }),
  ).toEqual({ cpu: `${machine.cpu * 1000 - 300}m`, memory: less(1224), pods: "30" });
});
