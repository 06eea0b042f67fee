import { beforeAll, expect, test } from "vitest";
import { node, pod, portClaim, seen, workload } from "../support/pods";
import { all, cli, eventually, folder, serve, startCli } from "../support/processes";

let service;
const run = (line, { input, env, cwd } = {}) =>
  cli(line.split(" "), {
    env: { ...service.env, ...env },
    cwd,
    input: typeof input === "object" ? JSON.stringify(input) : input,
  });
const names = async (name) =>
  (await all(service.client.pods(name))).map(
    ({ metadata, status }) => `${metadata.name} ${status.state}`,
  );
const report = (name, pods) =>
  service.client.report(name, "agent", { observedAt: new Date().toISOString(), pods });

beforeAll(async () => {
  service = await serve();
  const nodes = [1, 2, 3].map((i) => JSON.stringify(node(`a-${i}`, { labels: { zone: "a" } })));
  expect((await run("apply -f -", { input: nodes.join("\n") })).code).toBe(0);
});

test("apply -l stops at the first failure", async () => {
  await service.client.admit("a-2", pod("holder", [4194]));
  const { code, stderr } = await run("apply -f - -l zone=a", {
    input: workload("DaemonSet", "cadvisor", [4194]),
  });
  expect([code, stderr]).toEqual([
    1,
    expect.stringMatching(/held by pod default\/holder.*1 node left untouched/s),
  ]);
  expect([await names("a-1"), await names("a-3")]).toEqual([["cadvisor Granted"], []]);
});

test("apply places, fills in Compose variables, syncs a source, and makes dry runs", async () => {
  const placed = await run("apply -f - -o json --ttl 1h", {
    input: portClaim("match", { name: "game" }),
  });
  expect(JSON.parse(placed.stdout).results[0]).toMatchObject({
    node: expect.stringMatching(/^a-/),
    expiresAt: expect.any(String),
  });
  const cwd = folder({
    "shop/compose.yaml": 'services: {web: {image: a, ports: ["$PORT:80"]}}',
    "shop/.env": "PORT=81",
  });
  expect((await run("apply -f shop", { cwd })).stderr).toContain("pass --node or -l");
  expect((await run("apply -f shop --node b --source shop", { cwd })).stdout).toBe(
    "pod shop/web on b: Granted, 81/TCP\n",
  );
  expect(
    (await run("apply -f shop --node b --source shop --dry-run", { cwd, env: { PORT: "82" } }))
      .stdout,
  ).toContain("82/TCP (dry run)");
  expect((await run("who 81 --node b")).stdout).toMatch(
    /^b +81\/TCP +Pod +shop\/web +shop +Granted/m,
  );
  await run("apply -f - --node b --source shop", { input: [] });
  expect(await names("b")).toEqual([]);
});

test("apply sends the very pod that curl would", async () => {
  const manifests = [
    workload("StatefulSet", "db", [], { replicas: 2 }),
    portClaim("c", { name: "x", protocols: ["UDP", "TCP"] }),
  ];
  const { results } = await service.client.admit("same", manifests);
  const revision = await service.client.revision("same");
  const { stdout } = await run("apply -f - --node same -o json", { input: manifests });
  expect([
    JSON.parse(stdout).results.map(({ uid }) => uid),
    await service.client.revision("same"),
  ]).toEqual([results.map(({ uid }) => uid), revision]);
});

test.each([
  ["Running", 0],
  ["Failed", 1],
])("apply --wait queues, and ends when the host says %s", async (phase, code) => {
  const name = phase.toLowerCase();
  const { results } = await service.client.admit(name, pod("holder", [80]));
  await report(name, []);
  const waiting = startCli(["apply", "-f", "-", "--node", name, "--wait"], {
    env: service.env,
    input: JSON.stringify(pod("web", [80])),
  });
  await eventually(async () => expect(await names(name)).toContain("web Waiting"));
  await service.client.deletePod(results[0]);
  const { metadata } = await service.client.getPod({
    node: name,
    namespace: "default",
    name: "web",
  });
  await report(name, [seen(metadata, [80], { phase })]);
  expect(await waiting.exited).toBe(code);
});

test("get, describe, who and delete find things without being told the node", async () => {
  await service.client.admit("c", [
    pod("one", [9090], { metadata: { labels: { app: "x" } } }),
    pod("two", [9090]),
  ]);
  expect((await run("get pods -l app=x")).stdout).toMatch(
    /^NAMESPACE +NAME +NODE +STATE +PORTS +REASON +AGE\ndefault +one +c +Granted +9090\/TCP +- +\d+s\n$/,
  );
  expect((await run("get no -l zone=a,!tier -o yaml")).stdout).toMatch(/^kind: NodeList$/m);
  expect(JSON.parse((await run("get pod one -o json")).stdout).spec.nodeName).toBe("c");
  expect((await run("describe pod two")).stdout).toMatch(
    /Message: +host port 9090\/TCP on c is held by pod default\/one.*Events:/s,
  );
  expect((await run("describe node c")).stdout).toMatch(
    /Ports:.*default\/one.*Pods:.*Refused.*Events:/s,
  );
  expect((await run("who 9090")).stdout).toContain("default/one");
  expect((await run("who 9090/udp")).stdout).toContain("Nobody holds");
  expect((await run("delete pod one")).stdout).toBe("pod default/one deleted from c\n");
  expect((await run("delete pod cadvisor")).stderr).toContain("choose one with --node");
});

test("cordon and uncordon change a node, and make none of a typo", async () => {
  await run("cordon a-3");
  expect((await run("get nodes a-3")).stdout).toContain("Cordoned");
  await run("uncordon a-3");
  expect((await run("get nodes")).stdout).not.toContain("Cordoned");
  expect([(await run("cordon typo")).code, (await run("get node typo")).code]).toEqual([2, 2]);
});

test("a watch of events goes on through a restart of the service, and prints text as text", async () => {
  const own = await serve();
  await own.client.admit("n", pod("first"));
  const [events, pods] = ["events", "pods"].map((kind) =>
    startCli(["get", kind, "--node", "n", "-w"], { env: own.env }),
  );
  await eventually(() =>
    expect([events.stdout, pods.stdout]).toEqual([
      expect.stringContaining("first"),
      expect.stringContaining("first"),
    ]),
  );
  await own.client.admit("n", pod("second"));
  await eventually(() => expect(pods.stdout).toContain("second"));
  own.child.kill("SIGKILL");
  await own.exited;
  const again = await eventually(() => serve({ data: own.data, port: new URL(own.url).port }));
  await again.client.report("n", "agent", {
    observedAt: new Date().toISOString(),
    warnings: ["\x1b[2Jboo"],
  });
  await eventually(() => expect(events.stdout).toContain("\\u001b[2Jboo"));
  expect(events.stdout.trim().split("\n")).toHaveLength(4);
});

test.each([
  ["get things", "nodes, pods, ports, events"],
  ["who http", "8080 or 53/udp"],
  ["get pods -l a>b", "cannot read"],
  ["apply -f none.yaml --node a", "cannot read none.yaml"],
  ["describe pod none", "not found on any node"],
])("%s says what is wrong", async (line, message) => {
  const { code, stderr } = await run(line);
  expect([code, stderr, /\n +at /.test(stderr)]).toEqual([
    2,
    expect.stringContaining(message),
    false,
  ]);
});
