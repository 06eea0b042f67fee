// `helm install` on an API server that has no admission file. The chart's pods run on a real kubelet,
// from the Dockerfile's image, beside a real controller manager and two schedulers.

import { readdirSync, readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { checkout, follow, stepsOf } from "../support/manual";
import { pod, times, workload } from "../support/pods";
import { eventually, folder, ROOT, serve, start, TOKEN } from "../support/processes";
import {
  addNodes,
  cert,
  helm,
  https,
  key,
  kube,
  kubeconfig,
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
let service, kubelet, clusterIp;

const soon = (assertion) => eventually(assertion, 90_000);
const serveTls = (more) =>
  serve({ args: ["--host", "0.0.0.0", "--tls-cert", cert, "--tls-key", key], ...more });
const ledger = async (method, path, body) =>
  (await https(service.url + path, TOKEN, method, body)).body;
const pods = async (path = PODS) => (await kube("GET", path)).body.items;
const ownPods = () => pods("/api/v1/namespaces/portledger/pods");
const boundTo = async () => (await pods()).flatMap(({ spec }) => spec.nodeName ?? []);
const create = (name, ports, spec, annotations) =>
  kube("POST", PODS, pod(name, ports, { spec, metadata: { annotations } }));
const refusals = async (port) =>
  (
    await Promise.all(
      [REAL, ...NODES].map((node) => ledger("GET", `/v1/nodes/${node}/events?port=${port}`)),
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
  service = await serveTls();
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
    ...{
      REGISTRY: "localhost",
      PORTLEDGER_URL: service.url.replace("127.0.0.1", HOST),
      PORTLEDGER_TOKEN: TOKEN,
    },
    ...{ NODE_EXTRA_CA_CERTS: cert, KUBECONFIG: kubeconfig("admin", "admin") },
    PATH: ["helm/bin", "env/bin"].map((path) => join(process.env.LAB_HOME, path)).join(":"),
  };
  await soon(async () => expect((await kube("GET", `/api/v1/nodes/${REAL}`)).status).toBe(200));
  await follow(
    stepsOf("docs/kubernetes.md", "kubernetes"),
    checkout(env, { "ca.crt": readFileSync(cert, "utf8") }),
  );
});

afterEach(async () => {
  for (const path of [`${APPS}/deployments`, `${APPS}/daemonsets`, `${APPS}/replicasets`, JOBS])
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

test("an upgrade turns enforcement on, and keeps the certificate", async () => {
  const secret = async () =>
    (await kube("GET", "/api/v1/namespaces/portledger/secrets/portledger-tls")).body.data;
  const before = await secret();
  await upgrade("--set", "audit=false");
  expect(await secret()).toEqual(before);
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
function pidOf(name) {
  const read = (pid, file) => readFileSync(`/proc/${pid}/${file}`, "utf8");
  const descendants = (pid) =>
    readdirSync(`/proc/${pid}/task`)
      .flatMap((task) => read(pid, `task/${task}/children`).split(" ").filter(Boolean))
      .flatMap((child) => [child, ...descendants(child)]);
  return Number(
    descendants(kubelet.child.pid).find(
      (pid) =>
        read(pid, "cmdline").includes("kube-sync") &&
        read(pid, "environ").includes(`HOSTNAME=${name}`),
    ),
  );
}

test("two racing schedulers double-book nothing, while a replica is killed", async () => {
  const victim = pidOf((await ownPods())[0].metadata.name);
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
  const held = (await ledger("GET", `/v1/nodes/${REAL}/ports`)).items.map(
    ({ hostPort, holder }) => `${hostPort} ${holder.uid}`,
  );
  expect(held).toEqual(told.sort());
  expect((await kube("POST", PODS, pinned)).body.message).toContain("PortRangeExhausted");
});

test("kubectl is warned of a bad annotation, in a workload too, and of an edit", async () => {
  const broken = workload("Deployment", "broken", [], { replicas: 0 });
  broken.spec.template.metadata.annotations = { "portledger/ports": "[{name: a, hostport: 80}]" };
  expect((await kube("POST", `${APPS}/deployments`, broken)).warnings).toContain("hostport");
  const on = { nodeName: "node-1" };
  expect((await create("typo", [], on, { "portledger/port": "[]" })).warnings).toContain(
    "is portledger/ports meant",
  );
  expect((await create("pick", [], on, { "portledger/ports": "[{name: a}]" })).warnings).toContain(
    "gets no picked port",
  );
  const annotations = { "portledger/ports": "[{name: all, hostPort: 1, count: 50000}]" };
  expect((await kube("PATCH", `${PODS}/typo`, { metadata: { annotations } })).warnings).toContain(
    "takes no port",
  );
  expect((await create("after", [7040], on)).status).toBe(201);
});

test("with the service stopped, a plain pod is bound, and one that wants a port is told why it waits", async () => {
  service.child.kill();
  await service.exited;
  await create("plain", [], { nodeSelector: { name: "node-2" } });
  await create("wanting", [7050], { nodeSelector: { name: "node-3" } });
  await soon(async () =>
    expect((await kube("GET", `${PODS}/wanting`)).body.status.conditions[0].message).toContain(
      "Portledger cannot judge this pod's host ports now",
    ),
  );
  await soon(async () => expect(await boundTo()).toEqual(["node-2"]));
  service = await serveTls({ data: service.data, port: new URL(service.url).port });
  await soon(async () => expect(await boundTo()).toEqual(["node-2", "node-3"]));
});

test("its own pods come back when none is left, and the image serves as a user who is not root", async () => {
  await kube("DELETE", "/api/v1/namespaces/portledger/pods?gracePeriodSeconds=0");
  const container = {
    image: "localhost/portledger:0.1.0",
    args: ["serve", "--port", "7060"],
    securityContext: { runAsNonRoot: true },
  };
  await kube(
    "POST",
    PODS,
    pod("serve", [], {
      container,
      spec: { hostNetwork: true, nodeSelector: { "kubernetes.io/hostname": REAL } },
    }),
  );
  await soon(async () => expect((await fetch("http://127.0.0.1:7060/healthz")).status).toBe(200));
});
