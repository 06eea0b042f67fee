import { describe, expect, test } from "vitest";
import { api, newNode } from "../support/api";
import { breakMethod, lost } from "../support/fleet";
import { keptFleet } from "../support/kept";
import { pod, unwatched, workload } from "../support/pods";
import { LedgerWrites } from "../support/worker";

const rolling = (maxSurge, maxUnavailable) => ({ rollingUpdate: { maxSurge, maxUnavailable } });
const failure = (status) => status.conditions.find(({ type }) => type === "ReplicaFailure");
const tolerating = (tolerationSeconds) => ({
  tolerations: [
    {
      key: "node.kubernetes.io/unreachable",
      operator: "Exists",
      effect: "NoExecute",
      tolerationSeconds,
    },
  ],
});

// First, since it counts the alarms of a shard that later tests may share.
test("an idle hour takes 6 alarms", async () => {
  const { put, pass, rounds } = await keptFleet(1);
  await put({ kind: "DaemonSet" });
  await pass(10, 1);
  const before = rounds();
  await pass(60, 60);
  expect(rounds() - before).toBe(6);
});

describe("the routes", () => {
  test("create, repeat, change, preconditions, dry runs and delete", async () => {
    const { put, path, id } = await keptFleet(0);
    expect([(await put({}, "dryRun=true")).status, (await api("GET", path)).status]).toEqual([
      201, 404,
    ]);
    const created = await put();
    const { resourceVersion } = created.body.metadata;
    expect([created.status, created.body.spec.replicas]).toEqual([201, 1]);
    expect(await put()).toMatchObject({ status: 200, body: { metadata: created.body.metadata } });
    expect((await api("PUT", path, created.body)).body.metadata).toEqual(created.body.metadata);
    expect((await api("POST", `${path}/undo`)).status).toBe(409);
    expect(
      (await put({ replicas: 2 }, `resourceVersion=${resourceVersion}`)).body.metadata.generation,
    ).toBe(2);
    expect((await api("PUT", path, created.body)).status).toBe(409);
    expect((await api("DELETE", `${path}?resourceVersion=${resourceVersion}`)).status).toBe(409);
    expect((await put({ kind: "DaemonSet" })).body.message).toContain("is a Deployment");
    const listed = async () =>
      (await api("GET", "/v1/workloads")).body.items.filter(
        ({ metadata }) => metadata.namespace === id,
      );
    await api("DELETE", `${path}?dryRun=true`);
    expect(await listed()).toHaveLength(1);
    await api("DELETE", path);
    expect([await listed(), (await api("DELETE", path)).status]).toEqual([[], 404]);
  });

  test.each([
    [{ kind: "StatefulSet" }, 422, "a StatefulSet cannot be kept"],
    [{ kind: "Job" }, 422, "a Job cannot be kept"],
    [{ strategy: rolling(0, "0%") }, 422, "may not be 0"],
    [{ strategy: { type: "Rolling" } }, 422, "spec.strategy.type"],
    [{ updateStrategy: { type: "OnDelete" } }, 422, "it takes strategy"],
    [{ minReadySecond: 5 }, 422, "did you mean minReadySeconds"],
    [{ selector: { matchLabels: { app: "other" } } }, 422, "does not match"],
    [{ pod: { serviceAccountName: "a" } }, 422, "a kubelet would refuse it"],
    [{ strategy: rolling(1, "150%") }, 422, "maxUnavailable: must not be over 100%"],
    [{ kind: "DaemonSet", updateStrategy: rolling("101%", 0) }, 422, "maxSurge"],
    [{ pod: { restartPolicy: "Never" } }, 422, "restartPolicy: must be Always"],
    [{ pod: { activeDeadlineSeconds: 5 } }, 422, "activeDeadlineSeconds"],
    [{ selector: {} }, 422, "spec.selector"],
    [{ selector: { matchLabels: {} } }, 422, "spec.selector"],
    [{ strategy: { type: "Recreate", ...rolling(1, 1) } }, 422, "rollingUpdate: is not allowed"],
    [{ replicas: 5001 }, 413, "the limit is 5000"],
    [{ image: "x".repeat(410 * 1024) }, 413, "bytes in one workload"],
  ])("refusal %#", async (spec, code, message) => {
    const { put, path } = await keptFleet(0);
    expect((await put(spec)).body).toMatchObject({
      code,
      message: expect.stringContaining(message),
    });
    expect((await api("GET", path)).status).toBe(404);
  });

  test("a selector cannot change", async () => {
    const { put } = await keptFleet(0);
    await put();
    const selector = { matchExpressions: [{ key: "app", operator: "Exists" }] };
    expect((await put({ selector })).body).toMatchObject({
      code: 422,
      message: expect.stringContaining("spec.selector: cannot be changed"),
    });
  });

  test("one that is stored with what is now refused can still be scaled", async () => {
    const { put, path, id } = await keptFleet(0);
    await put();
    const saved = (await api("GET", "/v1/backup/workloads")).body.items.find(
      ({ workload }) => workload.namespace === id,
    );
    const { spec } = JSON.parse(saved.workload.manifest);
    saved.workload.manifest = JSON.stringify({ spec: { ...spec, strategy: rolling(1, "150%") } });
    await api("POST", "/v1/backup/workloads?overwrite=true", { workloads: [saved] });
    const { body } = await api("GET", path);
    expect((await api("PUT", path, { ...body, spec: { ...body.spec, replicas: 2 } })).status).toBe(
      200,
    );
    expect((await put({ strategy: rolling(1, "150%"), image: "v2" })).status).toBe(422);
  });

  test("what is not judged is a warning, here and in a placement", async () => {
    const { put, place } = await keptFleet(1);
    const spec = {
      topologySpreadConstraints: [
        { maxSkew: 1, topologyKey: "zone", whenUnsatisfiable: "DoNotSchedule" },
      ],
    };
    const warnings = [expect.stringContaining("topologySpreadConstraints")];
    expect((await put({ pod: spec })).body.status.warnings).toEqual(warnings);
    expect((await place(pod("a", [], { spec }))).result.warnings).toEqual(warnings);
  });

  test("a viewer sees no environment", async () => {
    const { path } = await keptFleet(0);
    const body = workload("Deployment", "web", [], { replicas: 0 });
    body.spec.template.spec.containers[0].env = [{ name: "A", value: "hush" }];
    await api("PUT", path, body);
    const { token } = (await api("POST", "/v1/tokens", { role: "viewer" })).body;
    for (const route of [path, "/v1/workloads"]) {
      const { text } = await api("GET", route, undefined, { token });
      expect([text.includes("app:1"), text.includes("hush")]).toEqual([true, false]);
    }
  });
});

describe("replicas", () => {
  test("are spread, scaled both ways, and stopped with their workload", async () => {
    const { put, pass, wanted, replicas, status, path } = await keptFleet(3, { hosts: false });
    for (const [count, expected] of [
      [3, /^0:v1 1:v1 2:v1$/],
      [6, /^0:v1 0:v1 1:v1 1:v1 2:v1 2:v1$/],
      [3, /^0:v1 1:v1 2:v1$/],
    ]) {
      await put({ replicas: count });
      await pass();
      expect(await wanted()).toMatch(expected);
      expect(await status()).toMatchObject({
        replicas: count,
        availableReplicas: count,
        updatedReplicas: count,
      });
    }
    expect((await replicas())[0].labels).toEqual({ app: "web" });
    await api("DELETE", path);
    await pass();
    expect(await wanted()).toBe("");
  });

  test("one that keeps ending is replaced ever more slowly", async () => {
    const { put, pass, replicas, nodes, id, status } = await keptFleet(1, { hosts: false });
    await put();
    const starts = [];
    await pass(40, 1, async () => {
      for (const { name } of await replicas()) {
        starts.push(Date.now());
        await nodes[0].call("PUT", `/pods/${id}/${name}/status`, { status: { phase: "Failed" } });
      }
    });
    expect(starts.slice(1).map((at, index) => (at - starts[index]) / 1000)).toEqual([
      2, 3, 5, 9, 17,
    ]);
    expect(failure(await status()).message).toMatch(/has ended or was deleted; the next try is at/);
  });

  test("one that its host rejects goes to another node", async () => {
    const { put, pass, replicas, nodes, id } = await keptFleet(2, { hosts: false });
    await put();
    await pass();
    const [{ node, name }] = await replicas();
    await nodes[1 - node].admit([pod("a"), pod("b")]);
    await nodes[node].call("PUT", `/pods/${id}/${name}/status`, {
      status: { phase: "Failed", reason: "OutOfcpu" },
    });
    await pass(8);
    expect(await replicas()).toMatchObject([{ node: 1 - node }]);
  });

  test("one that has no room says why, and starts once there is some", async () => {
    const { put, pass, wanted, nodes, status } = await keptFleet(2, { hosts: false });
    await nodes[1].admit(pod("holder", [80]));
    await put({ replicas: 2, ports: [80] });
    await pass(6, 1);
    expect([await wanted(), failure(await status()).reason]).toEqual(["0:v1", "HostPortConflict"]);
    await nodes[1].delete("holder");
    await pass(6, 1);
    expect([await wanted(), failure(await status())]).toEqual(["0:v1 1:v1", undefined]);
  });

  test("a lost answer and a restart start none twice", async () => {
    const { put, pass, wanted, restartController } = await keptFleet(2, { hosts: false });
    const broken = breakMethod(LedgerWrites, "applyReplicaOrder", (real) => lost(real()));
    await put({ replicas: 2 });
    await pass(3);
    broken.mockRestore();
    await restartController();
    await pass(6, 2);
    expect(await wanted()).toBe("0:v1 1:v1");
  });
});

describe("rollouts", () => {
  test.each([
    [1, 0],
    [0, 1],
    [2, 1],
  ])("stay within maxSurge %i and maxUnavailable %i", async (surge, slack) => {
    const { put, pass, wanted, replicas } = await keptFleet(2);
    await put({ replicas: 4 });
    await pass();
    await put({ replicas: 4, image: "v2", strategy: rolling(surge, slack) });
    const [totals, ready] = [[], []];
    await pass(24, 0.3, async () => {
      const live = (await replicas()).filter(({ state }) => state !== "Terminating");
      totals.push(live.length);
      ready.push(live.filter(({ state }) => state === "Running").length);
    });
    expect(Math.max(...totals)).toBeLessThanOrEqual(4 + surge);
    expect(Math.min(...ready)).toBe(4 - slack);
    expect(await wanted()).toBe("0:v2 0:v2 1:v2 1:v2");
  });

  test("a fixed port passes from the old version to the new one", async () => {
    const { put, pass, wanted } = await keptFleet(2);
    for (const image of ["v1", "v2"]) {
      await put({ replicas: 2, ports: [80], image, strategy: rolling(1, 1) });
      await pass(14, 1);
      expect(await wanted()).toBe(`0:${image} 1:${image}`);
    }
  });

  test("a bad version stops, the old one is kept up, and undo ends it", async () => {
    const { put, pass, wanted, replicas, status, nodes, id, path } = await keptFleet(1);
    await put({ replicas: 2 });
    await pass();
    await put({ replicas: 2, image: "bad", progressDeadlineSeconds: 30 });
    await pass();
    const old = (await replicas()).find(({ image }) => image === "v1");
    await nodes[0].call("DELETE", `/pods/${id}/${old.name}`);
    await pass(8, 5);
    expect(await wanted()).toBe("0:bad 0:v1 0:v1");
    expect((await status()).conditions).toMatchObject([
      { status: "True" },
      { reason: "ProgressDeadlineExceeded" },
      { reason: "CrashLoopBackOff" },
    ]);
    await api("POST", `${path}/undo`);
    await pass();
    expect(await wanted()).toBe("0:v1 0:v1");
  });

  const [none, bad, paused] = [{ replicas: 0 }, { image: "bad" }, { paused: true }];
  const recreate = { strategy: { type: "Recreate" } };
  test.each([
    ["scaled to 0 stays stopped", [none, bad], "0:bad 0:bad"],
    ["changed at 0 stays stopped", [none, { ...none, ...bad }, bad], "0:bad 0:bad"],
    ["paused at 0 stays stopped on resuming", [{ ...none, ...paused }, bad], "0:bad 0:bad"],
    ["recreated stays stopped", [{ ...bad, ...recreate }, bad], "0:bad 0:bad"],
    [
      "paused at 0 comes back while paused",
      [
        { ...none, ...paused },
        { ...bad, ...paused },
      ],
      "0:v1 0:v1",
    ],
    ["scaled to 0 comes back under a new pause", [none, { ...bad, ...paused }], "0:v1 0:v1"],
  ])("a version that was %s", async (_, changes, expected) => {
    const { put, pass, wanted } = await keptFleet(1);
    for (const change of [{}, ...changes]) {
      await put({ replicas: 2, ...change });
      await pass();
    }
    expect(await wanted()).toBe(expected);
  });

  test("minReadySeconds holds the old version", async () => {
    const { put, pass, wanted } = await keptFleet(1);
    await put();
    await pass();
    await put({ image: "v2", minReadySeconds: 1 });
    await pass(4);
    expect(await wanted()).toBe("0:v1 0:v2");
    await pass(4);
    expect(await wanted()).toBe("0:v2");
  });

  test("Recreate starts nothing until the old version has stopped", async () => {
    const { put, pass, wanted, nodes, silent } = await keptFleet(2);
    await put({ replicas: 2 });
    await pass();
    silent.add(nodes[0]);
    await put({ replicas: 2, image: "v2", strategy: { type: "Recreate" } });
    await pass();
    expect(await wanted()).toBe("");
    silent.clear();
    await pass();
    expect(await wanted()).toBe("0:v2 1:v2");
  });

  test("a deadline that passes before a replica can be available is a warning", async () => {
    const { put, status } = await keptFleet(1);
    await put({ minReadySeconds: 600 });
    expect((await status()).warnings).toEqual([expect.stringContaining("will read as stuck")]);
  });

  test("a ReplicaSet does not roll, and says so", async () => {
    const { put, pass, wanted, status } = await keptFleet(1);
    for (const image of ["v1", "v2"]) {
      await put({ kind: "ReplicaSet", image });
      await pass();
    }
    expect([await wanted(), (await status()).warnings]).toEqual([
      "0:v1",
      [expect.stringContaining("does not roll")],
    ]);
  });
});

describe("nodes that go", () => {
  test.each([
    [undefined, 300],
    [tolerating(40), 40],
  ])("a silent one's replica is made up after its toleration (%#)", async (spec, seconds) => {
    const { put, pass, wanted, replicas, nodes, silent } = await keptFleet(2);
    await put({ ports: [80], pod: spec });
    await pass();
    const [{ node }] = await replicas();
    silent.add(nodes[node]);
    await pass(8 + seconds / 10, 10);
    expect(await replicas()).toMatchObject([{ node, phase: "Unknown", reason: "NodeSilent" }]);
    await pass(4, 10);
    expect([await wanted(), await nodes[node].holders()]).toEqual([
      `${1 - node}:v1`,
      [expect.stringMatching(/^80/)],
    ]);
    silent.clear();
    await pass();
    expect(await nodes[node].holders()).toEqual([]);
  });

  test("when all are silent, nothing stops", async () => {
    const { put, pass, replicas, nodes, silent } = await keptFleet(2);
    await put({ replicas: 2, pod: tolerating(1) });
    await pass();
    const before = await replicas();
    for (const node of nodes) silent.add(node);
    await pass(10, 100);
    silent.clear();
    await pass();
    expect((await replicas()).map(({ uid, state }) => [uid, state])).toEqual(
      before.map(({ uid }) => [uid, "Running"]),
    );
  });

  test("a cordon moves nothing, and a drain stops a replica once its replacement is ready", async () => {
    const { put, pass, wanted, replicas, nodes, silent } = await keptFleet(2);
    await put({ strategy: rolling(0, 1) });
    await pass();
    const [{ node }] = await replicas();
    await nodes[node].call("PATCH", "", { spec: { unschedulable: true } });
    await pass();
    expect(await wanted()).toBe(`${node}:v1`);
    silent.add(nodes[1 - node]);
    await nodes[node].call("PATCH", "", { spec: { drain: true } });
    await pass();
    expect(await wanted()).toBe("0:v1 1:v1");
    silent.clear();
    await pass();
    expect(await wanted()).toBe(`${1 - node}:v1`);
    expect(
      (await nodes[node].call("PATCH", "", { spec: { unschedulable: false } })).body.spec.drain,
    ).toBeUndefined();
  });

  test.each([
    [rolling(1, 1), 0],
    [rolling(1, 1), 1],
    [rolling(0, 1), 0],
    [rolling(2, 0), 0],
  ])("a drain ends though a rollout is stuck %#", async (strategy, drained) => {
    const { put, pass, replicas, nodes } = await keptFleet(2);
    await put({ replicas: 4, strategy });
    await pass();
    await put({ replicas: 4, strategy, image: "bad" });
    await pass(10);
    await nodes[drained].call("PATCH", "", { spec: { unschedulable: true, drain: true } });
    await pass(16, 0.3, async () => {
      const serving = (await replicas()).filter(
        ({ image, state }) => image === "v1" && state === "Running",
      );
      expect(serving.length).toBeGreaterThanOrEqual(4 - strategy.rollingUpdate.maxUnavailable);
    });
    expect((await replicas()).filter(({ node }) => node === drained)).toEqual([]);
  });

  test("a drain moves a replica that never gets ready, if it has somewhere to go", async () => {
    const { put, pass, wanted, replicas, nodes } = await keptFleet(2);
    await put({ image: "bad" });
    await pass();
    const [{ node }] = await replicas();
    await nodes[1 - node].call("PATCH", "", { spec: { unschedulable: true } });
    await nodes[node].call("PATCH", "", { spec: { unschedulable: true, drain: true } });
    await pass();
    expect(await wanted()).toBe(`${node}:bad`);
    await nodes[1 - node].call("PATCH", "", { spec: { unschedulable: false } });
    await pass(8, 1);
    expect(await wanted()).toBe(`${1 - node}:bad`);
  });

  test.each([
    [{ kind: "ReplicaSet" }, "1 of 1 replica available, and 0 updated"],
    [{ paused: true }, "1 of 1 replica available, and 0 updated; it is paused"],
  ])("one that does not roll is not said to be updated %#", async (spec, message) => {
    const { put, pass, status } = await keptFleet(1);
    await put({ ...spec, paused: undefined });
    await pass();
    await put({ ...spec, image: "v2" });
    await pass();
    expect((await status()).conditions[1].message).toBe(message);
  });

  test("a deleted one's replica is replaced, and it stays deleted", async () => {
    const { put, pass, wanted, replicas, nodes } = await keptFleet(2, { hosts: false });
    await put();
    await pass();
    const [{ node }] = await replicas();
    await nodes[node].call("DELETE", "?force=true");
    await pass(8);
    expect([await wanted(), (await nodes[node].call("GET", "")).status]).toEqual([
      `${1 - node}:v1`,
      404,
    ]);
  });
});

describe("a DaemonSet", () => {
  test("covers cordoned nodes, and those that join or are relabelled", async () => {
    const { put, pass, wanted, nodes, id, status } = await keptFleet(2, { hosts: false });
    await nodes[0].call("PATCH", "", { spec: { unschedulable: true, drain: true } });
    await put({ kind: "DaemonSet", ports: [9100] });
    await pass();
    expect(await wanted()).toBe("0:v1 1:v1");
    nodes.push(newNode());
    await nodes[2].set(unwatched({ fleet: id }));
    await nodes[1].call("PATCH", "", { metadata: { labels: { fleet: "other" } } });
    await pass();
    expect(await wanted()).toBe("0:v1 2:v1");
    expect(await status()).toMatchObject({ desiredNumberScheduled: 2, numberReady: 2 });
  });

  test.each([
    [0, 1, "0:bad 1:v2 2:v2"],
    [1, 0, "0:bad 0:v2 1:v2 2:v2"],
  ])("with maxSurge %i rolls, and stops at a bad version", async (surge, slack, stuck) => {
    const { put, pass, wanted } = await keptFleet(3);
    for (const [image, expected] of [
      ["v1", "0:v1 1:v1 2:v1"],
      ["v2", "0:v2 1:v2 2:v2"],
      ["bad", stuck],
      ["v3", "0:v3 1:v3 2:v3"],
    ]) {
      await put({
        kind: "DaemonSet",
        image,
        ports: surge ? [] : [9100],
        updateStrategy: rolling(surge, slack),
      });
      await pass(14);
      expect(await wanted()).toBe(expected);
    }
  });
});
