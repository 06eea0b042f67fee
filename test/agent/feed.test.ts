import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { pullsOf } from "../../src/agent/logins";
import { base64, configMap, fromSecret, mounting, secret } from "../support/configs";
import { pod, workload } from "../support/pods";
import { all, cli, eventually, folder, serve, startCli } from "../support/processes";

const linux = describe.runIf(process.platform === "linux");
let service;
beforeAll(async () => {
  service = await serve();
});

function newHost(node, { env } = service) {
  const out = join(folder(), "pods");
  const run = (line, input) => cli(line.split(" "), { env, input: JSON.stringify(input) });
  const files = () =>
    fs
      .readdirSync(out)
      .filter((name) => name.endsWith(".json"))
      .map((name) => JSON.parse(fs.readFileSync(join(out, name), "utf8")));
  const agent = ["agent", "--node", node, "--out", out];
  return {
    out,
    run,
    files,
    names: () => files().map(({ metadata }) => metadata.name),
    apply: (...input) => run(`apply -f - --node ${node} -n ${node}`, input),
    round: (args = [], other = env) => cli([...agent, "--once", ...args], { env: other }),
    async start(args = [], other = env) {
      const running = startCli([...agent, ...args], { env: other });
      onTestFinished(() => running.child.kill());
      await eventually(() => expect(fs.existsSync(out), running.stderr).toBe(true));
      return running;
    },
  };
}

/** It runs whatever is in the folder. The end-to-end tests use a real one. */
async function kubeletOf(host, log = (_, response) => response.end()) {
  const server = createServer((request, response) => {
    if (request.url.startsWith("/containerLogs")) return log(request, response);
    if (request.url !== "/pods") return response.writeHead(404).end();
    const items = (fs.existsSync(host.out) ? host.files() : []).map(({ metadata, spec }) => ({
      metadata: {
        ...metadata,
        name: `${metadata.name}-host`,
        annotations: { ...metadata.annotations, "kubernetes.io/config.source": "file" },
      },
      spec: { ...spec, nodeName: "host", terminationGracePeriodSeconds: 1 },
      status: { phase: "Running" },
    }));
    response.end(JSON.stringify({ kind: "PodList", items }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return ["--kubelet", `http://127.0.0.1:${server.address().port}`];
}

const modeOf = (path) => (fs.statSync(path).mode & 0o777).toString(8);

linux("the agent feeds a kubelet", () => {
  test("with each change as it comes, and touches no other file", async () => {
    const host = newHost("prompt");
    await host.start(["--interval", "1h"]);
    fs.writeFileSync(join(host.out, "own.yaml"), "mine");
    await host.apply(pod("a", [8101], { spec: { nodeSelector: { zone: "a" } } }));
    await eventually(() => expect(host.names()).toEqual(["a"]));
    const [{ metadata, spec }] = host.files();
    expect(spec.nodeSelector).toBeUndefined();
    expect([host.out, join(host.out, "portledger_prompt_a.json")].map(modeOf)).toEqual([
      "700",
      "600",
    ]);
    await host.apply({
      ...pod("a", [8101], { metadata: { labels: { x: "y" } } }),
      spec: { ...spec, nodeSelector: { zone: "a" } },
    });
    await eventually(() =>
      expect(host.files()[0].metadata).toMatchObject({ uid: metadata.uid, labels: { x: "y" } }),
    );
    await host.run("delete pod prompt/a --node prompt");
    await eventually(() => expect(fs.readdirSync(host.out)).toEqual(["own.yaml"]));
  });

  test("with volumes byte for byte, which leave with their pod", async () => {
    const host = newHost("volumes");
    await host.round();
    const bytes = Buffer.from(Array.from({ length: 256 }, (_, index) => index));
    const items = [
      { key: "key", path: "tls/server.key", mode: 0o400 },
      { key: "none", path: "x" },
    ];
    const sources = [
      { secret: { name: "tls", items, optional: true } },
      { configMap: { name: "site" } },
    ];
    const applied = await host.apply(
      { kind: "Service", metadata: { name: "web" } },
      secret("tls", { other: "unused" }, { data: { key: bytes.toString("base64") } }),
      configMap("site", { "index.html": "é\r\n" }),
      pod("a", [], mounting({ projected: { defaultMode: 0o755, sources } }, { subPath: "tls" })),
    );
    expect([applied.code, applied.stdout, applied.stderr]).toEqual([
      0,
      expect.stringMatching(/^secret volumes\/tls created\nconfigmap volumes\/site created\npod /),
      expect.stringMatching(/Service "web"\) was not applied/),
    ]);
    expect((await host.round()).code).toBe(0);
    const [{ spec }] = host.files();
    const { path } = spec.volumes[0].hostPath;
    expect(spec.containers[0].volumeMounts).toMatchObject([{ readOnly: true, subPath: "tls" }]);
    const read = (name) => [fs.readFileSync(join(path, name)), modeOf(join(path, name))];
    expect(fs.readdirSync(path, { recursive: true })).toHaveLength(3);
    expect(read("tls/server.key")).toEqual([bytes, "400"]);
    expect(read("index.html")).toEqual([Buffer.from("é\r\n"), "755"]);
    expect(modeOf(join(host.out, ".portledger"))).toBe("700");
    fs.rmSync(path, { recursive: true });
    await host.round();
    expect(read("tls/server.key")[0]).toEqual(bytes);
    await host.run("delete pod volumes/a --node volumes");
    await host.round();
    expect(fs.readdirSync(host.out, { recursive: true })).toEqual([".portledger"]);
  });

  test("in several answers, past a pod that it cannot write", async () => {
    const host = newHost("many");
    await host.round();
    fs.writeFileSync(join(host.out, "portledger_many_web-0.json"), "{}");
    const { spec } = pod("", [], mounting({ configMap: { name: "big" } }));
    await host.apply(
      configMap("big", { a: "x".repeat(2 ** 20) }),
      workload("Deployment", "web", [], { replicas: 8 }, spec),
    );
    const { code, stderr } = await host.round();
    expect([code, stderr.match(/wrote pod/g).length]).toEqual([2, 7]);
    expect(stderr).toMatch(/web-0.*is in the way/);
  });

  test.each([
    ["its data", undefined],
    ["its data and its token", { PORTLEDGER_ADMIN_TOKEN: "another".repeat(6) }],
  ])("and stops nothing for a service that is away, or has lost %s", async (_, env) => {
    const service = await serve();
    const host = newHost("lost", service);
    const kubelet = await kubeletOf(host);
    const app = [
      secret("db", { password: "x" }),
      workload("Deployment", "web", [], {}, { nodeName: "lost" }),
    ];
    app[1].spec.template.spec.containers[0].env = [fromSecret("PW", "db", "password")];
    await host.round(kubelet);
    await host.run("apply --keep -n lost -f -", app);
    await host.apply(pod("a", [8102]));
    await eventually(async () => {
      await host.round(kubelet);
      expect(host.files()).toHaveLength(2);
    });
    const before = host.files();
    const empty = await serve({ env });
    await host.round([], { ...service.env, PORTLEDGER_URL: "http://127.0.0.1:1" });
    expect((await host.round([], empty.env)).stderr).toMatch(/does not know pod lost\/a/);
    expect((await host.round(kubelet, empty.env)).stderr).toMatch(/node lost is Behind/);
    const again = newHost("lost", empty);
    if (!env) {
      const other = [secret("db", { password: "y" }), app[1]];
      expect((await again.run("apply --keep -n lost -f -", other)).stderr).toMatch(/Behind.*web-/);
    }
    expect((await again.run("apply --keep -n lost -f -", app)).stderr).not.toMatch(/web-/);
    await again.apply(pod("a", [8102]));
    await eventually(async () => expect((await host.round(kubelet, empty.env)).code).toBe(0));
    const started = ({ metadata: { name, uid }, spec }) => ({ name, uid, spec });
    expect(host.files().map(started)).toEqual(before.map(started));
    const { warnings } = (await empty.client.getNode("lost")).status;
    expect(warnings).toEqual([expect.stringContaining("read-only port shows")]);
  });

  test("and a dry run says which workloads a change of values may roll", async () => {
    const { run } = newHost("dry");
    const [user, other] = ["user", "other"].map((name) => workload("Deployment", name, []));
    user.spec.template.spec.containers[0].env = [fromSecret("PW", "db", "password")];
    const apply = (password, flags = "") =>
      run(`apply --keep -n dry${flags} -f -`, [secret("db", { password }), user, other]);
    await apply("x");
    expect((await apply("x", " --dry-run")).stdout).not.toMatch(/rolls/);
    expect((await apply("y", " --dry-run")).stdout.split("\n")).toEqual([
      "secret dry/db configured (dry run)",
      "deployment dry/user rolls if it uses a changed key of secret dry/db (dry run)",
      "deployment dry/other unchanged (dry run)",
      "",
    ]);
    const misspelt = { ...secret("db", {}), kind: "secret" };
    expect((await run("apply -f -", misspelt)).stderr).toMatch(/did you mean Secret\?/);
    await run("delete workload user other -n dry");
  });

  test("from a backup, with the values that each pod had", async () => {
    const [old, fresh] = [await serve(), await serve()];
    const [from, to] = [newHost("moved", old), newHost("moved", fresh)];
    const app = pod("a", [], { container: { env: [fromSecret("PW", "db", "password")] } });
    await from.apply(secret("db", { password: "first" }), app);
    await from.apply(secret("db", { password: "second" }));
    const backup = (await from.run("export")).stdout;
    expect((await cli(["import"], { env: fresh.env, input: backup })).code).toBe(0);
    await to.apply({ ...app, metadata: { name: "b" } });
    await to.round();
    expect(to.files().map(({ spec }) => spec.containers[0].env[0].value)).toEqual([
      "first",
      "second",
    ]);
    expect((await to.run("get secrets")).stdout).toMatch(/moved +db +password/);
    expect((await to.run("delete secret moved/db")).stdout).toBe("secret moved/db deleted\n");
    expect(await all(fresh.client.configs("Secret"))).toEqual([]);
  });
});

linux("logs", () => {
  async function logging(node, log) {
    const host = newHost(node);
    const agent = await host.start([...(await kubeletOf(host, log)), "--interval", "1"]);
    await host.run(
      `apply --keep --wait -n ${node} -f -`,
      workload("Deployment", "web", [], {}, { nodeName: node }),
    );
    return { ...host, agent };
  }

  test("come through the agent, without what a terminal would obey", async () => {
    const host = await logging("logs", ({ url }, response) =>
      url.includes("nope")
        ? response.writeHead(404).end('container "nope" not found in pod')
        : response.end(
            `${url}\n\x1b[31mred\x1b[0m\ttab\r\n\x1b]0;title\x07\x9b${"😀".repeat(1e5)}`,
          ),
    );
    const { code, stdout } = await host.run("logs logs/web --previous --tail 5");
    expect([code, ...stdout.split("\n")]).toEqual([
      0,
      expect.stringMatching(/^\/containerLogs\/logs\/web-.*-host\/app\?previous=true&tailLines=5$/),
      "red\ttab",
      `\\u001b]0;title\\u0007\\u009b${"😀".repeat(1e5)}`,
    ]);
    expect((await host.run("logs deployment/web -n logs -c nope")).stderr).toMatch(
      /"nope" not found/,
    );
    expect((await host.run("logs none")).stderr).toMatch(/no pod or workload default\/none/);
    host.agent.child.kill();
    await host.agent.exited;
    expect((await host.run("logs logs/web")).stderr).toMatch(/agent of node logs is not connected/);
  });

  test("are followed until the token or the agent goes, and then fail", async () => {
    const open = new Set();
    const host = await logging("follow", (_, response) => {
      const ticks = setInterval(() => response.write("tick\n"), 50);
      open.add(response.on("close", () => open.delete(response) && clearInterval(ticks)));
    });
    const follow = async (env = service.env) => {
      const running = startCli(["logs", "-f", "follow/web"], { env });
      await eventually(() => expect(running.stdout).toContain("tick\ntick\n"));
      return running;
    };
    (await follow()).child.kill();
    await eventually(() => expect(open.size).toBe(0));
    const { id, token } = await service.client.createToken({ role: "scheduler" });
    const [revoked, other] = [
      await follow({ ...service.env, PORTLEDGER_TOKEN: token }),
      await follow(),
    ];
    await service.client.revokeToken(id);
    expect(await revoked.done).toMatchObject({ code: 2, stderr: expect.stringMatching(/cut off/) });
    host.agent.child.kill("SIGKILL");
    expect((await other.done).code).toBe(2);
  });

  test("are read no faster than their caller reads, and end at the limit", async () => {
    let sent = 0;
    await logging("flood", async (_, response) => {
      for (const line = `${"x".repeat(65_535)}\n`; !response.destroyed; sent += line.length)
        if (!response.write(line)) await once(response, "drain");
    });
    const [{ metadata }] = await all(service.client.pods("flood"));
    const log = service.client.log({ ...metadata, node: "flood" });
    await log.next();
    await eventually(async () => {
      const before = sent;
      await new Promise((resolve) => setTimeout(resolve, 300));
      expect(sent).toBe(before);
    });
    expect(sent).toBeLessThan(24 * 2 ** 20);
    await expect(all(log)).rejects.toThrow(/cut off/);
  });
});

test.each([
  ["r.example.com", "r.example.com/a:1", true],
  ["https://r.example.com/v2/", "r.example.com/a:1", true],
  ["r.example.com", "r.example.com.evil.test/a:1", false],
  ["r.example.com", "r.example.com:5000/a:1", false],
  ["r.example.com/team", "r.example.com/other/a:1", false],
  ["*.example.com", "r.example.com/a:1", true],
  ["*.com", "r.example.com/a:1", false],
  ["https://index.docker.io/v1/", "team/a:1", true],
  ["docker.io", "a", true],
  ["docker.io", "localhost/a", false],
])("the login for %s goes with %s: %s", (server, image, goes) => {
  const file = JSON.stringify({ auths: { [server]: { auth: base64("me:a:b") } } });
  const bundle = { "Secret/s": [{ key: ".dockerconfigjson", value: base64(file) }] };
  const pulls = pullsOf({ imagePullSecrets: [{ name: "s" }], containers: [{ image }] }, bundle);
  expect(pulls.flatMap(({ logins }) => logins)).toEqual(
    goes ? [{ username: "me", password: "a:b" }] : [],
  );
});
