import { describe, expect, test } from "vitest";
import { newNode } from "../support/api";
import { list, pod, port, times, workload } from "../support/pods";

const dated = (name, creationTimestamp, namespace) =>
  pod(name, [80], { metadata: { creationTimestamp, namespace } });

describe("one port, many takers", () => {
  test("of 50 clients one wins, 49 are told who, and the winner's retry changes nothing", async () => {
    const node = newNode();
    const answers = await Promise.all(times(50, (i) => node.admit(pod(`p${i}`, [8080]))));
    const [winner, ...others] = answers.sort((a, b) => a.status - b.status);
    expect(winner.status).toBe(201);
    for (const { status, result } of others) {
      expect([status, result.conflicts[0].holder.name]).toEqual([409, winner.result.name]);
    }
    let retry;
    const rows = await node.rowsWritten(async () => {
      retry = await node.admit(pod(winner.result.name, [8080]));
    });
    expect([rows, retry.status]).toEqual([0, 200]);
    expect(retry.result).toEqual({ ...winner.result, revision: 50 });
  });

  test("every clash is listed with its holder, and a refused pod holds nothing", async () => {
    const node = newNode();
    await node.admit(list(pod("a", [80]), pod("b", [443])));
    const { result } = await node.admit(pod("c", [80, 443, 8080]));
    const since = expect.stringMatching(/^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$/);
    expect(result.conflicts).toMatchObject([
      { hostPort: 80, count: 1, holder: { kind: "Pod", name: "a", state: "Granted", since } },
      { hostPort: 443, count: 1, holder: { kind: "Pod", name: "b", state: "Granted", since } },
    ]);
    expect(result.ports.map(({ hostPort }) => hostPort)).toEqual([80, 443, 8080]);
    expect(await node.holders()).toEqual(["80/TCP a", "443/TCP b"]);
  });

  test("a pod that wants a file-based cadvisor's port fails, with a Warning event", async () => {
    const node = newNode();
    await node.admit(pod("cadvisor", [4194]), "source=file");
    await node.admit(pod("web", [4194]));
    const message = `host port 4194/TCP on ${node.name} is held by pod default/cadvisor (source file); 4195 is free`;
    expect((await node.get("web")).status).toMatchObject({
      phase: "Failed",
      reason: "HostPortConflict",
      message,
    });
    expect((await node.events()).at(-1)).toMatchObject({
      type: "Warning",
      reason: "HostPortConflict",
      message,
      count: 1,
      involvedObject: { kind: "Pod", name: "web" },
    });
  });

  test("a refused pod is judged afresh, under a new uid", async () => {
    const node = newNode();
    await node.admit(pod("a", [80]));
    const refused = await node.admit(pod("b", [80]));
    await node.delete("a");
    const again = await node.admit(pod("b", [80]));
    expect(again.status).toBe(201);
    expect(again.result.uid).not.toBe(refused.result.uid);
    expect(await node.states()).toEqual(["b Granted"]);
  });

  test("of 1,500 pods one runs, and every other has a readable status at once", async () => {
    const node = newNode();
    await node.admit(list(...times(1500, (i) => pod(`p${i}`, [80]))));
    const failed = (await node.pods()).filter(({ status }) => status.phase === "Failed");
    expect(failed).toHaveLength(1499);
    expect(failed.every(({ status }) => status.message.includes("default/p0"))).toBe(true);
  });

  test.each([
    [
      "a controller",
      (i) => ({
        name: `r${i}`,
        ownerReferences: [{ kind: "ReplicaSet", name: "rs", controller: true }],
      }),
    ],
    ["a generateName", () => ({ name: undefined, generateName: "r-" })],
    ["a name", () => ({})],
  ])(
    "refusals of %s fold into one event, and ask for more and more patience",
    async (_, metadata) => {
      const node = newNode();
      await node.admit(pod("holder", [80]));
      const waits = [];
      for (let i = 0; i < 4; i++) {
        waits.push(
          (await node.admit(pod("r", [80], { metadata: metadata(i) }))).headers.get("Retry-After"),
        );
        await node.restart();
      }
      expect(waits).toEqual([null, "1", "2", "4"]);
      expect((await node.events()).filter(({ type }) => type === "Warning")).toMatchObject([
        { count: 4 },
      ]);
    },
  );
});

describe("what conflicts", () => {
  test("53/TCP and 53/UDP are separate, in one pod or two", async () => {
    expect((await newNode().admit(pod("dns", [53, "53/UDP"]))).status).toBe(201);
    const node = newNode();
    expect((await node.admit(list(pod("tcp", [53]), pod("udp", ["53/UDP"])))).status).toBe(201);
    await node.delete("tcp");
    expect(await node.holders()).toEqual(["53/UDP udp"]);
  });

  test.each([
    ["[::]:80", "[2001:db8::1]:80", 409],
    ["[::]:80", "127.0.0.1:80", 409],
    ["[::1]:80", "[0:0:0:0:0:0:0:1]:80", 409],
    ["[::ffff:10.0.0.1]:80", "10.0.0.1:80", 409],
    ["[::ffff:0.0.0.0]:80", "10.0.0.1:80", 409],
    ["[::1.2.3.4]:80", "[::102:304]:80", 409],
    ["[::1.2.3.4]:80", "1.2.3.4:80", 201],
    ["10.0.0.1:80", "10.0.0.2:80", 201],
  ])("%s and %s give %i", async (first, second, status) => {
    expect((await newNode().admit(list(pod("a", [first]), pod("b", [second])))).status).toBe(
      status,
    );
  });

  test.each([
    ["sidecars claim their ports", "Always", 409],
    ["plain init containers claim nothing", undefined, 201],
  ])("under hostNetwork, %s", async (_, restartPolicy, status) => {
    const initContainers = [
      { name: "init", image: "x", restartPolicy, ports: [{ containerPort: 8081 }] },
    ];
    const pods = ["a", "b"].map((name) =>
      pod(name, [], { spec: { hostNetwork: true, initContainers } }),
    );
    expect((await newNode().admit(list(...pods))).status).toBe(status);
  });

  test("a pod that names another node is refused, with every other reason", async () => {
    const node = newNode();
    await node.admit(pod("a", [80]));
    const { result } = await node.admit(pod("b", [80], { spec: { nodeName: "elsewhere" } }));
    expect(result.reasons).toEqual(["NodeName", "HostPortConflict"]);
  });
});

describe("who wins within a request", () => {
  test.each([
    ["the oldest", [dated("a", "2021-01-01T00:00:00Z"), dated("b", "2020-01-01T00:00:00Z")], 1],
    [
      "the oldest, across zones",
      [dated("a", "2020-01-01T00:30:00Z"), dated("b", "2020-01-01T01:00:00+01:00")],
      1,
    ],
    [
      "by name on a tie",
      [dated("b", "2020-01-01T00:00:00Z"), dated("a", "2020-01-01T00:00:00Z")],
      1,
    ],
    [
      "by namespace first",
      [dated("a", "2020-01-01T00:00:00Z", "x-y"), dated("b", "2020-01-01T00:00:00Z", "x")],
      1,
    ],
    ["as written without dates", [dated("b"), dated("a")], 0],
    ["a dated pod over an undated one", [dated("a"), dated("b", "2020-01-01T00:00:00Z")], 1],
    [
      "an undated pod over one from the future",
      [dated("a", "2999-01-01T00:00:00Z"), dated("b")],
      1,
    ],
  ])("%s", async (_, pods, winner) => {
    const { results } = await newNode().admit(list(...pods));
    expect(results.map(({ admitted }) => admitted)).toEqual([winner === 0, winner === 1]);
  });

  test("the holder keeps its port against an older pod, across a restart", async () => {
    const node = newNode();
    await node.admit(dated("young"));
    await node.restart();
    const { results } = await node.admit(
      list(dated("old", "2000-01-01T00:00:00Z"), dated("young")),
    );
    expect(results.map(({ state }) => state)).toEqual(["Refused", "Granted"]);
  });
});

describe("options", () => {
  test.each(["true", "All"])(
    "dryRun=%s decides and does not even create the node",
    async (value) => {
      const node = newNode();
      const { status, results } = await node.admit(
        list(pod("a", [80]), pod("b", [80])),
        `dryRun=${value}`,
      );
      expect([status, results[0].admitted, results[0].uid]).toEqual([409, true, undefined]);
      expect((await node.call("GET", "")).status).toBe(404);
      expect(
        await node.inside((_, { storage }) =>
          storage.sql.exec("SELECT name FROM sqlite_master").toArray(),
        ),
      ).toEqual([]);
    },
  );

  test("atomic grants all or none, and leaves what was granted before", async () => {
    const node = newNode();
    await node.admit(pod("a", [80]));
    const { results } = await node.admit(
      list(pod("a", [80]), pod("b", [81]), pod("c", [80])),
      "atomic=true",
    );
    expect(results.map(({ reason }) => reason)).toEqual([
      undefined,
      "BatchRefused",
      "HostPortConflict",
    ]);
    expect(await node.holders()).toEqual(["80/TCP a"]);
  });

  test("onReject=unassign hands the pod back", async () => {
    const node = newNode();
    await node.admit(
      list(pod("a", [80]), pod("b", [80], { spec: { nodeName: node.name } })),
      "onReject=unassign",
    );
    const handedBack = await node.get("b");
    expect(handedBack.spec.nodeName).toBeUndefined();
    expect(handedBack.status).toMatchObject({
      phase: "Pending",
      conditions: [{ type: "PodScheduled", status: "False", reason: "HostPortConflict" }],
    });
    expect((await newNode().admit(handedBack)).result.state).toBe("Granted");
  });

  test("namespace is for documents that name none", async () => {
    const { results } = await newNode().admit(
      list(pod("a"), pod("b", [], { metadata: { namespace: "own" } })),
      "namespace=given",
    );
    expect(results.map(({ namespace }) => namespace)).toEqual(["given", "own"]);
  });

  test.each([
    "dryrun=true",
    "dryRun=yes",
    "atomic=",
    "onReject=drop",
    "source=a/b",
    "namespace=A",
    "replace=true&replace=false",
    "atomic=true&onReject=wait",
    "ttlSeconds=soon",
  ])("%s is a 400 that names the option", async (query) => {
    const { body } = await newNode().admit(pod("a"), query);
    expect(body).toMatchObject({ kind: "Status", code: 400, reason: "BadRequest" });
    expect(body.message).toContain(query.split("=")[0]);
  });

  test("a workload's replicas are judged one by one, under stable names", async () => {
    const node = newNode();
    await node.admit(workload("Deployment", "web", [80], { replicas: 1 }));
    const { results } = await node.admit(workload("Deployment", "web", [80], { replicas: 2 }));
    expect(results.map(({ name, state }) => `${name} ${state}`)).toEqual([
      "web-0 Granted",
      "web-1 Refused",
    ]);
  });
});

describe("names that are taken", () => {
  test("a changed pod needs replace=true, and the same source", async () => {
    const node = newNode();
    const first = await node.admit(pod("a", [80]));
    for (const [ports, query] of [
      [[81], ""],
      [[81], "replace=true&source=other"],
      [[80], "source=other"],
    ]) {
      expect((await node.admit(pod("a", ports), query)).result).toMatchObject({
        state: "Refused",
        reason: "AlreadyExists",
      });
    }
    expect((await node.get("a")).metadata.uid).toBe(first.result.uid);
    expect((await node.admit(pod("a", [81]), "replace=true")).result.uid).not.toBe(
      first.result.uid,
    );
    expect(await node.holders()).toEqual(["81/TCP a"]);
  });

  test("key order, YAML, nulls and the node's own name are no change", async () => {
    const node = newNode();
    await node.admit(pod("a", [80]));
    const yaml = `
spec:
  nodeName: ${node.name}
  containers: [{ports: [{hostPort: 80, containerPort: 80, hostIP: null}], image: "app:1", name: app}]
metadata: {namespace: default, name: a, uid: ignored}
kind: Pod`;
    expect((await node.admit(yaml)).status).toBe(200);
  });

  test("a change of labels alone keeps the uid", async () => {
    const node = newNode();
    const { result } = await node.admit(pod("a", [80]));
    await node.admit(pod("a", [80], { metadata: { labels: { tier: "web" } } }), "replace=true");
    expect((await node.get("a")).metadata).toMatchObject({
      uid: result.uid,
      labels: { tier: "web" },
    });
  });

  test("two pods swap ports", async () => {
    const node = newNode();
    await node.admit(list(pod("a", [80]), pod("b", [81])));
    expect((await node.admit(list(pod("a", [81]), pod("b", [80])), "replace=true")).status).toBe(
      201,
    );
    expect(await node.holders()).toEqual(["80/TCP b", "81/TCP a"]);
  });

  test("if one replacement is refused all old versions stay, and new pods stand alone", async () => {
    const node = newNode();
    await node.admit(list(pod("a", [80]), pod("b", [81]), pod("ssh", [22])));
    const { results } = await node.admit(
      list(pod("a", [81, 22]), pod("b", [82]), pod("c", [80]), pod("d", [82])),
      "replace=true",
    );
    expect(results.map(({ reason }) => reason)).toEqual([
      "HostPortConflict",
      "BatchRefused",
      "HostPortConflict",
      undefined,
    ]);
    expect(await node.holders()).toEqual(["22/TCP ssh", "80/TCP a", "81/TCP b", "82/TCP d"]);
  });

  test("a pod that is being replaced keeps its port against one written before it", async () => {
    const node = newNode();
    await node.admit(pod("a", [80]));
    const { results } = await node.admit(
      list(pod("thief", [80]), pod("a", [80, 81])),
      "replace=true",
    );
    expect(results.map(({ state }) => state)).toEqual(["Refused", "Granted"]);
    expect(await node.holders()).toEqual(["80/TCP a", "81/TCP a"]);
  });

  test("a finished pod is recorded without being judged, and never replaces a live one", async () => {
    const node = newNode();
    await node.admit(pod("a", [80]));
    const done = (name) => pod(name, [80], { status: { phase: "Succeeded" } });
    expect((await node.admit(done("job"))).result).toMatchObject({
      admitted: true,
      state: "Ended",
    });
    expect((await node.admit(done("job"))).status).toBe(200);
    expect((await node.admit(done("a"), "replace=true")).result.reason).toBe("AlreadyExists");
    expect(await node.states()).toEqual(["a Granted", "job Ended"]);
  });

  test("any other posted status is ignored", async () => {
    const { result } = await newNode().admit(
      pod("a", [], { container: { ports: [port(80)] }, status: { phase: "Running" } }),
    );
    expect(result.state).toBe("Granted");
  });
});

describe("the node's other rules", () => {
  const wanting = (name, cpu) => pod(name, [], { container: { resources: { requests: { cpu } } } });

  test("a resource refusal gives requested, used and capacity; a release makes room", async () => {
    const node = newNode();
    await node.set({ status: { allocatable: { cpu: "1" } } });
    await node.admit(wanting("a", "600m"));
    await node.restart();
    const { result } = await node.admit(wanting("b", 0.5));
    expect(result.reasons).toEqual(["OutOfcpu"]);
    expect(result.message).toContain("requested: 500, used: 600, capacity: 1000");
    await node.delete("a");
    expect((await node.admit(wanting("b", 0.5))).status).toBe(201);
  });

  test("a running pod's successor may use its resources", async () => {
    const node = newNode();
    await node.set({ status: { allocatable: { cpu: "1", pods: "1" } } });
    await node.admit(wanting("a", "900m"));
    await node.setPhase("a", "Running");
    expect((await node.admit(wanting("a", "1"), "replace=true")).status).toBe(201);
  });

  test("cordons and NoSchedule are passed, as by a kubelet, but not NoExecute", async () => {
    const node = newNode();
    await node.set({ spec: { unschedulable: true, taints: [{ key: "k", effect: "NoSchedule" }] } });
    expect((await node.admit(pod("a"))).status).toBe(201);
    await node.set({ spec: { taints: [{ key: "k", effect: "NoExecute" }] } });
    expect((await node.admit(pod("b"))).result.reason).toBe("TaintToleration");
  });

  test("what a node never stated is not judged, but empty labels are a statement", async () => {
    const node = newNode();
    const requests = { memory: "1Ei", "ephemeral-storage": "1Ei" };
    const picky = (name) =>
      pod(name, [], {
        spec: { nodeSelector: { zone: "a" } },
        container: { resources: { requests } },
      });
    await node.set({ status: { allocatable: { cpu: "1" } } });
    expect((await node.admit(picky("a"))).status).toBe(201);
    await node.set({ metadata: { labels: {} } });
    expect((await node.admit(picky("b"))).result.reasons).toEqual(["NodeAffinity"]);
  });
});
