import { describe, expect, test } from "vitest";
import schedulerVerdicts from "../fixtures/scheduler-verdicts.jsonl?raw";
import validationVerdicts from "../fixtures/validation-verdicts.jsonl?raw";
import { api, check } from "../support/api";
import { list, node, pod, portClaim, running, times, workload } from "../support/pods";

const cases = (lines) =>
  lines
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
const outcomes = ({ results }) =>
  results.map(({ name, node, state }) => [name, node, state].filter(Boolean).join(" "));
const warnings = (decision) => [
  ...decision.warnings,
  ...decision.results.flatMap((result) => result.warnings),
];

test.each(cases(schedulerVerdicts))(
  "the scheduler's verdict on $id ($group)",
  async ({ manifest, admitted, reasons }) => {
    const candidate = (await check(manifest)).results.at(-1);
    expect(candidate).toMatchObject({ admitted, reasons: expect.arrayContaining(reasons) });
  },
);

test.each(cases(validationVerdicts))(
  "the API server's verdict on $id ($note)",
  async ({ pod, valid, field }) => {
    const { status, body } = await api("POST", "/v1/check", pod);
    expect(status).toBe(valid ? 200 : 422);
    if (field) expect(body.details.causes.map((cause) => cause.field)).toContain(field);
  },
);

describe("replicas", () => {
  test.each([
    ["nodeName", { nodeName: "n1" }],
    ["its host name", { nodeSelector: { "kubernetes.io/hostname": "n1" } }],
  ])("pinned by %s, the second can never run", async (_, pin) => {
    const { results } = await check(workload("Deployment", "web", [80], { replicas: 2 }, pin));
    expect(results).toMatchObject([
      { admitted: true },
      { name: "web-1", conflicts: [{ holder: { name: "web-0" } }] },
    ]);
  });

  test("with no node, a template is judged once and says how many it needs", async () => {
    const decision = await check(workload("Deployment", "web", [80], { replicas: 1e9 }));
    expect(outcomes(decision)).toEqual(["web Granted"]);
    expect(warnings(decision)).toEqual([expect.stringContaining("needs 1000000000 nodes")]);
  });

  test("go to the first node that fits, and the rest are told why none does", async () => {
    const decision = await check(
      list(
        node("n1", { unschedulable: true }),
        node("n2"),
        node("n3"),
        workload("StatefulSet", "db", [80], { replicas: 3 }),
      ),
    );
    expect(outcomes(decision)).toEqual(["db-0 n2 Granted", "db-1 n3 Granted", "db-2 Refused"]);
    expect(decision.results[2].reasons).toEqual(["NodeUnschedulable", "HostPortConflict"]);
    expect(decision.results[2].message).toContain(
      "none of 3 nodes fits (2 HostPortConflict, 1 NodeUnschedulable)",
    );
  });

  test("a DaemonSet goes to every node it matches, cordoned or not", async () => {
    const nodes = [
      node("n1", { labels: { edge: "yes" }, unschedulable: true }),
      node("n2", { labels: {} }),
      node("n3", { labels: { edge: "yes" }, taints: [{ key: "gpu", effect: "NoSchedule" }] }),
      node("n4", { labels: { edge: "yes" } }),
    ];
    const decision = await check(
      list(
        ...nodes,
        running(pod("old", [80]), "n4"),
        workload("DaemonSet", "ds", [80], {}, { nodeSelector: { edge: "yes" } }),
      ),
    );
    expect(outcomes(decision)).toEqual(["old n4 Running", "ds-n1 n1 Granted", "ds-n4 n4 Refused"]);
  });

  test.each([
    ["Job", { parallelism: 3, completions: 2 }, 2],
    ["Job", {}, 1],
    ["ReplicaSet", { replicas: 0 }, 0],
  ])("a %s with %j makes %i pods", async (kind, spec, count) => {
    expect((await check(list(node("n1"), workload(kind, "w", [], spec)))).results).toHaveLength(
      count,
    );
  });

  test("a CronJob and a ReplicationController are read, and may share a name", async () => {
    const { spec } = workload("Job", "w", [80]);
    const cron = {
      apiVersion: "batch/v1",
      kind: "CronJob",
      metadata: { name: "w" },
      spec: { jobTemplate: { spec } },
    };
    const controller = {
      apiVersion: "v1",
      kind: "ReplicationController",
      metadata: { name: "w" },
      spec: { ...spec, selector: { app: "w" } },
    };
    expect(outcomes(await check(list(cron, controller)))).toEqual([
      "w-cronjob Granted",
      "w-replicationcontroller Refused",
    ]);
  });
});

describe("rollouts", () => {
  const rolling = (maxSurge, maxUnavailable) => ({
    type: "RollingUpdate",
    rollingUpdate: { maxSurge, maxUnavailable },
  });

  test.each([
    [
      "a DaemonSet that surges",
      [workload("DaemonSet", "w", [80], { updateStrategy: rolling(2, 0) })],
      true,
    ],
    [
      "one that does not",
      [workload("DaemonSet", "w", [80], { updateStrategy: rolling(0, 1) })],
      false,
    ],
    [
      "one without host ports",
      [workload("DaemonSet", "w", [], { updateStrategy: rolling("10%", 0) })],
      false,
    ],
    [
      "a default Deployment on its only node",
      [node("n1"), workload("Deployment", "w", [80])],
      true,
    ],
    [
      "the same with a spare node",
      [node("n1"), node("n2"), workload("Deployment", "w", [80])],
      false,
    ],
    [
      "the same with Recreate",
      [node("n1"), workload("Deployment", "w", [80], { strategy: { type: "Recreate" } })],
      false,
    ],
    [
      "four replicas, of which one may be down",
      [...times(4, (i) => node(`n${i}`)), workload("Deployment", "w", [80], { replicas: 4 })],
      false,
    ],
  ])("%s", async (_, items, stalls) => {
    expect(warnings(await check(list(...items)))).toEqual(
      stalls ? [expect.stringMatching(/will stall.*maxSurge: 0/)] : [],
    );
  });
});

describe("a dump of a live cluster", () => {
  const ofDaemonSet = (name, nodeName, namespace) =>
    running(pod(name, [80], { metadata: { namespace, labels: { app: "ds" } } }), nodeName);

  test("a new version does not clash with its own pods", async () => {
    const dump = [
      node("n1"),
      node("n2"),
      ofDaemonSet("ds-a", "n1"),
      ofDaemonSet("ds-b", "n2", "other"),
    ];
    expect(outcomes(await check(list(...dump, workload("DaemonSet", "ds", [80]))))).toEqual([
      "ds-b n2 Running",
      "ds-n1 n1 Granted",
      "ds-n2 n2 Refused",
    ]);
  });

  test("a pod supersedes its running namesake", async () => {
    expect(outcomes(await check(list(running(pod("a", [80]), "n1"), pod("a", [80]))))).toEqual([
      "a n1 Granted",
    ]);
  });

  test("a Deployment stands for its ReplicaSets", async () => {
    const set = workload("ReplicaSet", "web-abc", [80]);
    set.metadata.ownerReferences = [{ kind: "Deployment", name: "web", controller: true }];
    expect(outcomes(await check(list(set, workload("Deployment", "web", [80]))))).toEqual([
      "web Granted",
    ]);
  });

  test("running pods go first and always hold, and a clash between them is reported", async () => {
    const decision = await check(
      list(pod("new", [81]), running(pod("a", [80]), "n1"), running(pod("b", [80, 81]), "n1")),
    );
    expect(outcomes(decision)).toEqual(["new n1 Refused", "a n1 Running", "b n1 Running"]);
    expect(decision.results[2]).toMatchObject({
      conflicts: [{ holder: { name: "a" } }],
      warnings: [expect.stringContaining("is running, yet")],
    });
  });

  test("a running pod that is being shrunk counts as it still is", async () => {
    const wanting = (name) =>
      pod(name, [], { container: { resources: { requests: { cpu: "1" } } } });
    const shrinking = running(wanting("a"), "n1");
    shrinking.status.containerStatuses = [{ name: "app", resources: { requests: { cpu: "2" } } }];
    const { results } = await check(
      list(node("n1", { allocatable: { cpu: "2" } }), shrinking, wanting("b")),
    );
    expect(results[1].reasons).toEqual(["OutOfcpu"]);
  });
});

describe("with no node described", () => {
  const needs = (...matchExpressions) => ({
    affinity: {
      nodeAffinity: {
        requiredDuringSchedulingIgnoredDuringExecution: {
          nodeSelectorTerms: [{ matchExpressions }],
        },
      },
    },
  });
  const pool = (operator, ...values) => needs({ key: "pool", operator, values });

  test.each([
    [{ nodeSelector: { pool: "public" } }, { nodeSelector: { pool: "internal" } }, true],
    [{ nodeSelector: { pool: "public" } }, { nodeSelector: { zone: "a" } }, false],
    [{ nodeSelector: { pool: "public" } }, {}, false],
    [{ nodeSelector: { pool: "public" } }, pool("NotIn", "public"), true],
    [pool("Exists"), pool("DoesNotExist"), true],
    [pool("NotIn", "a"), pool("DoesNotExist"), false],
    [pool("In", "a", "b"), pool("In", "b", "c"), false],
    [pool("Gt", "5"), pool("Lt", "6"), true],
    [pool("Gt", "5"), pool("Lt", "7"), false],
  ])("pods that select %j and %j stay apart: %s", async (one, other, apart) => {
    const decision = await check(
      list(workload("DaemonSet", "a", [80], {}, one), workload("DaemonSet", "b", [80], {}, other)),
    );
    expect(decision.admitted).toBe(apart);
  });

  test("a named pool cannot be judged, but with a node it can", async () => {
    const claim = portClaim("c", { name: "game", pool: "games" });
    expect(warnings(await check(claim))).toEqual([expect.stringContaining("pool games")]);
    expect((await check(list(node("n1"), claim))).details.causes[0].field).toBe(
      "items[1].spec.ports[0].pool",
    );
    expect(
      (await check(list(node("n1", { portPools: { games: "7000-7009" } }), claim))).results[0]
        .ports[0].hostPort,
    ).toBe(7000);
  });
});

test("a check touches no storage", async () => {
  const { status } = await api("POST", "/v1/check", pod("a", [80]), {
    bindings: { PORTLEDGER_ADMIN_TOKEN: "test-token-of-ample-length" },
  });
  expect(status).toBe(200);
});
