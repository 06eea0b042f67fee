import fc from "fast-check";
import { beforeAll, expect, test } from "vitest";
import { manifests, verdicts } from "../support/generated";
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

test("apply does what a POST does, and makes the very same pods", async () => {
  let count = 0;
  const agree = async (input) => {
    const [applied, posted] = [`applied-${++count}`, `posted-${count}`];
    const { stdout } = await run(`apply -f - --node ${applied} -o json`, { input });
    expect(verdicts(JSON.parse(stdout))).toEqual(
      verdicts(await service.client.admit(posted, input)),
    );
    const reasons = async (name) =>
      (await all(service.client.events(name))).map(({ reason, count }) => [reason, count]);
    expect(await reasons(applied)).toEqual(await reasons(posted));
    const again = await service.client.admit(applied, input);
    const uids = ({ results }) => results.flatMap(({ admitted, uid }) => (admitted ? uid : []));
    expect(uids(again)).toEqual(uids(JSON.parse(stdout)));
  };
  await fc.assert(fc.asyncProperty(manifests, agree), { seed: 20261225, numRuns: 12 });
});

test("apply sends workloads whole, and nothing else of its files", async () => {
  const heavy = workload("Deployment", "heavy", [], { replicas: 1000 });
  heavy.spec.template.spec.containers[0].args = ["x".repeat(4700)];
  const other = { kind: "Ingress", data: { key: "x".repeat(5 * 2 ** 20) } };
  expect((await run("apply -f - --node whole", { input: [heavy, other] })).code).toBe(0);
  const compose = { services: { web: { image: "a", ports: ["81:80"], scale: 50 } } };
  await run("apply -f - --node folded", {
    input: [workload("Deployment", "web", [80], { replicas: 50 }), { name: "shop", ...compose }],
  });
  expect((await all(service.client.events("folded"))).map(({ count }) => count)).toEqual([
    1, 49, 1, 49,
  ]);
});

test.each(["--node dry-1", "-l dry=yes", ""])(
  "a dry run of apply %s counts the Nodes of its input",
  async (target) => {
    const claim = portClaim("ssh", { name: "ssh", hostPort: 22 });
    claim.spec.nodeSelector = { dry: "yes" };
    const tried = async (spec) => {
      const input = [node("dry-1", { labels: { dry: "yes" }, ...spec }), claim]
        .map(JSON.stringify)
        .join("\n");
      return JSON.parse(
        (await run(`apply -f - --dry-run -o json ${target}`.trim(), { input })).stdout,
      ).results[0];
    };
    expect((await tried({ reservedPorts: [{ ports: 22 }] })).reasons).toContain("HostPortConflict");
    expect(await tried({})).toMatchObject({ admitted: true, node: "dry-1" });
    expect((await run("get node dry-1")).code).toBe(2);
  },
);

test("apply sets a Node, but leaves its cordon and addresses unless they are stated", async () => {
  const addresses = [{ type: "InternalIP", address: "10.0.0.1" }];
  await service.client.putNode("kept", {
    metadata: { labels: { old: "x" } },
    status: { addresses },
  });
  await run("cordon kept");
  await run("apply -f -", { input: node("kept", { labels: { zone: "b" } }) });
  const { metadata, spec, status } = await service.client.getNode("kept");
  expect([metadata.labels, spec.unschedulable, status.addresses]).toEqual([
    { zone: "b" },
    true,
    addresses,
  ]);
  await run("apply -f -", {
    input: { ...node("kept", { unschedulable: false }), status: { addresses: [] } },
  });
  expect(await service.client.getNode("kept")).toMatchObject({
    spec: { unschedulable: false },
    status: { addresses: [] },
  });
});

test("apply --atomic admits all or none", async () => {
  const { code, stderr } = await run("apply -f - --node atomic --atomic", {
    input: [pod("a", [80]), pod("b", [80])],
  });
  expect([code, stderr]).toEqual([1, expect.stringContaining("BatchRefused")]);
  expect(await all(service.client.ports("atomic"))).toEqual([]);
});

test("delete -f deletes what apply -f made, and goes on past what is missing", async () => {
  const input = [
    workload("Deployment", "gone", [], { replicas: 2 }),
    portClaim("also", { name: "x" }),
  ];
  await run("apply -f - --node d -n shop", { input });
  await service.client.admit("d", pod("stays"));
  expect((await run("delete -f - --node d -n shop", { input })).stdout).toBe(
    ["gone-0", "gone-1", "also"].map((name) => `pod shop/${name} deleted from d\n`).join(""),
  );
  await run("apply -f -", { input: input[1] });
  const partly = await run("delete -f -", { input });
  expect([partly.code, partly.stdout, partly.stderr]).toEqual([
    2,
    expect.stringContaining("default/also deleted"),
    expect.stringContaining("default/gone-1 not found"),
  ]);
  expect([(await run("delete -f - --ignore-not-found", { input })).code, await names("d")]).toEqual(
    [0, ["stays Granted"]],
  );
  expect((await run("delete -f - --force", { input: node("d") })).stdout).toBe("node d deleted\n");
});

test("label sets and removes labels, and touches nothing else", async () => {
  await service.client.putNode("l", { spec: { unschedulable: true } });
  await run("label l gone-");
  expect((await service.client.getNode("l")).metadata.labels).toBeUndefined();
  await run("label l a=1 example.com/b= c=3");
  expect((await run("label l a=2 c-")).stdout).toBe("node l has a=2,example.com/b=\n");
  expect((await service.client.getNode("l")).spec.unschedulable).toBe(true);
});

test("get ports heeds the protocol, and release says when a claim held nothing", async () => {
  await service.client.admit("dns", [
    pod("both", [53, "53/UDP"]),
    portClaim("late", { name: "x", hostPort: 53 }),
  ]);
  expect((await run("get ports 53/udp --node dns")).stdout.match(/53\/\w+/g)).toEqual(["53/UDP"]);
  expect((await run("release late --node dns")).stdout).toContain("held nothing");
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

test("one delete by force frees a stopping pod behind a refused namesake", async () => {
  const { results } = await service.client.admit("f", [pod("twice", [80]), pod("other", [81])]);
  await report("f", [seen(results[0], [80])]);
  await service.client.deletePod(results[0]);
  await service.client.admit("f", pod("twice", [81]));
  await run("delete pod twice --node f --force");
  expect(await names("f")).toEqual(["other Granted"]);
});

test("get, describe, who and delete find things without being told the node", async () => {
  await service.client.admit("c", [
    pod("one", [9090], { metadata: { labels: { app: "x" } } }),
    pod("two", [9090]),
  ]);
  expect((await run("get pods -l app=x")).stdout).toMatch(
    /^NAMESPACE +NAME +NODE +STATE +PORTS +READY +RESTARTS +REASON +AGE\ndefault +one +c +Granted +9090\/TCP +- +- +- +\d+s\n$/,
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
  expect((await run("get nodes -l zone=a")).stdout).not.toContain("Cordoned");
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
  ["get things", "nodes, pods, workloads, endpoints, ports, events"],
  ["who http", "8080 or 53/udp"],
  ["get pods -l a>b", "cannot read"],
  ["apply -f none.yaml --node a", "cannot read none.yaml"],
  ["apply -f - --atomic", "need --node or -l"],
  ["apply -f - --node a --atomic --wait", "cannot be combined"],
  ["delete pod", "or else pass -f"],
  ["label typo a=b", "node typo not found"],
  ["label a-1 a", "neither KEY=VALUE nor KEY-"],
  ["label a-1 a=b a-", "given twice"],
  ["describe pod none", "not found on any node"],
])("%s says what is wrong", async (line, message) => {
  const { code, stderr } = await run(line);
  expect([code, stderr, /\n +at /.test(stderr)]).toEqual([
    2,
    expect.stringContaining(message),
    false,
  ]);
});

test("apply --keep names the line of what the service refuses, and check warns of it", async () => {
  const document = (name, more = "") =>
    `kind: Deployment\nmetadata: {name: ${name}}\nspec:\n  template:\n    metadata: {labels: {app: ${name}}}\n    spec:\n      containers: [{name: a, image: a}]\n${more}`;
  const documents = ["a", "b", "c", "d"].map((name) => document(name));
  const cwd = folder({
    "all.yaml": [...documents, document("e", "      restartPolicy: Never\n")].join("---\n"),
  });
  expect(await run("apply --keep -f all.yaml", { cwd })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(
      'all.yaml:40 (Deployment "e"): spec.template.spec.restartPolicy',
    ),
  });
  expect((await run("check all.yaml", { cwd })).stdout).toMatch(/default\/e: .*must be Always/);
});
