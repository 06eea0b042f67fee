// `helm install` on an API server that has no admission file. The chart's pods run on a real kubelet,
// from the Dockerfile's image, beside a real controller manager and two schedulers.

import { readdirSync, readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { checkout, follow, stepsOf } from "../support/manual";
import { pod, review, times, workload } from "../support/pods";
import { eventually, folder, ROOT, serve, start, TOKEN } from "../support/processes";
import {
  addNodes,
  cert,
  helm,
  https,
  key,
  kube,
  kubeconfig,
  kubectl,
  startApiServer,
  startControllers,
  startEtcd,
  startScheduler,
} from "./control-plane";

const HOST = "10.99.0.1";
const REAL = "lab-node";
const NODES = times(10, (i) => `node-${i}`);
const PODS = "/api/v1/namespaces/default/pods";
const APPS = "/apis/apps/v1/namespaces/default";
const JOBS = "/apis/batch/v1/namespaces/default/jobs";
const OWN = "/api/v1/namespaces/portledger";
const HOOKS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/portledger";
const BARE = { nodeSelector: { kind: "bare" } };
let kubelet, clusterIp;

const soon = (assertion) => eventually(assertion, 90_000);
const pods = async (path = PODS) => (await kube("GET", path)).body.items;
const ownPods = () => pods(`${OWN}/pods?labelSelector=app.kubernetes.io/name=portledger`);
const servicePods = () => pods(`${OWN}/pods?labelSelector=portledger/service`);
const keys = async () => (await kube("GET", `${OWN}/secrets/portledger-keys`)).body.data;
const asking = (request) => ({ "portledger/ports": `[{name: game, ${request}}]` });
const pickOf = ({ metadata }) => Number(metadata.annotations["portledger/port-game"]);
const podNamed = async (name) => (await kube("GET", `${PODS}/${name}`)).body;

/** Calls one of the chart's pods as a client would that trusts the chart's authority. */
async function callPod({ status }, port, host, path, token, body) {
  const tls = { ca: atob((await keys())["ca.crt"]), servername: `${host}.portledger.svc` };
  return https(`https://${status.podIP}:${port}${path}`, token, body ? "POST" : "GET", body, tls);
}

async function ledger(path) {
  const [running] = await servicePods();
  const token = atob((await keys())["admin-token"]);
  return (await callPod(running, 8787, "portledger-service", path, token)).body;
}

async function scaleService(replicas) {
  const path = "/apis/apps/v1/namespaces/portledger/deployments/portledger-service/scale";
  await kube("PATCH", path, { spec: { replicas } });
  await soon(async () => expect(await servicePods()).toHaveLength(replicas));
}

const boundTo = async () => (await pods()).flatMap(({ spec }) => spec.nodeName ?? []);
const create = (name, ports, spec, annotations) =>
  kube("POST", PODS, pod(name, ports, { spec, metadata: { annotations } }));
const refusals = async (port) =>
  (
    await Promise.all(
      [REAL, ...NODES].map((node) => ledger(`/v1/nodes/${node}/events?port=${port}`)),
    )
  ).flatMap(({ items = [] }) => items.filter(({ reason }) => reason === "HostPortConflict"));

/** For the real kubelet. */
function busybox(manifest, script = "exec sleep 1000") {
  const { spec } = manifest.spec.template ?? manifest;
  Object.assign(spec, {
    nodeSelector: { "kubernetes.io/hostname": REAL },
    terminationGracePeriodSeconds: 1,
  });
  Object.assign(spec.containers[0], {
    image: "localhost/busybox:lab",
    command: ["sh", "-c", `trap "exit 0" TERM; (${script}) & wait $!`],
  });
  return manifest;
}

async function upgrade(...args) {
  const { code, stderr } = await helm(
    "upgrade",
    "--install",
    "portledger",
    "deploy",
    "-n",
    "portledger",
    "--create-namespace",
    "--reuse-values",
    "--wait",
    "--timeout=100s",
    ...args,
  );
  expect(code, `${stderr}${JSON.stringify((await ownPods()).map(({ status }) => status))}`).toBe(0);
  await soon(async () => expect(await ownPods()).toHaveLength(2));
}

beforeAll(async () => {
  startEtcd();
  await startApiServer("--enable-admission-plugins=PodNodeSelector");
  // What kube-proxy would do for the Service `kubernetes`.
  clusterIp = createServer((socket) => {
    const upstream = connect(6443, "127.0.0.1").on("error", () => socket.destroy());
    socket
      .on("error", () => upstream.destroy())
      .pipe(upstream)
      .pipe(socket);
  }).listen(443);
  kubelet = start(join(ROOT, "test/e2e/lab/kubelet.sh"), [folder(), "", ""], {
    env: { LAB_HOME: process.env.LAB_HOME, KUBECONFIG: kubeconfig("kubelet", "admin") },
  });
  await Promise.all([
    startControllers(),
    startScheduler("default-scheduler"),
    startScheduler("second"),
    addNodes(NODES, { kind: "bare" }),
  ]);
  // Only the real node can run the chart's pods.
  await kube("POST", "/api/v1/namespaces", {
    metadata: {
      name: "portledger",
      annotations: {
        "scheduler.alpha.kubernetes.io/node-selector": `kubernetes.io/hostname=${REAL}`,
      },
    },
  });
});

test("the guide's commands install the chart, in audit mode", async () => {
  const env = {
    ...{ REGISTRY: "localhost", KUBECONFIG: kubeconfig("admin", "admin") },
    PATH: ["helm/bin", "env/bin"].map((path) => join(process.env.LAB_HOME, path)).join(":"),
  };
  await soon(async () => expect((await kube("GET", `/api/v1/nodes/${REAL}`)).status).toBe(200));
  await create("elder", [6999], { nodeName: "node-9" });
  await pause(1000);
  await create("younger", [6999], { nodeName: "node-9" });
  await follow(stepsOf("docs/kubernetes.md", "kubernetes"), checkout(env));
  await soon(async () =>
    expect(await pods("/api/v1/events?fieldSelector=source=portledger")).toMatchObject(
      expect.arrayContaining([
        expect.objectContaining({ message: expect.stringMatching(/6999.*default\/elder/) }),
      ]),
    ),
  );
});

afterEach(async () => {
  for (const path of [
    `${APPS}/deployments`,
    `${APPS}/daemonsets`,
    `${APPS}/replicasets`,
    `${APPS}/statefulsets`,
    JOBS,
  ])
    await kube("DELETE", `${path}?propagationPolicy=Background`);
  await soon(async () => {
    await kube("DELETE", `${PODS}?gracePeriodSeconds=0`);
    expect(await pods()).toEqual([]);
  });
});

afterAll(async () => {
  clusterIp?.close();
  kubelet?.child.kill();
  await kubelet?.exited;
});

const helmTest = async () => (await helm("test", "portledger", "-n", "portledger")).code;

test("helm test passes, and fails where nothing is guarded", async () => {
  expect(await helmTest()).toBe(0);
  await upgrade("--set", "test.namespace=kube-system");
  expect(await helmTest()).toBe(1);
  await upgrade("--set", "test.namespace=default");
});

test("it starts in audit mode, where a clash is a warning and an event", async () => {
  await create("holder", [7000], { nodeName: "node-0" });
  expect(await create("rival", [7000], { nodeName: "node-0" })).toMatchObject({
    status: 201,
    warnings: expect.stringMatching(/would have refused.*default\/holder/),
  });
  await soon(async () =>
    expect(
      await pods("/api/v1/events?fieldSelector=source=portledger,involvedObject.name=rival"),
    ).toMatchObject([{ reason: "HostPortConflict", involvedObject: { name: "rival" } }]),
  );
});

test("the chart is the same text each time, with no key in it", async () => {
  const render = async () => (await helm("template", "portledger", "deploy")).stdout;
  const text = await render();
  expect([await render(), /BEGIN|LS0tLS1|caBundle/.test(text)]).toEqual([text, false]);
});

test("the webhook answers no other caller, and a path that has leaked ends with a restart", async () => {
  const pathNow = async () => (await kube("GET", HOOKS)).body.webhooks[0].clientConfig.service.path;
  const statusAt = async (path) => {
    const asked = review(pod("intruder", [], { spec: { nodeName: "node-0" } }));
    return (await callPod((await ownPods())[0], 8443, "portledger", path, "", asked)).status;
  };
  const leaked = await pathNow();
  const forged = leaked.replace(/\d+/, (generation) => Number(generation) + 1);
  expect(await Promise.all(["/validate", forged, leaked].map(statusAt))).toEqual([401, 401, 200]);
  const before = await keys();
  const values = {
    pools: [{ name: "trio", ports: "7200-7201", nodeSelector: { trio: "yes" } }],
    reservations: [{ name: "ingress", ports: 7443, nodeSelector: { edge: "yes" } }],
  };
  await upgrade("--set", "audit=false", "--set-json", JSON.stringify(values));
  expect(await keys()).toEqual(before);
  await soon(async () => expect(await statusAt(leaked)).toBe(401));
  expect(await statusAt(await pathNow())).toBe(200);
});

test("once it enforces, a clash is refused", async () => {
  expect(await helmTest()).toBe(0);
  await create("holder", [7001], { nodeName: "node-0" });
  expect(await create("rival", [7001], { nodeName: "node-0" })).toMatchObject({
    status: 409,
    body: { message: expect.stringContaining("default/holder") },
  });
});

test("rollouts of a DaemonSet and a Deployment, and a Job, meet no refusal", async () => {
  const strategy = { rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } };
  await kube("POST", `${APPS}/daemonsets`, busybox(workload("DaemonSet", "daemon", [7010])));
  await kube(
    "POST",
    `${APPS}/deployments`,
    busybox(workload("Deployment", "web", [7011], { strategy })),
  );
  await kube(
    "POST",
    JOBS,
    busybox(
      workload(
        "Job",
        "job",
        [7012],
        { selector: undefined, completions: 4 },
        { restartPolicy: "Never" },
      ),
      "true",
    ),
  );
  for (const version of ["1", "2", "3", "4"]) {
    for (const path of ["daemonsets/daemon", "deployments/web"])
      await kube("PATCH", `${APPS}/${path}`, {
        spec: { template: { metadata: { labels: { version } } } },
      });
    await soon(async () =>
      expect(
        (await pods(`${PODS}?labelSelector=version=${version}`)).map(({ status }) => status.phase),
      ).toEqual(["Running", "Running"]),
    );
  }
  await soon(async () => expect((await kube("GET", `${JOBS}/job`)).body.status.succeeded).toBe(4));
  for (const port of [7010, 7011, 7012]) expect(await refusals(port)).toEqual([]);
});

test("a preemption meets no refusal", async () => {
  await kube("POST", "/apis/scheduling.k8s.io/v1/priorityclasses", {
    metadata: { name: "high" },
    value: 1000,
  });
  const spec = { nodeSelector: { kind: "bare" }, terminationGracePeriodSeconds: 0 };
  for (const node of NODES) await create(`low-${node}`, [7020], { ...spec, nodeName: node });
  for (const node of NODES)
    await create(`high-${node}`, [7020], { ...spec, priorityClassName: "high" });
  await soon(async () =>
    expect((await pods()).map(({ metadata, spec }) => spec.nodeName && metadata.name)).toEqual(
      NODES.map((node) => `high-${node}`),
    ),
  );
  expect(await refusals(7020)).toEqual([]);
});

/** Of the processes under our kubelet, the one of this pod. */
function pidOf(uid, program = "kube-sync") {
  const read = (pid, file) => readFileSync(`/proc/${pid}/${file}`, "utf8");
  const descendants = (pid) =>
    readdirSync(`/proc/${pid}/task`)
      .flatMap((task) => read(pid, `task/${task}/children`).split(" ").filter(Boolean))
      .flatMap((child) => [child, ...descendants(child)]);
  return Number(
    descendants(kubelet.child.pid).find(
      (pid) => read(pid, "cmdline").includes(program) && read(pid, "mountinfo").includes(uid),
    ),
  );
}

test("two racing schedulers double-book nothing, while a replica is killed", async () => {
  const victim = pidOf((await ownPods())[0].metadata.uid);
  const burst = Promise.all(
    times(30, (i) =>
      create(`burst-${i}`, [7030], {
        nodeSelector: { kind: "bare" },
        schedulerName: i % 2 ? "second" : undefined,
        schedulingGates: [{ name: "wait" }],
      }),
    ),
  );
  expect((await burst).map(({ status }) => status)).toEqual(times(30, () => 201));
  const opened = times(30, (i) =>
    kube("PATCH", `${PODS}/burst-${i}`, { spec: { schedulingGates: [] } }),
  );
  await Promise.race(opened);
  await pause(100);
  process.kill(victim, "SIGKILL");
  await Promise.all(opened);
  await soon(async () => expect((await boundTo()).length).toBeGreaterThanOrEqual(NODES.length));
  await pause(10_000);
  expect((await boundTo()).sort()).toEqual(NODES);
  await soon(async () =>
    expect((await ownPods()).map(({ status }) => status.containerStatuses[0])).toMatchObject([
      { ready: true, restartCount: 1 },
      { ready: true },
    ]),
  );
});

test("killing the service's pod under load books nothing twice", async () => {
  const [victim] = await servicePods();
  const outcomes = [];
  let [killedAt, backAfter] = [undefined, undefined];
  // Pods that name their node have nothing but the guard between them and a clash.
  const caller = async (who) => {
    for (let round = 0; round < 2_000 && !(backAfter && outcomes.length > 300); round++) {
      const slot = outcomes.length >> 2;
      const spec = { nodeName: NODES[slot % 10] };
      const sentAt = Date.now();
      const { status } = await create(`load-${who}-${round}`, [7300 + Math.floor(slot / 10)], spec);
      if (status === 503) await pause(100);
      else outcomes.push(status);
      if (status === 201 && sentAt > killedAt + 1000) backAfter ??= Date.now() - killedAt;
    }
  };
  const load = Promise.all(times(12, caller));
  await eventually(() => expect(outcomes.length).toBeGreaterThan(60), 60_000);
  process.kill(pidOf(victim.metadata.uid, "workerd"), "SIGKILL");
  killedAt = Date.now();
  await kube("DELETE", `${OWN}/pods/${victim.metadata.name}?gracePeriodSeconds=0`);
  await load;
  const held = (await pods()).map(({ spec }) => [
    spec.containers[0].ports[0].hostPort,
    spec.nodeName,
  ]);
  expect(new Set(held.map(String)).size).toBe(held.length);
  expect([new Set(outcomes), backAfter > 0]).toEqual([new Set([201, 409]), true]);
  expect((await create("late", [7300], { nodeName: "node-0" })).status).toBe(409);
  console.log(`the first grant came ${backAfter} ms after the kill`);
});

test("a game server without hostNetwork answers on its picked port, and is an endpoint", async () => {
  const script = "echo $PORTLEDGER_PORT_GAME >/index.html; exec httpd -f -p 7777 -h /";
  const servers = busybox(workload("Deployment", "game", [], { replicas: 2 }), script);
  const { metadata, spec } = servers.spec.template;
  metadata.annotations = asking("protocols: [TCP, UDP], pool: 7110-7119");
  metadata.labels.title = "chess";
  spec.containers[0].ports = [{ name: "game", containerPort: 7777 }];
  await kube("POST", `${APPS}/deployments`, servers);
  const endpoints = async () => {
    const { items } = await ledger("/v1/endpoints?labelSelector=title=chess&port=game");
    return items.map(({ address, ports }) => `${address}:${ports[0].hostPort}`).sort();
  };
  await soon(async () => expect(await endpoints()).toEqual([`${HOST}:7110`, `${HOST}:7111`]));
  for (const port of [7110, 7111])
    await soon(async () =>
      expect(await (await fetch(`http://${HOST}:${port}`)).text()).toBe(`${port}\n`),
    );
  const [first] = await pods();
  await kube("PATCH", `${PODS}/${first.metadata.name}`, { metadata: { labels: { title: "go" } } });
  await soon(async () => expect(await endpoints()).toHaveLength(1));
});

test("a pool of 2 on 3 nodes runs 6 pods, and then the scheduler says why not, or preempts", async () => {
  const trio = NODES.slice(0, 3);
  for (const node of trio)
    await kube("PATCH", `/api/v1/nodes/${node}`, { metadata: { labels: { trio: "yes" } } });
  const spec = { terminationGracePeriodSeconds: 0 };
  await Promise.all(times(6, (i) => create(`six-${i}`, [], spec, asking("pool: trio"))));
  await soon(async () =>
    expect((await pods()).map((each) => `${each.spec.nodeName} ${pickOf(each)}`).sort()).toEqual(
      trio.flatMap((node) => [`${node} 7200`, `${node} 7201`]),
    ),
  );
  await create("seventh", [], spec, asking("pool: trio"));
  await soon(async () =>
    expect((await podNamed("seventh")).status.conditions[0]).toMatchObject({
      reason: "Unschedulable",
      message: expect.stringContaining("free ports"),
    }),
  );
  await create("urgent", [], { ...spec, priorityClassName: "high" }, asking("pool: trio"));
  await soon(async () => expect(trio).toContain((await podNamed("urgent")).spec.nodeName));
  expect([await refusals(7200), await refusals(7201)]).toEqual([[], []]);
});

test("a StatefulSet's pod gets its number again", async () => {
  const set = workload("StatefulSet", "set", [], { replicas: 3, podManagementPolicy: "Parallel" });
  set.spec.template.metadata.annotations = asking("pool: 7210-7219");
  set.spec.template.spec.nodeSelector = { name: "node-4" };
  await kube("POST", `${APPS}/statefulsets`, set);
  await soon(async () => expect(await boundTo()).toHaveLength(3));
  const before = await pods();
  for (const { metadata } of before.toSorted((a, b) => pickOf(b) - pickOf(a)))
    await kube("DELETE", `${PODS}/${metadata.name}?gracePeriodSeconds=0`);
  await soon(async () => expect(await boundTo()).toHaveLength(3));
  expect((await pods()).map(pickOf)).toEqual(before.map(pickOf));
});

test("a pod whose port is reserved on the best node lands on another, and a new node has the reservation at once", async () => {
  await addNodes(["edge"], { edge: "yes", kind: "bare" });
  expect((await create("pinned", [7443], { nodeName: "edge" })).body.message).toContain(
    "reserved as ingress",
  );
  const preference = { matchExpressions: [{ key: "edge", operator: "Exists" }] };
  const nodeAffinity = {
    preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, preference }],
  };
  await create("steered", [7443], { ...BARE, affinity: { nodeAffinity } });
  await create("free", [7444], { ...BARE, affinity: { nodeAffinity } });
  await soon(async () =>
    expect(await boundTo()).toEqual(["edge", expect.stringMatching(/^node-/)]),
  );
  expect((await create("stuck", [7443], { nodeSelector: { edge: "yes" } })).warnings).toContain(
    "reserved on every node",
  );
  await soon(async () =>
    expect((await podNamed("stuck")).status.conditions[0].reason).toBe("Unschedulable"),
  );
  expect((await refusals(7443)).length).toBe(0);
  const nodeSelectorTerms = [
    { matchExpressions: [{ key: "kind", operator: "In", values: ["bare"] }] },
  ];
  const own = {
    nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } },
  };
  for (const [name, how] of [
    ["client", "--server-side=false"],
    ["server", "--server-side"],
  ]) {
    const file = join(folder({ file: pod(name, [7443], { spec: { affinity: own } }) }), "file");
    for (const _ of [1, 2]) kubectl("apply", how, "-f", file);
    expect(JSON.stringify((await podNamed(name)).spec.affinity)).toMatch(/"kind".*"edge"/);
  }
  await kube("DELETE", "/api/v1/nodes/edge");
});

test("Pod Security judges a pick, and a tenant's annotation holds nothing", async () => {
  const labels = { "pod-security.kubernetes.io/enforce": "baseline" };
  await kube("POST", "/api/v1/namespaces", { metadata: { name: "tenant", labels } });
  const asTenant = (name, annotations) =>
    kube(
      "POST",
      "/api/v1/namespaces/tenant/pods",
      pod(name, [], { metadata: { annotations }, spec: { nodeName: "node-5" } }),
    );
  await soon(async () =>
    expect((await asTenant("picks", asking("pool: 7220"))).body.message).toMatch(
      /PodSecurity.*hostPort/,
    ),
  );
  expect(await asTenant("greedy", asking("hostPort: 1, count: 65535"))).toMatchObject({
    status: 201,
    warnings: expect.stringContaining("claims no port without hostNetwork"),
  });
  expect(
    pickOf((await create("after", [80], { nodeName: "node-5" }, asking("pool: 7220"))).body),
  ).toBe(7220);
});

test("five workers get five ports from one pool, and so does a pod that names its node", async () => {
  const annotations = { "portledger/ports": "[{name: http, pool: 7100-7105}]" };
  const script =
    "echo $PORTLEDGER_PORT_HTTP >/index.html; exec httpd -f -p $PORTLEDGER_PORT_HTTP -h /";
  const workers = busybox(
    workload("Deployment", "worker", [], { replicas: 5 }, { hostNetwork: true }),
    script,
  );
  workers.spec.template.metadata.annotations = annotations;
  const pinned = busybox(
    pod(undefined, [], {
      metadata: { generateName: "pinned-", annotations },
      spec: { hostNetwork: true, nodeName: REAL },
    }),
    script,
  );
  for (const answer of [
    await kube("POST", `${APPS}/deployments`, workers),
    await kube("POST", PODS, pinned),
  ])
    expect(answer).toMatchObject({ status: 201, warnings: undefined });
  const pool = times(6, (i) => `${7100 + i}`);
  await soon(async () =>
    expect(
      await Promise.all(
        pool.map(async (port) => (await (await fetch(`http://${HOST}:${port}`)).text()).trim()),
      ),
    ).toEqual(pool),
  );
  const told = (await pods()).map(
    ({ metadata }) => `${metadata.annotations["portledger/port-http"]} ${metadata.uid}`,
  );
  const held = (await ledger(`/v1/nodes/${REAL}/ports`)).items.map(
    ({ hostPort, holder }) => `${hostPort} ${holder.uid}`,
  );
  expect(held).toEqual(told.sort());
  expect((await kube("POST", PODS, pinned)).body.message).toContain("PortRangeExhausted");
});

test("kubectl is warned of a bad annotation, in a workload too, and an edit is refused", async () => {
  const broken = workload("Deployment", "broken", [], { replicas: 0 });
  broken.spec.template.metadata.annotations = { "portledger/ports": "[{name: a, hostport: 80}]" };
  expect((await kube("POST", `${APPS}/deployments`, broken)).warnings).toContain("hostport");
  const on = { nodeName: "node-1" };
  expect((await create("typo", [], on, { "portledger/port": "[]" })).warnings).toContain(
    "is portledger/ports meant",
  );
  await create("pick", [], on, asking("pool: 7040-7041"));
  const edit = async (name, annotations) =>
    (await kube("PATCH", `${PODS}/${name}`, { metadata: { annotations } })).status;
  expect([
    await edit("typo", asking("hostPort: 1, count: 50000")),
    await edit("pick", { "portledger/port-game": "22" }),
    await edit("pick", { "portledger/ports": null }),
    await edit("pick", { other: "note" }),
  ]).toEqual([422, 422, 422, 200]);
});

test("with the service stopped, a plain pod is bound, and one that wants a port is told why it waits", async () => {
  await scaleService(0);
  await create("critical", [7051], {
    nodeSelector: { name: "node-1" },
    priorityClassName: "system-node-critical",
  });
  await create("plain", [], { nodeSelector: { name: "node-2" } });
  await create("wanting", [7050], { nodeSelector: { name: "node-3" } });
  await soon(async () =>
    expect((await kube("GET", `${PODS}/wanting`)).body.status.conditions[0].message).toContain(
      "Portledger cannot judge this pod's host ports now",
    ),
  );
  await soon(async () => expect(await boundTo()).toEqual(["node-1", "node-2"]));
  await scaleService(1);
  await soon(async () => expect(await boundTo()).toEqual(["node-1", "node-2", "node-3"]));
});

test("with no pod of its own left, a network plugin's are bound, and its own come back", async () => {
  const deployment = "/apis/apps/v1/namespaces/portledger/deployments/portledger/scale";
  await kube("POST", "/api/v1/namespaces", { metadata: { name: "kube-flannel" } });
  await kube("PATCH", deployment, { spec: { replicas: 0 } });
  await soon(async () => expect(await ownPods()).toEqual([]));
  const plugin = "/api/v1/namespaces/kube-flannel/pods";
  expect((await create("pick", [], BARE, asking("pool: 7060"))).status).toBe(500);
  await kube("POST", plugin, pod("flannel", [8472], { spec: BARE }));
  await create("plain", [], BARE);
  await soon(async () => expect((await pods(plugin))[0].spec.nodeName).toBeDefined());
  expect(await boundTo()).toEqual([]);
  await kube("PATCH", deployment, { spec: { replicas: 2 } });
  await soon(async () => expect(await boundTo()).toHaveLength(1));
});

test("url points it at a service elsewhere, and uninstalling leaves nothing in a pod's way", async () => {
  const { url } = await serve({
    args: ["--host", "0.0.0.0", "--tls-cert", cert, "--tls-key", key],
  });
  const { token } = (await https(`${url}/v1/tokens`, TOKEN, "POST", { role: "kubernetes" })).body;
  await kube("POST", `${OWN}/secrets`, { metadata: { name: "outside" }, stringData: { token } });
  const values = `url=${url.replace("127.0.0.1", HOST)},existingSecret=outside`;
  await upgrade("--force-conflicts", "--set", values, "--set-file", `ca=${cert}`);
  await soon(async () => expect(await servicePods()).toEqual([]));
  const port = pickOf(
    (await create("pick", [], { nodeName: "node-0" }, asking("pool: 7070"))).body,
  );
  expect((await https(`${url}/v1/nodes/node-0/ports`, TOKEN, "GET")).body.items).toMatchObject([
    { hostPort: port, name: "game" },
  ]);
  expect((await helm("uninstall", "portledger", "-n", "portledger")).code).toBe(0);
  await soon(async () =>
    expect((await create("rival", [port], { nodeName: "node-0" })).status).toBe(201),
  );
  expect((await pods(`${OWN}/secrets`)).map(({ metadata }) => metadata.name)).toEqual(["outside"]);
});
