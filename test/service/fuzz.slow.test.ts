import fc from "fast-check";
import { beforeAll, expect, test } from "vitest";
import BINDING from "../fixtures/wire/admission-binding-scheduler.json";
import CREATE from "../fixtures/wire/admission-create-nodename.json";
import { api, newNode } from "../support/api";
import { configMap, fromSecret, secret } from "../support/configs";
import { fuzzing, mutated } from "../support/mutate";
import { list, node as nodeOf, pod, portClaim, seen, workload } from "../support/pods";
import worker from "../support/worker";

const node = newNode("node-1");
const rich = pod("x", [80, "10.0.0.1:53/UDP"], {
  metadata: {
    creationTimestamp: "2026-01-01T00:00:00Z",
    labels: { a: "b" },
    annotations: { "portledger/ports": [{ name: "p", count: 2 }] },
  },
  container: {
    resources: { limits: { cpu: "1m" } },
    env: [{ name: "A", value: "b" }, fromSecret("B", "x", "a", { optional: true })],
    envFrom: [{ prefix: "C", configMapRef: { name: "x", optional: true } }],
    livenessProbe: { httpGet: { port: 80 } },
  },
  spec: {
    tolerations: [{ operator: "Exists" }],
    nodeSelector: {},
    volumes: [{ name: "v", emptyDir: {} }],
  },
  status: { phase: "Pending" },
});
const manifests = list(
  rich,
  portClaim("y", { name: "p", protocols: ["UDP"], pool: "7000-7999" }),
  workload("Deployment", "z", [81], { replicas: 2 }),
);
const theNode = nodeOf(node.name, {
  labels: { a: "b" },
  allocatable: { cpu: 64 },
  reservedPorts: [{ ports: "22" }],
  portPools: { a: "1-9" },
  taints: [{ key: "a", effect: "PreferNoSchedule" }],
});
const reported = seen({ name: "r", uid: "u" }, [90], {}, { "kubernetes.io/config.source": "file" });
// It matches no node, so that nothing changes behind the test's back.
const kept = (kind, key) =>
  workload(
    kind,
    "x",
    [82],
    { minReadySeconds: 1, [key]: { type: "RollingUpdate", rollingUpdate: { maxSurge: "50%" } } },
    {
      nodeName: "nowhere",
      nodeSelector: { no: "node" },
      tolerations: [{ operator: "Exists", effect: "NoExecute", tolerationSeconds: 5 }],
    },
  );
const NODE = "/v1/nodes/:node";

/** A good body for each route that takes one. */
const BODIES = {
  "POST /v1/check": () => [list(manifests, theNode)],
  [`POST ${NODE}/pods`]: () => [manifests],
  [`PUT ${NODE}/pods/:namespace/:name`]: () => [rich],
  [`PUT ${NODE}/pods/:namespace/:name/status`]: () => [
    { metadata: { name: "x" }, status: { phase: "Running", reason: "a", conditions: [{}] } },
  ],
  [`POST ${NODE}/pods/:namespace/:name/renew`]: () => [{ uid: "u", ttlSeconds: 60 }],
  [`PUT ${NODE}`]: () => [theNode],
  [`PATCH ${NODE}`]: () => [theNode],
  [`PUT ${NODE}/sources/:source`]: () => [manifests],
  [`PUT ${NODE}/reports/:reporter`]: () => [
    {
      observedAt: new Date().toISOString(),
      pods: [reported],
      listeners: [{ hostPort: 25, process: "a" }],
      allocatable: { memory: "1Gi" },
      ephemeralPorts: [1, 2],
      warnings: ["a"],
    },
  ],
  [`POST ${NODE}/feed`]: () => [
    { written: [{ namespace: "default", name: "x", uid: "u", createdAt: 1, tag: "t" }] },
  ],
  "POST /v1/invitations": () => [{ node: "a", labels: { a: "b" }, ttlSeconds: 5 }],
  "POST /v1/join": () => [{ invitation: backup.invitation, node: "joiner", arch: "arm64" }],
  [`POST ${NODE}/leave`]: () => [{}],
  "POST /v1/tokens": () => [{ role: "node", node: "a", ttlSeconds: 5 }],
  "POST /v1/pods": () => [manifests],
  "POST /v1/placements": () => [manifests],
  "POST /v1/pods/:namespace/:name/renew": () => [{ uid: "u", ttlSeconds: 60 }],
  "POST /v1/pods/:namespace/:name/binding": () => [
    { kind: "Binding", metadata: { name: "x" }, target: { kind: "Node", name: node.name } },
  ],
  "POST /v1/kubernetes/validate": () => [
    {
      ...CREATE,
      request: {
        ...CREATE.request,
        object: { ...reported, spec: { ...reported.spec, nodeName: node.name } },
      },
    },
    BINDING,
  ],
  "POST /v1/kubernetes/extender/filter": () => [
    { Pod: reported, NodeNames: [node.name], Nodes: { items: [{ metadata: { name: "a" } }] } },
  ],
  "POST /v1/kubernetes/pending": () => [{ items: [reported] }],
  "POST /v1/kubernetes/audit": () => [CREATE, BINDING],
  "POST /v1/kubernetes/grants": () => [
    { ...reported, spec: { ...reported.spec, nodeName: node.name } },
  ],
  "POST /v1/kubernetes/tickets": () => [
    { after: "", tickets: [{ id: "a", claims: [], nodeName: node.name, tolerations: [] }] },
  ],
  "POST /v1/fleet/rebuild": () => [{}],
  "PUT /v1/workloads/:namespace/:name": () => [
    kept("Deployment", "strategy"),
    kept("DaemonSet", "updateStrategy"),
  ],
  "POST /v1/workloads/:namespace/:name/undo": () => [{}],
  "POST /v1/workloads/:namespace/:name/allocations": () => [{ key: "match", ttlSeconds: 60 }],
  "POST /v1/backup/tokens": () => [
    { tokens: [{ id: "a", role: "viewer", revokedAt: "2026-01-01T00:00:00Z" }] },
  ],
  "PUT /v1/configmaps/:namespace/:name": () => [
    configMap("x", { a: "b" }, { binaryData: { c: "eA==" } }),
  ],
  "PUT /v1/secrets/:namespace/:name": () => [
    secret("x", { a: "b" }, { type: "Opaque", data: { c: "eA==" } }),
  ],
  "POST /v1/backup/tombstones": () => [
    { tombstones: [{ name: "gone", revision: 3, tokenEpoch: 1 }] },
  ],
  "POST /v1/backup/configs": () => [{ configs: backup.configs }],
  "POST /v1/backup/workloads": () => [{ workloads: backup.workloads }],
  "POST /v1/nodes/:node/tickets": () => [{}],
  "POST /v1/backup/nodes/:node": () => [backup.part],
  "POST /v1/backup/pods": () => [{ entries: backup.entries }],
};

let backup;
beforeAll(async () => {
  const donor = newNode();
  await donor.admit([pod("kept", [70]), portClaim("picked", { name: "p", pool: "600-699" })]);
  await api("POST", "/v1/pods", pod("entry", [71]));
  await api("PUT", "/v1/workloads/default/x", kept("Deployment", "strategy"));
  await api("PUT", "/v1/secrets/default/x", secret("x", { a: "b" }));
  const { ground, items } = (await api("GET", `/v1/backup/nodes/${donor.name}`)).body;
  backup = {
    part: { ...ground, pods: items, events: await donor.events() },
    configs: (await api("GET", "/v1/backup/secrets")).body.items,
    invitation: (await api("POST", "/v1/invitations", {})).body.token,
    entries: (await api("GET", "/v1/backup/pods")).body.items,
    workloads: (await api("GET", "/v1/backup/workloads")).body.items,
  };
});

const OPTIONS =
  "dryRun atomic replace adopt onReject source namespace ttlSeconds uid force create limit continue since port holder live overwrite labelSelector format".split(
    " ",
  );
const query = fc.oneof(
  fc.constant({}),
  fc.dictionary(
    fc.constantFrom(...OPTIONS),
    fc.constantFrom(
      "true",
      "true",
      "wait",
      "1",
      "0",
      "-1",
      "",
      "x",
      "9".repeat(30),
      "W10",
      "WyIiXQ",
      "%",
      "__proto__",
    ),
    { maxKeys: 2 },
  ),
);
const segment = fc.oneof(
  { weight: 12, arbitrary: fc.constant(undefined) },
  {
    weight: 1,
    arbitrary: fc.constantFrom("%", "%00", "A", "a%2Fb", "constructor", "x".repeat(300)),
  },
);
const routes = [
  ...new Set(
    worker.routes
      .filter(({ method, path }) => method !== "ALL" && path.startsWith("/v1"))
      .map(({ method, path }) => `${method} ${path}`),
  ),
];
const stateNow = async () =>
  JSON.stringify([
    (await node.call("GET", "/pods")).body,
    (await api("GET", "/v1/backup/pods")).body,
  ]);

test.each(routes)("%s gives no 5xx, and an error changes nothing", async (route) => {
  const [method, pattern] = route.split(" ");
  const takesBody = method !== "GET" && method !== "DELETE";
  const bodies = takesBody ? fc.oneof(...BODIES[route]().map(mutated)) : fc.constant(undefined);
  await node.call("DELETE", "?force=true");
  await node.admit(rich);
  let before = await stateNow();
  await fc.assert(
    fc.asyncProperty(bodies, query, segment, async (body, options, odd) => {
      const path = pattern
        .replace(":node", node.name)
        .replace(":namespace", "default")
        .replace(/:\w+/, odd ?? "x");
      const answer = await api(
        method,
        `${path}?${new URLSearchParams(options)}`,
        typeof body === "string" ? JSON.stringify(body) : body,
      );
      // A log needs its host's agent.
      if (answer.body?.details?.causes[0]?.reason === "NoAgent" && pattern.endsWith("/log")) return;
      expect(
        [answer.status < 500, /^(InternalError|ServiceUnavailable)/.test(answer.body?.Error)],
        answer.text,
      ).toEqual([true, false]);
      const after = method === "GET" ? before : await stateNow();
      if (answer.body?.status === "Failure") expect(after).toBe(before);
      expect(after).not.toMatch(/"code":5\d\d/);
      before = after;
    }),
    { ...fuzzing(takesBody ? 100 : 30), endOnFailure: true },
  );
});
