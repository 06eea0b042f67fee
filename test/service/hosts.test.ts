import { describe, expect, test } from "vitest";
import { api, newNode } from "../support/api";
import { list, node as nodeOf, pod, portClaim, review, seen, times } from "../support/pods";

const sshd = { protocol: "TCP", hostIP: "0.0.0.0", hostPort: 22, process: "sshd" };
const newer = (name, ports) => pod(name, ports, { container: { image: "app:2" } });

async function running(name, ports, source) {
  const node = newNode();
  const { result } = await (source
    ? node.sync(source, [pod(name, ports)])
    : node.admit(pod(name, ports)));
  await node.report({ pods: [seen(result, ports)] });
  return [node, result];
}

describe("a pod that its host has", () => {
  test("keeps its port after a delete until it is reported gone, and a waiter is next", async () => {
    const [node, a] = await running("a", [30943]);
    await node.delete("a");
    expect((await node.admit(pod("b", [30943]), "onReject=wait")).status).toBe(202);
    await node.report({ pods: [seen(a, [30943])] });
    await node.report({ listeners: [] });
    await node.restart();
    expect([await node.states(), await node.served()]).toEqual([
      ["a Terminating", "b Waiting"],
      [],
    ]);
    await node.report({ pods: [] });
    expect([await node.states(), await node.served()]).toEqual([["b Granted"], ["b"]]);
  });

  test("is replaced on its own port, and a report of the old uid lets nobody in", async () => {
    const [node, old] = await running("a", [4444]);
    const { result } = await node.admit(newer("a", [4444]), "replace=true");
    await node.admit(pod("third", [4444]), "onReject=wait");
    for (const pods of [[seen(old, [4444])], []]) {
      await node.report({ pods });
      const { items } = (await node.call("GET", "/manifest")).body;
      expect(items.map(({ metadata }) => metadata.uid)).toEqual([result.uid]);
    }
    expect(await node.states()).toEqual(["a Granted", "third Waiting"]);
  });

  test("takes the kubelet's verdict, frees its ports and is no longer served", async () => {
    const [node, a] = await running("a", [80]);
    const status = { phase: "Failed", reason: "NodePorts", message: "Pod was rejected: no ports" };
    await node.report({ pods: [seen(a, [80], status)] });
    expect((await node.get("a")).status).toMatchObject({ ...status, state: "Ended" });
    expect([await node.holders(), await node.served()]).toEqual([[], []]);
    await node.report({ pods: [seen({ ...a, name: `a-${node.name}` }, [80])] });
    expect([await node.states(), await node.served()]).toEqual([["a Running"], ["a"]]);
  });

  test("has ended only once every reporter that listed it says so", async () => {
    const [node, a] = await running("a", [80]);
    const ended = { pods: [seen(a, [80], { phase: "Failed" })] };
    await node.report({ pods: [seen(a, [80])] }, "second");
    await node.report(ended);
    expect(await node.holders()).toEqual(["80/TCP a"]);
    await node.report(ended, "second");
    expect(await node.states()).toEqual(["a Ended"]);
  });

  test("by a status write is not taken for gone because Kubernetes does not list it", async () => {
    const node = newNode();
    await node.admit(pod("a", [80]));
    await node.setPhase("a", "Running");
    await node.delete("a");
    await node.report({ pods: [] }, "kubernetes");
    expect(await node.states()).toEqual(["a Terminating"]);
    await node.report({ pods: [] });
    expect(await node.states()).toEqual([]);
  });

  test("stays granted if the host loses it while it is wanted", async () => {
    const [node] = await running("a", [80]);
    await node.report({ pods: [] });
    expect([await node.states(), (await node.events()).at(-1).reason]).toEqual([
      ["a Granted"],
      "Missing",
    ]);
  });

  test("is present for as long as any reporter lists it, by its own uid or a mirror's", async () => {
    const [node, a] = await running("a", [80]);
    const mirror = seen(
      { name: "a-x", uid: "other" },
      [80],
      { podIP: "10.0.0.1" },
      { "kubernetes.io/config.mirror": a.uid },
    );
    await node.report({ pods: [mirror] }, "second");
    const revision = await node.revision();
    await node.report({ pods: [seen(a, [80])] });
    await node.report({ pods: [mirror] }, "second");
    expect(await node.revision()).toBe(revision);
    await node.delete("a");
    await node.report({ pods: [] });
    expect(await node.states()).toEqual(["a Terminating"]);
    await node.call("DELETE", "/reports/second");
    expect(await node.states()).toEqual([]);
  });
});

describe("a source", () => {
  test("renames a running pod on its port in one step", async () => {
    const [node] = await running("web", [80], "git");
    await node.admit(pod("waiter", [80]), "onReject=wait");
    expect((await node.sync("git", [pod("web2", [80])])).status).toBe(201);
    expect(await node.states()).toEqual(["waiter Waiting", "web Terminating", "web2 Granted"]);
  });

  test("keeps both old versions if one of a swap is refused", async () => {
    const node = newNode();
    await node.set({ spec: { reservedPorts: [{ ports: "22" }] } });
    await node.sync("git", [pod("a", [80]), pod("b", [81])]);
    const swap = [pod("a", [81, 22]), pod("b", [80])];
    const { results } = await node.sync("git", swap);
    expect(results.map(({ reason }) => reason)).toEqual(["HostPortConflict", "BatchRefused"]);
    expect(await node.holders()).toEqual(expect.arrayContaining(["80/TCP a", "81/TCP b"]));
    await node.restart();
    expect(await node.rowsWritten(() => node.sync("git", swap))).toBe(0);
  });

  test.each([0, 1])(
    "leaves the port with its holder against an older pod (order %i)",
    async (order) => {
      const node = newNode();
      await node.sync("git", [pod("b", [80])]);
      const older = pod("a", [80], { metadata: { creationTimestamp: "2001-01-01T00:00:00Z" } });
      await node.sync("git", order ? [older, pod("b", [80])] : [pod("b", [80]), older]);
      expect(await node.states()).toEqual(["a Refused", "b Granted"]);
    },
  );

  test("gets its refused pod admitted once the other is dropped, and touches no other source", async () => {
    const node = newNode();
    await node.admit(pod("posted", [1]));
    await node.sync("other", [pod("theirs", [2])]);
    await node.sync("git", [pod("a", [80]), pod("b", [80]), pod("c", [80])]);
    await node.sync("git", [pod("b", [80])]);
    expect(await node.states()).toEqual(["b Granted", "posted Granted", "theirs Granted"]);
    expect((await node.sync("git", [pod("theirs")])).result.reason).toBe("AlreadyExists");
  });

  test("writes nothing when nothing changed, refused and finished pods included", async () => {
    const node = newNode();
    await node.admit(pod("posted"));
    const pods = [pod("a", [80]), pod("b", [80]), pod("job", [81]), pod("posted")];
    const { results } = await node.sync("git", pods);
    await node.setPhase("job", "Succeeded", results[2].uid);
    expect(await node.rowsWritten(() => node.sync("git", pods))).toBe(0);
    const again = await node.sync("git", pods);
    expect(again.results.map(({ state }) => state)).toEqual([
      "Granted",
      "Refused",
      "Ended",
      "Refused",
    ]);
    expect(again.results.map(({ uid }) => uid)).toEqual(results.map(({ uid }) => uid));
  });

  test("drops nothing if it is atomic and refused, or a dry run", async () => {
    const node = newNode();
    await node.sync("git", [pod("a", [80])]);
    await node.sync("git", [pod("b", [81]), pod("c", [81])], "atomic=true");
    await node.sync("git", [], "dryRun=true");
    expect(await node.holders()).toEqual(["80/TCP a"]);
  });

  test.each([
    ["git", "", 400],
    ["git", "---\n# nothing\n", 400],
    ["git", {}, 422],
    ["git", { kind: "List" }, 422],
    ["git", { kind: "List", items: null }, 422],
    ["git", list({ kind: "Service" }), 422],
    ["git", pod(undefined, [], { metadata: { generateName: "a-" } }), 422],
    ["api", list(), 400],
    ["git", [], 201],
    ["git", { kind: "PodList", items: [] }, 201],
  ])("is emptied only by an explicit list: %s, %j gives %i", async (source, body, status) => {
    const node = newNode();
    await node.admit(pod("a", [80]), `source=${source}`);
    expect((await node.call("PUT", `/sources/${source}`, body)).status).toBe(status);
    expect(await node.holders()).toEqual(status === 201 ? [] : ["80/TCP a"]);
  });
});

describe("a report", () => {
  test("frees the port of a pod that only reports knew, and says why", async () => {
    const node = newNode();
    await node.report({ pods: [seen({ name: "a", uid: "u1" }, [80])] });
    expect((await node.admit(pod("a", [81]))).result.reason).toBe("AlreadyExists");
    await node.sync("agent", []);
    expect(await node.holders()).toEqual(["80/TCP a"]);
    await node.report({ pods: [] });
    expect(await node.holders()).toEqual([]);
    expect((await node.events("port=80")).at(-1).message).toContain("no longer reported by agent");
  });

  test("keeps both holders of a clash, with an event", async () => {
    const node = newNode();
    await node.admit(pod("a", [80]));
    await node.report({ pods: [seen({ name: "b", uid: "u1" }, ["banana:80"])] });
    expect(await node.holders()).toEqual(["80/TCP a", "80/TCP b"]);
    expect((await node.events()).at(-1)).toMatchObject({
      type: "Warning",
      reason: "HostPortConflict",
    });
  });

  test("of a thousand statuses is one request, and one row when it is repeated", async () => {
    const node = newNode();
    const { results } = await node.admit(list(...times(1000, (i) => pod(`p${i}`, [1000 + i]))));
    const parts = {
      pods: results.map((each) => seen(each)),
      listeners: [sshd, { hostPort: 53 }],
      warnings: ["hot"],
    };
    await node.report(parts);
    expect(new Set((await node.pods()).map(({ status }) => status.state))).toEqual(
      new Set(["Running"]),
    );
    const revision = await node.revision();
    const later = {
      ...parts,
      listeners: parts.listeners.toReversed(),
      observedAt: new Date(Date.now() + 1000).toISOString(),
    };
    expect([await node.rowsWritten(() => node.report(later)), await node.revision()]).toEqual([
      1,
      revision,
    ]);
  });

  test("that is older than the last changes nothing, and one from the future is refused", async () => {
    const [node] = await running("a", [80]);
    const at = (seconds) => ({
      pods: [],
      observedAt: new Date(Date.now() + seconds * 1000).toISOString(),
    });
    expect((await node.report(at(-60))).body.applied).toBe(false);
    expect((await node.report(at(400))).body.details.causes[0].field).toBe("observedAt");
    expect(await node.states()).toEqual(["a Running"]);
  });

  test.each([
    [{ pods: [pod("a")] }, "pods[0].metadata.uid"],
    [{ Pods: [] }, "Pods"],
    [{ listeners: [{ port: 22 }] }, "listeners[0]"],
    [{ listeners: [{ hostPort: 22, hostIP: "here" }] }, "listeners[0].hostIP"],
    [{ ephemeralPorts: "9-3" }, "ephemeralPorts"],
    [{ observedAt: undefined }, "observedAt"],
    [{ listeners: times(10_001, () => sshd) }, "10001; the limit is 10000"],
  ])("that is wrong is refused (%#)", async (parts, field) => {
    const node = newNode();
    expect((await node.report(parts)).body.message).toContain(field);
    expect((await node.call("GET", "")).status).toBe(404);
  });

  test("from a ninth reporter is refused", async () => {
    const node = newNode();
    for (const name of ["constructor", ...times(7, (i) => `r${i}`)])
      expect((await node.report({}, name)).status).toBe(200);
    expect((await node.report({}, "r8")).body.message).toContain("9 reporters; the limit is 8");
  });

  test("gives the node a capacity, under what its Node states", async () => {
    const node = newNode();
    await node.set(nodeOf(node.name, { allocatable: { cpu: "1" } }));
    await node.report({ allocatable: { cpu: "8", memory: "1Gi" } });
    await node.restart();
    const big = pod("a", [], { container: { resources: { requests: { cpu: 2, memory: "2Gi" } } } });
    expect((await node.admit(big)).result.reasons).toEqual(["OutOfcpu", "OutOfmemory"]);
    expect((await node.call("GET", "")).body.status.allocatable).toEqual({
      cpu: "1",
      memory: "1Gi",
    });
  });

  test.each(["25000-60999", "25000\t60999", [25000, 60999], { first: 25000, last: 60999 }])(
    "warns where the ephemeral range %j overlaps a pool",
    async (ephemeralPorts) => {
      const node = newNode();
      await node.report({ ephemeralPorts });
      const warning = expect.stringContaining(
        "pool default (20000-29999) overlaps the host's ephemeral range 25000-60999",
      );
      expect((await node.call("GET", "")).body.status.warnings).toEqual([warning]);
      expect(await node.events()).toMatchObject([{ type: "Warning", message: warning }]);
    },
  );
});

describe("a listener", () => {
  test("is named in a refusal, skipped by picks, and waited for", async () => {
    const node = newNode();
    await node.report({ listeners: [sshd, { protocol: "TCP", hostIP: "::", hostPort: 7005 }] });
    await node.restart();
    const { result } = await node.admit(pod("a", [22]), "onReject=wait");
    expect(result.message).toContain(`22/TCP on ${node.name} is in use by process sshd`);
    expect(result.conflicts[0].holder).toEqual({ kind: "Listener", name: "sshd", process: "sshd" });
    const picked = await node.admit(portClaim("b", { name: "x", pool: "7005-7006" }));
    expect(picked.result.ports[0].hostPort).toBe(7006);
    await node.report({ listeners: [] });
    expect(await node.states()).toEqual(["a Granted", "b Granted"]);
  });

  test("of a Compose project that runs already is its own with adopt, also through an upgrade", async () => {
    const node = newNode();
    const project = (image) => `name: shop\nservices: {web: {image: "${image}", ports: ["80:80"]}}`;
    const apply = (image, query = "") => node.call("PUT", `/sources/shop?${query}`, project(image));
    await node.report({ listeners: [{ hostPort: 80, process: "docker-proxy" }] });
    expect((await apply("a:1")).body.results[0].message).toContain("adopt=true");
    expect((await apply("a:1", "adopt=true")).status).toBe(201);
    expect((await apply("a:2")).status).toBe(201);
    expect(await node.holders()).toEqual(["80/TCP web"]);
    const { result } = await node.admit(pod("other", [80]), "adopt=true");
    expect(result.conflicts.map(({ holder }) => holder.kind)).toEqual(["Pod"]);
  });

  test("on every address still blocks the addresses that its pod did not claim", async () => {
    const node = newNode();
    await node.admit(pod("a", ["10.0.0.1:80"]));
    await node.report({ listeners: [{ hostPort: 80 }] });
    expect((await node.admit(pod("b", ["10.0.0.2:80"]))).status).toBe(409);
    expect((await node.admit(newer("a", ["10.0.0.1:80"]), "replace=true")).status).toBe(201);
  });
});

describe("an answer", () => {
  test("names a process that listens on IPv4 and IPv6 once", async () => {
    const node = newNode();
    await node.report({ listeners: [sshd, { ...sshd, hostIP: "::" }] });
    const { message, conflicts } = (await node.admit(pod("a", [22]))).result;
    expect([message.match(/sshd/g), conflicts.length]).toEqual([["sshd"], 1]);
  });

  test("warns of a fixed port or an inline pool in the ephemeral range", async () => {
    const node = newNode();
    await node.report({ ephemeralPorts: "32768-60999" });
    const { results } = await node.admit([
      pod("a", [80, 40000]),
      portClaim("b", { name: "x", pool: "32000-33000" }),
      portClaim("c", { name: "x" }),
    ]);
    expect(
      results.map(({ warnings }) =>
        warnings.map((each) => each.split(" overlaps the host's ephemeral")[0]),
      ),
    ).toEqual([["host port 40000/TCP"], ["the pool of x (32000-33000)"], []]);
  });

  test("says when only hostNetwork explains a clash, on either side", async () => {
    const node = newNode();
    const onHost = (name, containerPort) =>
      pod(name, [], { spec: { hostNetwork: true }, container: { ports: [{ containerPort }] } });
    await node.admit([onHost("a", 80), pod("b", [81], { spec: { hostNetwork: true } })]);
    await node.restart();
    const { results } = await node.admit([pod("c", [80]), onHost("d", 81), pod("e", [81])]);
    expect(
      results.map(({ message }) =>
        message.match(/(its holder|this pod)(?= claims it because hostNetwork)/g),
      ),
    ).toEqual([["its holder"], ["this pod"], null]);
  });
});

test("a poll of the manifest writes only for a pod that is fetched for the first time", async () => {
  const node = newNode();
  await node.report({ pods: [] });
  await node.admit(pod("a", [80]));
  const revision = await node.revision();
  const rows = [await node.rowsWritten(node.served), await node.rowsWritten(node.served)];
  await node.report({ pods: [] });
  await node.restart();
  rows.push(await node.rowsWritten(node.served));
  expect([rows, await node.revision()]).toEqual([[2, 0, 0], revision]);
});

test("a PUT means our pod, beside one that Kubernetes has of that name", async () => {
  const node = newNode();
  await api(
    "POST",
    "/v1/kubernetes/validate",
    review(pod("web", [90], { spec: { nodeName: node.name } })),
  );
  const put = (query, ports) => node.call("PUT", `/pods/default/web?${query}`, pod("web", ports));
  expect([(await put("", [80])).status, (await put("create=true", [80])).status]).toEqual([
    404, 201,
  ]);
  expect((await put("", [81])).body.status.source).toBe("api");
  expect(await node.holders()).toEqual(["81/TCP web", "90/TCP web"]);
});
