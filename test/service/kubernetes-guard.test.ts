import { describe, expect, test } from "vitest";
import { api, newNode, stopClock } from "../support/api";
import { breakMethod, ring } from "../support/fleet";
import { pod, review, seen, times } from "../support/pods";
import { LedgerWrites } from "../support/worker";

const PORTS = "portledger/ports";
const RANGE = { [PORTS]: "[{name: rtp, hostPort: 9000, count: 100}]" };
const PICK = { [PORTS]: "[{name: http, pool: 7000-7001}]" };

const kubePod = (name, ports, node, annotations) =>
  pod(name, ports, {
    metadata: { uid: name, annotations },
    spec: { nodeName: node?.name, hostNetwork: true },
  });
const ask = async (object, mode = "validate") =>
  (await api("POST", `/v1/kubernetes/${mode}`, review(object))).body.response;
const guard = async (object, query = "") =>
  (await api("POST", `/v1/kubernetes/grants?${query}`, object)).body;
const tell = async (node, pods, more) => (await node.report({ pods, ...more }, "kubernetes")).body;
function running(name, ports, annotations) {
  const { spec, ...rest } = seen({ name, uid: name }, ports, {}, annotations);
  return { ...rest, spec: { ...spec, hostNetwork: Boolean(annotations) } };
}
const warnings = async (node) => (await node.events()).filter(({ type }) => type === "Warning");
const metrics = async (node) =>
  (await api("GET", "/v1/metrics")).text.split("\n").filter((line) => line.includes(node.name));

describe("a refusal that Kubernetes could lift", () => {
  test("waits for the holder's end, lets one of the waiters in, and records only those that stand", async () => {
    const node = newNode();
    await tell(node, [running("old", [80])]);
    const asked = Promise.all(times(3, (i) => ask(kubePod(`new-${i}`, [80], node))));
    await scheduler.wait(100);
    expect(await warnings(node)).toEqual([]);
    await tell(node, []);
    const refused = (await asked).filter(({ allowed }) => !allowed);
    expect(refused.map(({ status }) => status.message)).toEqual(
      times(2, () => expect.stringMatching(/default\/new-.*not confirmed yet/)),
    );
    expect(await warnings(node)).toHaveLength(2);
  });

  test("stands at once if anything else is in the way too", async () => {
    const node = newNode();
    await node.admit(pod("ours", [81]));
    await tell(node, [running("old", [80])]);
    const tries = breakMethod(LedgerWrites, "guard", (real) => real());
    expect((await ask(kubePod("new", [80, 81], node))).allowed).toBe(false);
    expect(tries).toHaveBeenCalledOnce();
  });

  test("says so if kube-sync has stopped, as do the node and its metrics", async () => {
    const advance = stopClock();
    const node = newNode();
    await tell(node, [running("old", [80])]);
    advance(600);
    const age = `portledger_reporter_age_seconds{node="${node.name}",reporter="kubernetes"}`;
    const reporters = async () => (await node.call("GET", "")).body.status.reporters;
    expect((await ask(kubePod("new", [80], node))).status.message).toContain(
      "kube-sync has not reported since",
    );
    await ring(node);
    expect([await reporters(), await metrics(node)]).toEqual([
      [expect.objectContaining({ stale: true })],
      expect.arrayContaining([`${age} 600`]),
    ]);
    await tell(node, [running("old", [80])]);
    advance(3);
    await ring(node);
    expect([(await reporters())[0].stale, await metrics(node)]).toEqual([
      undefined,
      expect.arrayContaining([`${age} 3`]),
    ]);
  });
});

test("audit allows a clash with a warning and an event", async () => {
  const node = newNode();
  await node.admit(pod("ours", [80]));
  expect(await ask(kubePod("a", [80], node), "audit")).toEqual({
    uid: expect.any(String),
    allowed: true,
    warnings: [expect.stringMatching(/would have refused.*default\/ours/)],
  });
  expect([await warnings(node), await node.holders()]).toMatchObject([
    [{ reason: "HostPortConflict", message: expect.stringContaining("audit") }],
    ["80/TCP ours"],
  ]);
});

describe("a pick", () => {
  const PICKED = { ...PICK, "portledger/port-http": "7000" };

  test("that was never made keeps its pod from being granted", async () => {
    const node = newNode();
    expect((await guard(kubePod("a", [80], node, PICK), "pick=true")).message).toMatch(
      /http gets no picked port/,
    );
  });

  test.each([
    ["in the spec", false, [7000], [[7000, "http"]]],
    ["in the spec, under hostNetwork", true, [7000], [[7000, "http"]]],
    ["of an earlier release, in the annotation alone", true, [], [[7000, "http"]]],
    ["that a tenant has made up", false, [80], [[80, undefined]]],
  ])("%s", async (_, hostNetwork, ports, expected) => {
    const node = newNode();
    const listed = running("a", ports, PICKED);
    await tell(node, [{ ...listed, spec: { ...listed.spec, hostNetwork } }]);
    const { items } = (await node.call("GET", "/ports")).body;
    expect(items.map(({ hostPort, name }) => [hostPort, name])).toEqual(expected);
  });

  test("is counted by every replica: an offer is taken only from one that has missed none", async () => {
    const advance = stopClock();
    const offer = async (after, id) =>
      (await api("POST", "/v1/kubernetes/tickets", { after, tickets: [{ id, claims: [] }] })).body;
    const first = await offer(undefined, "a");
    const late = await offer(undefined, "b");
    expect([first.missed, late]).toEqual([[], { ...first, missed: [{ id: "a", claims: [] }] }]);
    expect((await offer(late.version, "b")).missed).toEqual([]);
    expect((await offer(first.version, "c")).missed.map(({ id }) => id)).toEqual(["b"]);
    advance(16);
    expect((await offer("unknown", "d")).missed).toEqual([]);
  });
});

describe("what the cluster says of a node", () => {
  const cluster = {
    address: "10.0.0.1",
    portPools: { games: "7000-7009", own: "1-2" },
    reservedPorts: [{ name: "ssh", ports: 22 }],
  };

  test("has to be heard after each start, before anything is granted there", async () => {
    const node = newNode();
    const outcome = async (port) => {
      const answer = await guard(kubePod(`p${port}`, [port], node), "ifReported=true");
      return answer.details?.causes[0].reason ?? answer.results[0].reason ?? "granted";
    };
    expect(await outcome(80)).toBe("NodeUnreported");
    await tell(node, []);
    expect(await outcome(80)).toBe("NodeUnreported");
    await tell(node, [], { cluster });
    expect([await outcome(80), await outcome(22)]).toEqual(["granted", "HostPortConflict"]);
    await node.restart();
    expect(await outcome(81)).toBe("NodeUnreported");
    await tell(node, [], { cluster: {} });
    expect(await outcome(22)).toBe("granted");
  });

  test("stands beside what the Node states, which outlives its time in the cluster", async () => {
    const node = newNode();
    await tell(node, [running("a", [80])], { cluster });
    await node.admit(pod("ours", [81]));
    await node.call("PATCH", "", {
      spec: { portPools: { own: "90-99" }, reservedPorts: [{ ports: 25, protocols: ["TCP"] }] },
    });
    const pools = async () =>
      (await node.call("GET", "")).body.status.pools.map(({ name, first }) => `${name} ${first}`);
    expect(await pools()).toEqual(["default 20000", "games 7000", "own 90"]);
    const { items } = (await api("GET", "/v1/kubernetes/nodes")).body;
    expect(items.find(({ name }) => name === node.name)).toMatchObject({
      pools: { own: { first: 90, last: 99 } },
      reserved: [{ hostPort: 25 }],
      held: [{ hostPort: 81, count: 1 }],
    });
    await node.call("DELETE", "/pods/default/ours");
    await api("DELETE", `/v1/kubernetes/nodes/${node.name}`);
    expect([await pools(), await node.holders()]).toEqual([
      ["default 20000", "own 90"],
      ["25/TCP 25"],
    ]);
    expect((await node.report({ cluster })).status).toBe(422);
  });
});

describe("annotations", () => {
  test("claim nothing without hostNetwork, and cannot be edited", async () => {
    const node = newNode();
    const tenant = kubePod("tenant", [], node, RANGE);
    tenant.spec.hostNetwork = false;
    expect((await ask(tenant)).warnings).toEqual([expect.stringContaining("without hostNetwork")]);
    await tell(node, [tenant]);
    expect(await node.holders()).toEqual([]);
    const edit = review(tenant);
    Object.assign(edit.request, { operation: "UPDATE", oldObject: kubePod("tenant", [], node) });
    expect(
      (await api("POST", "/v1/kubernetes/validate", edit)).body.response.status.message,
    ).toMatch(/cannot be changed/);
  });

  test.each([
    [{ [PORTS]: "[{name: a, hostport: 80}]" }, "[0].hostport: is not a known key"],
    [{ [PORTS]: "[{name: a\u0007" }, "must be a list of port requests"],
    [{ [PORTS]: "" }, "must be one list"],
    [{ "portledger.io/ports": "[]" }, "is portledger/ports meant?"],
    [PICK, "http gets no picked port"],
    [
      { [PORTS]: JSON.stringify(times(1025, (i) => ({ name: `p${i}`, hostPort: 1 + 2 * i }))) },
      "over 1024 claims",
    ],
  ])("%# is allowed with a warning, and claims nothing", async (annotations, text) => {
    const node = newNode();
    expect(await ask(kubePod("a", [], node, annotations))).toMatchObject({
      allowed: true,
      warnings: [expect.stringContaining(text)],
    });
    expect((await node.call("GET", "")).status).toBe(404);
  });

  test.each(["kubernetes", "agent"])(
    "an edit that %s reports neither takes nor frees a port",
    async (reporter) => {
      const node = newNode();
      const all = {
        [PORTS]: "[{name: all, hostPort: 1, count: 50000}, {name: same, hostPort: 80}]",
      };
      await node.report(
        { pods: [running("a", [80]), running("b", [], RANGE), running("c", [])] },
        reporter,
      );
      await node.report(
        { pods: [running("a", [80], all), running("b", [], all), running("c", [], all)] },
        reporter,
      );
      expect(await node.holders()).toEqual(["80/TCP a", "9000/TCP b"]);
    },
  );

  test("the extender counts those of the holder and of the pod, and full pools", async () => {
    const [annotated, declared, full] = times(3, () => newNode());
    await tell(annotated, [running("a", [], RANGE)]);
    await tell(declared, [running("b", [9000])]);
    await tell(full, [running("c", [7000, 7001])]);
    const passing = async (Pod) => {
      const NodeNames = [annotated.name, declared.name, full.name];
      return (
        await api("POST", "/v1/kubernetes/extender/filter", { Pod, NodeNames })
      ).body.NodeNames.map((name) => NodeNames.indexOf(name));
    };
    expect(await passing(kubePod("new", [], undefined, RANGE))).toEqual([2]);
    expect(await passing(kubePod("new", [9000]))).toEqual([1, 2]);
    expect(await passing(kubePod("a", [], undefined, RANGE))).toEqual([0, 2]);
    expect(await passing(kubePod("new", [], undefined, PICK))).toEqual([0, 1]);
  });
});

test("an older view never overrules a newer one, whatever the clocks say", async () => {
  const node = newNode();
  const at = (seconds) => new Date(Date.now() + seconds * 1000).toISOString();
  await tell(node, [], { resourceVersion: "9" });
  expect(
    (await tell(node, [running("a", [80])], { resourceVersion: "10", observedAt: at(-60) }))
      .applied,
  ).toBe(true);
  await node.restart();
  for (const supersedes of [undefined, "11"])
    expect(
      await tell(node, [], { resourceVersion: "9", supersedes, observedAt: at(60) }),
    ).toMatchObject({ applied: false, resourceVersion: "10" });
  expect(await node.holders()).toEqual(["80/TCP a"]);
  await tell(node, [], { resourceVersion: "2", supersedes: "10" });
  expect(await node.holders()).toEqual([]);
});

test.each([
  ["nothing else", (node) => node.admit(pod("refused", [80])), 404],
  ["a pod from elsewhere", (node) => node.admit(pod("ours", [90])), 200],
  ["another reporter", (node) => node.report({}), 200],
])("a node that has left its cluster, with %s", async (_, prepare, status) => {
  const node = newNode();
  await tell(node, [running("a", [80])]);
  await ask(kubePod("leased", [81], node));
  await prepare(node);
  for (let i = 0; i < 2; i++)
    expect((await api("DELETE", `/v1/kubernetes/nodes/${node.name}`)).status).toBe(200);
  expect((await node.call("GET", "")).status).toBe(status);
  if (status === 200)
    expect((await node.holders()).filter((held) => !held.includes("ours"))).toEqual([]);
});
