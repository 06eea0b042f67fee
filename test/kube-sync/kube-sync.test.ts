// What kube-sync does without a working cluster. test/e2e has the rest.
import { once } from "node:events";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { pod } from "../support/pods";
import { all, certificate, cli, eventually, folder, serve, startCli } from "../support/processes";

test.each([
  ["--webhook :8443", "needs --tls-cert"],
  ["--webhook 8443", "HOST:PORT"],
  ["--audit", "need --webhook"],
])("kube-sync %s is refused", async (args, why) => {
  expect(await cli(["kube-sync", ...args.split(" ")])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(why),
  });
});

test.each([
  [":8443", {}, [], "beyond loopback needs --webhook-secret-file"],
  ["0.0.0.0:8443", {}, [], "beyond loopback"],
  [":8443", { secret: "short\n" }, ["--webhook-secret-file", "secret"], "32 to 253"],
  [
    "127.0.0.1:0",
    { ports: "pools:\r\n  - {name: a, ports: 9-1}\r\n" },
    ["--ports", "ports"],
    "ports:2: pools[0].ports",
  ],
])("a webhook at %s with %j does not start", async (at, files, args, why) => {
  const line = ["kube-sync", "--webhook", at, ...certificate().flags, ...args];
  expect(await cli(line, { cwd: folder(files) })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(why),
  });
});

test("an API server that never answers is logged, reported as nothing, and no reason to ignore SIGTERM", async () => {
  const { env, client } = await serve();
  const observedAt = new Date(Date.now() - 600_000).toISOString();
  await client.report("n", "kubernetes", {
    observedAt,
    pods: [{ metadata: { name: "a", uid: "a" } }],
  });
  const silent = createServer((socket) => socket.on("error", () => {})).listen(0, "127.0.0.1");
  await once(silent, "listening");
  onTestFinished(() => void silent.close());
  const config = {
    clusters: [{ name: "c", cluster: { server: `https://127.0.0.1:${silent.address().port}` } }],
    users: [{ name: "u", user: { token: "t" } }],
    contexts: [{ name: "c", context: { cluster: "c", user: "u" } }],
    "current-context": "c",
  };
  const running = startCli(["kube-sync", "--kubeconfig", join(folder({ config }), "config")], {
    env,
  });
  await eventually(
    () => expect(running.stderr).toMatch(/the cluster, .*pods: no answer .* timed out/),
    40_000,
  );
  await once(silent, "connection");
  running.child.kill();
  expect([await running.exited, (await all(client.pods("n"))).length]).toEqual([0, 1]);
  expect((await cli(["get", "nodes"], { env })).stdout).toContain("Stale(kubernetes)");
});

test.each([
  ["default", "{name: a}", undefined],
  ["default", `{name: ${"a".repeat(59)}}`, "over 58 characters"],
  ["default", "{name: a, count: 2000}", "need hostNetwork"],
  ["kube-system", "{name: a}", "leaves kube-system alone"],
])("check, in %s, of the pick %s", async (namespace, request, why) => {
  const metadata = { namespace, annotations: { "portledger/ports": `[${request}]` } };
  const input = JSON.stringify(pod("a", [], { metadata }));
  const { code, stdout, stderr } = await cli(["check", "-"], { input });
  const [warning] = /would not pick its ports.*/.exec(stdout + stderr) ?? [];
  expect([code, warning]).toEqual([0, why && expect.stringContaining(why)]);
});
