// `serve --cluster` with the lease of 20 s that users get.

import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { expect, test } from "vitest";
import { WebSocket } from "ws";
import { Client } from "../../src/client";
import { contents, populate } from "../support/installation";
import { checkout, follow, stepsOf } from "../support/manual";
import { pod, portClaim, times, unwatched, workload } from "../support/pods";
import {
  all,
  certificate,
  cli,
  eventually,
  folder,
  serve,
  startCli,
  TOKEN,
} from "../support/processes";
import { balancer, Instance, SECRETS, startBucket, startCluster } from "./cluster";

const post = ({ url }, path, body) =>
  fetch(url + path, {
    method: "POST",
    headers: { Authorization: `Bearer ${TOKEN}` },
    body: JSON.stringify(body),
  });
const generated = (prefix) => ({
  ...portClaim(undefined, { name: "game" }),
  metadata: { generateName: prefix },
});
const inDefault = (name) => ({ namespace: "default", name });

test("a rolling restart under load fails no request, and does nothing twice", async () => {
  const { instances } = await startCluster();
  const pick = balancer(instances);
  const client = () => pick().client;
  const nodes = times(6, (i) => `n${i}`);
  for (const node of nodes) await client().putNode(node, {});
  let [running, serial, generatedCount] = [true, 0, 0];
  const granted = async (decision) => {
    const [result] = (await decision).results;
    expect(result.admitted, result.message).toBe(true);
    return result;
  };
  const claim = () => portClaim(`c${serial++}`, { name: "game" });
  const jobs = [
    async (node) => {
      const result = await granted(client().admit(node, claim(), { ttlSeconds: 600 }));
      await client().renew(result);
      await client().deletePod(result);
    },
    async (node) => {
      await granted(client().admit(node, generated("made-")));
      await granted(client().place(generated("made-")));
      generatedCount += 2;
    },
    async () => {
      const { namespace, name, uid } = await granted(client().place(claim()));
      await client().deletePod({ namespace, name, uid });
    },
    async (node) => {
      const [{ metadata }] = await client().createPods(claim());
      await client().deletePod(await granted(client().bind(metadata, node)));
    },
    async (node) => {
      await client().report(node, "agent", {
        observedAt: new Date().toISOString(),
        listeners: [{ hostPort: 22 }],
      });
      await granted(client().sync(node, "git", [claim()]));
      await all(client().nodes());
    },
    async (node) => {
      const { metadata } = await client().getNode(node);
      await client().patchNode(node, {
        metadata: { resourceVersion: metadata.resourceVersion, labels: { serial: `${serial++}` } },
      });
    },
  ];
  const failures = [];
  const workers = jobs.map(async (job) => {
    for (let i = 0; running; i++)
      await job(nodes[i % nodes.length]).catch((error) => failures.push(error.message));
  });
  for (const instance of instances) {
    await pause(1000);
    const stopped = instance.stop();
    await eventually(async () => expect(await instance.readiness()).toBe(503));
    await stopped;
    await instance.start();
    expect(await instance.readiness()).toBe(200);
  }
  running = false;
  await Promise.all(workers);
  expect(failures).toEqual([]);
  const pods = (
    await Promise.all(nodes.map((node) => all(client().pods(node, { live: true }))))
  ).flat();
  expect(pods.filter(({ metadata }) => metadata.name.startsWith("made-")).length).toBe(
    generatedCount,
  );
  expect(generatedCount).toBeGreaterThan(20);
});

test.each(["destroy", "freeze"])(
  "after %s of an instance, the rest go on, and its users and alarms carry on elsewhere",
  async (fault) => {
    const {
      instances: [survivor, other, victim],
    } = await startCluster();
    // An object runs where it is first called. The shards go to the survivors, but for the workload's.
    const kept = inDefault("kept");
    await victim.client.getWorkload(kept).catch(() => {});
    await all(survivor.client.nodes());
    await all(other.client.scheduledPods());
    for (const [node, { client }] of [
      ["lost", victim],
      ["safe", survivor],
    ])
      await client.putNode(node, unwatched({ node }));
    const { client, env } = survivor;
    await client.putWorkload(
      kept,
      workload("Deployment", "kept", [], { replicas: 1 }, { nodeSelector: { node: "safe" } }),
    );
    const replicas = async () =>
      (await all(client.pods("safe", { live: true }))).filter(({ status }) => status.workload);
    await eventually(async () =>
      expect((await client.getWorkload(kept)).status.availableReplicas).toBe(1),
    );

    const leaving = new AbortController();
    const events = [];
    const watching = (async () => {
      for await (const event of client.watch("lost", {
        since: 0,
        WebSocket,
        signal: leaving.signal,
      }))
        events.push(event);
    })();
    const run = startCli("run --node lost --name job --port http -- sleep 600".split(" "), { env });
    const agent = startCli("agent --node lost".split(" "), { env });
    await eventually(async () =>
      expect((await client.getPod({ node: "lost", ...inDefault("job") })).status.state).toBe(
        "Granted",
      ),
    );
    // Just before `run` would renew, which is the worst time.
    await pause(9000);
    await client.admit("lost", pod("brief", [80]), { ttlSeconds: 5 });
    await client.admit("lost", pod("waiter", [80]), { onReject: "wait" });
    await victim.client.admit("untouched", [pod("brief", [80])], { ttlSeconds: 5 });
    await victim.client.admit("untouched", pod("waiter", [80]), { onReject: "wait" });
    const [replica] = await replicas();
    // An answer from a moment ago must not pass for a sign of life.
    const last = await client.place(pod("last", [], { spec: { nodeSelector: { node: "lost" } } }));
    expect(last.results[0].node).toBe("lost");

    if (fault === "destroy") await victim.destroy();
    else victim.signal("SIGSTOP");
    const failedAt = Date.now();
    const patient = new Client({ url: survivor.url, token: TOKEN }).admit(
      "lost",
      pod("patient", [81]),
    );
    const refused = post(survivor, "/v1/nodes/lost/pods", pod("impatient", [82]));
    expect((await post(other, "/v1/nodes/safe/pods", pod("other", [80]))).status).toBe(201);
    await client.deletePod({ node: "safe", ...replica.metadata });
    expect([(await refused).status, (await refused).headers.get("Retry-After")]).toEqual([
      503,
      "1",
    ]);
    for (const { client } of [survivor, other])
      expect(
        (await client.place(times(20, () => generated("placed-")))).results.map(({ node }) => node),
      ).toEqual(times(20, () => "safe"));
    expect(Date.now() - failedAt).toBeLessThan(19_000);

    expect((await patient).admitted).toBe(true);
    await eventually(
      () =>
        expect(
          events
            .filter(({ reason }) => reason === "Granted")
            .map(({ involvedObject }) => involvedObject.name),
        ).toEqual(expect.arrayContaining(["job", "brief", "waiter", "patient"])),
      40_000,
    );
    await eventually(async () => expect((await replicas()).length).toBe(1), 40_000);
    // Nothing has called this node, so only its alarm can have told the fleet view.
    await eventually(
      async () =>
        expect(await all(client.fleetPorts({ port: 80, holder: "waiter" }))).toMatchObject([
          { node: "lost" },
          { node: "untouched" },
        ]),
      40_000,
    );
    await eventually(async () => {
      const { expiresAt } = (await client.getPod({ node: "lost", ...inDefault("job") })).status;
      expect(Date.parse(expiresAt)).toBeGreaterThan(failedAt + 65_000);
      expect(
        Date.parse((await client.getNode("lost")).status.reporters[0].observedAt),
      ).toBeGreaterThan(failedAt + 5_000);
    }, 60_000);
    expect([run.child.exitCode, agent.child.exitCode]).toEqual([null, null]);
    for (const { child } of [run, agent]) child.kill();
    leaving.abort();
    await watching;
    if (fault === "destroy") return;
    victim.signal("SIGCONT");
    await eventually(async () =>
      expect((await victim.client.admit("lost", pod("late", [81]))).admitted).toBe(false),
    );
  },
);

test("with the bucket away nothing is acknowledged, and the instance comes back by itself", async () => {
  const bucket = await startBucket();
  const instance = await new Instance(bucket).start();
  await instance.client.admit("n", pod("before", [80]));
  bucket.signal("SIGSTOP");
  // The client gives up after 10 s, and would then have no status.
  const attempt = (name) =>
    instance.client.admit("n", pod(name, [81])).catch((error) => error.status?.code);
  expect(await attempt("during")).toBe(503);
  await eventually(async () => expect(await instance.readiness()).toBe(503));
  await eventually(async () => expect(await attempt("fenced")).toBe(503));
  bucket.signal("SIGCONT");
  await eventually(
    async () =>
      expect((await instance.client.admit("n", pod("after", [80]))).results[0].message).toContain(
        "held by pod default/before",
      ),
    60_000,
  );
  expect(instance.running.stderr).toContain('"event":"rejoining"');
  const shown =
    instance.running.stdout + instance.running.stderr + execFileSync("ps", ["-ewwo", "args"]);
  for (const secret of Object.values(SECRETS)) expect(shown).not.toContain(secret);
});

test("export and import move an installation to a cluster and back, with its uids and tokens", async () => {
  const single = await serve();
  const { revoked } = await populate(single.client);
  const { token } = await single.client.createToken({ role: "node", node: "one" });
  const before = await contents(single);
  const { instances } = await startCluster();
  const move = async (from, to) => {
    const file = join(folder(), "backup.jsonl");
    expect((await cli(["export", file], { env: from.env })).code).toBe(0);
    expect((await cli(["import", file], { env: to.env })).code).toBe(0);
    expect(await contents(to)).toEqual(before);
    expect(
      (await new Client({ url: to.url, token }).admit("one", pod("web", [80]))).results[0].uid,
    ).toBe(before.nodes.one.pods.find(({ metadata }) => metadata.name === "web").metadata.uid);
    await expect(
      new Client({ url: to.url, token: revoked }).admit("gone", pod("a")),
    ).rejects.toThrow("revoked");
  };
  await move(single, instances[0]);
  await move(instances[1], await serve());
  await instances[2].stop();
  expect(await cli(["serve", "--data", instances[2].data])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("needs --cluster"),
  });
});

test("a bucket that is missing, or that refuses the keys or does not answer, is named", async () => {
  const bucket = await startBucket();
  const attempt = async (name, env) => {
    const { code, stderr } = await cli(
      [
        "serve",
        "--port",
        "0",
        "--data",
        folder(),
        "--cluster",
        name,
        "--peer-address",
        "127.0.0.1:0",
      ],
      { env: { ...bucket.env, ...env } },
    );
    return `${code} ${stderr.trim().split("\n").at(-1)}`;
  };
  expect(await attempt("s3://other")).toMatch(
    /^2 error: cannot use the bucket s3:\/\/other .*NoSuchBucket/,
  );
  expect(await attempt("s3://ledger", { AWS_SECRET_ACCESS_KEY: "wrong" })).toMatch(
    /^2 .*403.*AWS_SECRET_ACCESS_KEY/,
  );
  bucket.signal("SIGSTOP");
  expect(await attempt("s3://ledger")).toMatch(/^2 error: cannot use the bucket/);
});

test("an instance serves TLS, also while it has lost the bucket", async () => {
  const { cert, flags } = certificate();
  const bucket = await startBucket();
  const { port } = await new Instance(bucket, undefined, flags).start();
  const status = () =>
    execFileSync(
      "curl",
      [
        "-so",
        "/dev/null",
        "-w",
        "%{http_code}",
        "--cacert",
        cert,
        `https://127.0.0.1:${port}/readyz`,
      ],
      { encoding: "utf8" },
    );
  expect(status()).toBe("200");
  bucket.signal("SIGKILL");
  await eventually(() => expect(status()).toBe("503"), 40_000);
});

test("the manual's commands start an instance", async () => {
  await follow(stepsOf("docs/operations.md", "bucket"), checkout((await startBucket()).env));
});
