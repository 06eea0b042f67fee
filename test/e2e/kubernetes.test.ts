// The direct webhook and the extender, set up with the files in examples/kubernetes.
import { setTimeout as pause } from "node:timers/promises";
import { afterEach, beforeAll, expect, test } from "vitest";
import { pod, times } from "../support/pods";
import { eventually, serve, startCli, TOKEN } from "../support/processes";
import {
  addNodes,
  cert,
  example,
  https,
  key,
  kube,
  kubeconfig,
  kubectl,
  startApiServer,
  startEtcd,
  startScheduler,
} from "./control-plane";

const PODS = "/api/v1/namespaces/default/pods";
const NODES = times(20, (i) => `node-${i}`);
let service, apiServer, admission, sync, startSync, unguarded;

const soon = (assertion) => eventually(assertion, 90_000);
const ledger = async (method, path, body) =>
  (await https(service.url + path, TOKEN, method, body)).body;
const holders = async (node) =>
  ((await ledger("GET", `/v1/nodes/${node}/ports`)).items ?? [])
    .filter(({ holder }) => holder.kind === "Pod")
    .map(({ holder }) => `${holder.name} ${holder.state}`);
const create = (name, port, spec) =>
  kube("POST", PODS, pod(name, [port], { spec: { schedulerName: "nobody", ...spec } }));
const bind = (name, node, metadata) =>
  kube("POST", `${PODS}/${name}/binding`, {
    metadata: { name, ...metadata },
    target: { name: node },
  });
const boundTo = async () =>
  (await kube("GET", PODS)).body.items.flatMap(({ spec }) => spec.nodeName ?? []);
const clear = () => kube("DELETE", `${PODS}?gracePeriodSeconds=0`);

/** Both schedulers get their 20 pods at the same moment. */
function burst(port) {
  return Promise.all(
    times(40, (i) => create(`burst-${i}`, port, { schedulerName: i % 2 ? "first" : "second" })),
  );
}

async function directBindings(port) {
  const names = times(50, (i) => `direct-${i}`);
  await Promise.all(names.map((name) => create(name, port)));
  return (await Promise.all(names.map((name) => bind(name, "node-0")))).filter(
    ({ status }) => status === 201,
  ).length;
}

beforeAll(async () => {
  service = await serve({ args: ["--tls-cert", cert, "--tls-key", key] });
  const token = async (role) => (await ledger("POST", "/v1/tokens", { role })).token;
  const values = {
    "portledger.example.com": new URL(service.url).host,
    KUBERNETES_TOKEN: await token("kubernetes"),
    EXTENDER_TOKEN: await token("extender"),
  };
  example("admission-kubeconfig.yaml", values);
  admission = `--admission-control-config-file=${example("admission.yaml")}`;
  startEtcd();
  apiServer = await startApiServer(admission);
  await kube("POST", "/api/v1/namespaces/default/serviceaccounts", {
    metadata: { name: "default" },
  });
  await addNodes(NODES);
  await startScheduler("first", values);
  await startScheduler("second", {
    ...values,
    "nodeCacheCapable: true": "nodeCacheCapable: false",
  });

  unguarded = await directBindings(7000);
  await clear();
  await create("from-before", 7001, { nodeName: "node-1" });
  await create("pending-from-before", 7001);

  kubectl("apply", "-f", example("webhook.yaml", values), "-f", example("rbac.yaml"));
  const config = kubeconfig(
    "sync",
    kubectl("create", "token", "-n", "kube-system", "portledger-kube-sync").trim(),
  );
  const env = {
    PORTLEDGER_URL: service.url,
    PORTLEDGER_TOKEN: values.KUBERNETES_TOKEN,
    NODE_EXTRA_CA_CERTS: cert,
  };
  startSync = () => startCli(["kube-sync", "--kubeconfig", config], { env });
  sync = startSync();
  await soon(async () =>
    expect(await holders("node-1"), sync.stderr).toEqual(["from-before Running"]),
  );
  await soon(async () =>
    expect(
      (
        await kube(
          "POST",
          `${PODS}?dryRun=All`,
          pod("probe", [7001], { spec: { nodeName: "node-1" } }),
        )
      ).status,
    ).toBe(409),
  );
});

afterEach(async () => {
  await clear();
  for (const node of NODES) await soon(async () => expect(await holders(node)).toEqual([]));
});

test("pods from before the install are adopted, bound or pending", async () => {
  const { status, body } = await bind("pending-from-before", "node-1");
  expect([status, body.message]).toEqual([
    409,
    expect.stringContaining("held by pod default/from-before"),
  ]);
});

test("of 50 direct bindings to one node one is accepted, where Kubernetes alone accepts all", async () => {
  expect([unguarded, await directBindings(8080)]).toEqual([50, 1]);
  const legacy = { metadata: { name: "legacy" }, target: { name: "node-0" } };
  await create("legacy", 8080);
  expect((await kube("POST", "/api/v1/namespaces/default/bindings", legacy)).status).toBe(409);
  expect((await create("direct", 8080, { nodeName: "node-0" })).status).toBe(409);
});

test("two schedulers bind 20 of 40 pods to 20 nodes, and none twice", async () => {
  expect((await burst(8081)).map(({ status }) => status)).toEqual(times(40, () => 201));
  await soon(async () => expect((await boundTo()).length).toBeGreaterThanOrEqual(20));
  await pause(12_000);
  expect((await boundTo()).sort()).toEqual(NODES.toSorted());
});

test.each([
  ["a delete", () => kube("DELETE", `${PODS}/holder?gracePeriodSeconds=0`)],
  [
    "an eviction",
    () =>
      kube("POST", `${PODS}/holder/eviction`, {
        apiVersion: "policy/v1",
        kind: "Eviction",
        metadata: { name: "holder" },
        deleteOptions: { gracePeriodSeconds: 0 },
      }),
  ],
  ["completion", () => kube("PATCH", `${PODS}/holder/status`, { status: { phase: "Succeeded" } })],
])("%s frees the port", async (_, end) => {
  await create("holder", 8082, { nodeName: "node-2" });
  await soon(async () => expect(await holders("node-2")).toEqual(["holder Running"]));
  expect((await create("next", 8082, { nodeName: "node-2" })).status).toBe(409);
  expect((await end()).status).toBeLessThan(300);
  await eventually(
    async () => expect((await create("next", 8082, { nodeName: "node-2" })).status).toBe(201),
    10_000,
  );
});

test("a pod that follows its predecessor at once is never refused", async () => {
  for (let i = 0; i < 20; i++) {
    expect((await create(`turn-${i}`, 8087, { nodeName: "node-6" })).status).toBe(201);
    await kube("DELETE", `${PODS}/turn-${i}?gracePeriodSeconds=0`);
  }
  const { items } = await ledger("GET", "/v1/nodes/node-6/events?port=8087");
  expect(items.filter(({ type }) => type === "Warning")).toEqual([]);
});

test("pods with one range in their annotation are steered to different nodes", async () => {
  const metadata = {
    annotations: { "portledger/ports": "[{name: rtp, hostPort: 9000, count: 100}]" },
  };
  const preference = { matchExpressions: [{ key: "name", operator: "In", values: ["node-7"] }] };
  const affinity = {
    nodeAffinity: {
      preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, preference }],
    },
  };
  for (const name of ["a", "b", "c"])
    await kube(
      "POST",
      PODS,
      pod(name, [], { metadata, spec: { affinity, hostNetwork: true, schedulerName: "first" } }),
    );
  await eventually(async () => expect(new Set(await boundTo()).size).toBe(3));
});

test("a binding that is allowed and then fails leaks nothing", async () => {
  await create("stale", 8083);
  expect((await bind("stale", "node-3", { resourceVersion: "1" })).body.message).toContain(
    "Precondition failed",
  );
  expect(await holders("node-3")).toEqual(["stale Granted"]);
  await soon(async () => expect(await holders("node-3")).toEqual([]));
});

test("a reserved port steers both schedulers to the one node without it", async () => {
  for (const node of NODES.slice(1))
    await ledger("PATCH", `/v1/nodes/${node}`, {
      spec: { reservedPorts: [{ ports: "8084-8085" }] },
    });
  await create("one", 8084, { schedulerName: "first" });
  await create("two", 8085, { schedulerName: "second" });
  await eventually(async () => expect(await boundTo()).toEqual(["node-0", "node-0"]), 10_000);
  for (const node of NODES.slice(1))
    expect((await ledger("GET", `/v1/nodes/${node}/events?port=8084`)).items).toEqual([]);
});

test("kube-sync catches up after it was down, and after its watch has expired", async () => {
  await create("a", 8086, { nodeName: "node-4" });
  await create("b", 8086, { nodeName: "node-5" });
  await soon(async () =>
    expect([await holders("node-4"), await holders("node-5")]).toEqual([
      ["a Running"],
      ["b Running"],
    ]),
  );
  await pause(3000);
  sync.child.kill("SIGKILL");
  await kube("DELETE", `${PODS}/a?gracePeriodSeconds=0`);
  sync = startSync();
  await soon(async () => expect(await holders("node-4")).toEqual([]));

  // A new API server has no history from before it started.
  sync.child.kill("SIGSTOP");
  for (const step of [() => kube("DELETE", `${PODS}/b?gracePeriodSeconds=0`), () => {}]) {
    apiServer.child.kill("SIGKILL");
    await apiServer.exited;
    apiServer = await startApiServer(admission);
    await step();
  }
  sync.child.kill("SIGCONT");
  await soon(async () => expect(await holders("node-5")).toEqual([]));
  expect(sync.stderr).toContain("the watch has expired");
});
