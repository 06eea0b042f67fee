// Two apps serve on a stock kubelet, and a client follows them through all that can befall the service.
import { execFileSync } from "node:child_process";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Client } from "../../src/client";
import { pod, workload } from "../support/pods";
import { all, cli, eventually, folder, ROOT, serve, start, startCli } from "../support/processes";

const NODE = "lab-node";
const KUBELET = "http://127.0.0.1:10255";
const [run, older, backup] = [folder(), folder(), join(folder(), "backup")];
let service, kubelet, follower, containers;

const soon = (assertion, timeout = 60_000) => eventually(assertion, timeout);
const portledger = (line, input) =>
  cli(line.split(" "), { env: service.env, input: JSON.stringify(input) });
const get = async (url) => (await fetch(url, { signal: AbortSignal.timeout(2000) })).text();
const status = async () => (await portledger(`get nodes ${NODE}`)).stdout;
const containerIds = async () =>
  JSON.parse(await get(`${KUBELET}/pods`))
    .items.map(
      ({ status }) =>
        `${status.containerStatuses?.[0].containerID} ${status.containerStatuses?.[0].restartCount}`,
    )
    .sort();

/** Its versions differ in nothing that a report shows, and it ends as soon as it is told to. */
function template(app, version, hostPort) {
  const script = `mkdir -p /w; echo ${app} ${version} >/w/index.html; httpd -p 80 -h /w; trap exit TERM; sleep 99999 & wait`;
  return pod(app, [], {
    metadata: {
      labels: { app },
      annotations: hostPort ? {} : { "portledger/ports": "[{name: http}]" },
    },
    container: {
      image: "localhost/busybox:lab",
      imagePullPolicy: "Never",
      command: ["sh", "-c", script],
      ports: [{ name: "http", containerPort: 80, hostPort }],
      readinessProbe: { tcpSocket: { port: 80 }, periodSeconds: 1 },
    },
    spec: { terminationGracePeriodSeconds: 3600 },
  });
}

function deployment(app, version, spec, hostPort) {
  const { metadata, spec: podSpec } = template(app, version, hostPort);
  const body = workload("Deployment", app, [], spec);
  body.spec.template = { metadata: { ...metadata, name: undefined }, spec: podSpec };
  return body;
}

const keep = (body) => portledger("apply --keep --wait --timeout 60 -f -", body);
const applyWeb = (version) => keep(deployment("web", version, { replicas: 2 }));
const applyShop = (version) =>
  portledger(`apply --node ${NODE} --wait --timeout 60 -f -`, template("shop", version));

/** It believes every answer of discovery, even an empty one, and keeps the last when there is none. */
function follow(token) {
  const client = new Client({ url: service.url, token, retries: 0 });
  const state = { endpoints: undefined, answered: 0, lost: [], running: true };
  const repeat = async (step) => {
    for (; state.running; await pause(100)) await step();
  };
  void repeat(async () => {
    state.endpoints = await all(client.endpoints({ port: "http" })).catch(() => state.endpoints);
  });
  void repeat(async () => {
    for (const app of state.endpoints ? ["web", "shop"] : []) {
      const own = state.endpoints.filter(({ labels }) => labels.app === app);
      if (own.length === 0) state.lost.push(`${app} has no endpoint`);
      for (const { address, ports } of own) {
        const page = await get(`http://${address}:${ports[0].hostPort}`).catch(
          (error) => `${error}`,
        );
        if (page === `${app} 2\n`) state.answered++;
        else state.lost.push(`${app}: ${page}`);
      }
    }
  });
  return state;
}

async function restart(dataOf, downMs = 0) {
  service.child.kill("SIGKILL");
  await service.exited;
  await pause(downMs);
  service = await serve({ data: dataOf(), port: new URL(service.url).port });
}

async function expectUnharmed() {
  const answered = follower.answered;
  // Several polls of the kubelet.
  await pause(6000);
  expect([follower.lost, await containerIds()]).toEqual([[], containers]);
  expect(follower.answered).toBeGreaterThan(answered + 20);
}

async function settle() {
  await soon(async () => expect(await status()).toContain("Behind"));
  expect((await applyShop(2)).stderr).toMatch(/is Behind.*default\/web-/);
  await expectUnharmed();
  expect((await applyWeb(2)).stdout).toContain("successfully rolled out");
  expect(await status()).toContain("Ready");
  await expectUnharmed();
}

beforeAll(async () => {
  service = await serve();
  const { token } = await service.client.createToken({ role: "node", node: NODE });
  const args = [run, `${service.url}/v1/nodes/${NODE}/manifest`, token];
  kubelet = start(join(ROOT, "test/e2e/lab/kubelet.sh"), args, {
    env: { LAB_HOME: process.env.LAB_HOME },
  });
  await soon(() => get(`${KUBELET}/pods`));
  startCli(["agent", "--node", NODE, "--kubelet", KUBELET, "--address", "10.99.0.1"], {
    env: { ...service.env, PORTLEDGER_TOKEN: token },
  });
  await portledger("run --node laptop --port http -- true");
  await soon(async () =>
    expect((await service.client.getNode(NODE)).status.kubelet).toBe("reported"),
  );
  for (const apply of [applyShop, applyWeb]) expect((await apply(1)).code).toBe(0);
  await portledger(`export ${backup}`);
  await restart(() => {
    cpSync(join(service.data, "v3"), join(older, "v3"), { recursive: true });
    return service.data;
  });
  for (const apply of [applyShop, applyWeb]) expect((await apply(2)).code).toBe(0);
  await soon(async () =>
    expect(await all(service.client.pods(NODE, { live: true }))).toHaveLength(3),
  );
  await soon(async () =>
    expect(await all(service.client.endpoints({ port: "http" }))).toHaveLength(3),
  );
  await pause(5000);
  containers = await containerIds();
  follower = follow((await service.client.createToken({ role: "viewer" })).token);
});

afterAll(async () => {
  if (follower) follower.running = false;
  kubelet?.child.kill();
  await kubelet?.exited;
});

test("a lost folder loses no request", async () => {
  await restart(folder);
  await settle();
});

test("an older folder loses no request", async () => {
  await restart(() => older);
  await settle();
});

test("an older backup loses no request, over newer data or over none", async () => {
  expect((await portledger(`import ${backup} --overwrite`)).code).toBe(0);
  await expectUnharmed();
  await restart(folder);
  await soon(async () => expect(await status()).toContain("Behind"));
  expect((await portledger(`import ${backup} --dry-run`)).stdout).toContain(
    "pod default/shop runs, in another version",
  );
  expect((await portledger(`import ${backup}`)).code).toBe(0);
  await settle();
});

test("an outage of two minutes loses no request, and no lease", async () => {
  const [leased] = (
    await service.client.admit(
      NODE,
      pod("leased", [], { container: { image: "localhost/pause:lab", imagePullPolicy: "Never" } }),
      { ttlSeconds: 30 },
    )
  ).results;
  await soon(async () =>
    expect((await service.client.getPod(leased)).status.phase).toBe("Running"),
  );
  containers = await containerIds();
  await restart(() => service.data, 120_000);
  await expectUnharmed();
  expect((await service.client.renew(leased)).status.state).toBe("Running");
  await service.client.deletePod(leased);
  follower.running = false;
});

test("a port passes on within seconds, though the grace period is an hour", async () => {
  const recreate = (version) =>
    keep(deployment("fixed", version, { strategy: { type: "Recreate" } }, 8080));
  for (const version of [1, 2]) expect((await recreate(version)).code).toBe(0);
  expect(await get("http://10.99.0.1:8080")).toBe("fixed 2\n");
});

test("a pod with the search domain . and stdin: on runs", async () => {
  const odd = template("odd", 1);
  Object.assign(odd.spec, { dnsConfig: { searches: ["."] } }).containers[0].stdin = "on";
  expect((await portledger(`apply --node ${NODE} --wait --timeout 60 -f -`, odd)).stdout).toContain(
    "Running",
  );
});

test("a frozen kubelet under a live agent leaves discovery", async () => {
  const pid = execFileSync("pgrep", ["-f", `^kubelet --config ${run}/`], { encoding: "utf8" });
  process.kill(Number(pid), "SIGSTOP");
  await soon(async () => expect(await all(service.client.endpoints())).toEqual([]), 100_000);
  expect([await status(), (await portledger("get workloads web")).stdout]).toEqual([
    expect.stringContaining("Silent"),
    expect.stringContaining("0/2"),
  ]);
});
