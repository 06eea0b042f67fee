import { describe, expect, test, vi } from "vitest";
import { api, newNode, stopClock } from "../support/api";
import { breakMethod, lost, newFleet, ring } from "../support/fleet";
import { list, pod, portClaim, seen, times } from "../support/pods";
import { IndexShard, LedgerReads, LedgerWrites } from "../support/worker";

const REJECTED = { phase: "Failed", reason: "NodePorts" };

async function everyPage(path) {
  const items = [];
  for (let token = ""; token !== undefined; ) {
    const { body } = await api("GET", `${path}&continue=${token}`);
    items.push(...body.items);
    token = body.metadata.continue;
  }
  return items;
}

test.each([
  ["deleted", 4801, (node) => node.delete("old")],
  ["ended", 4802, (node, uid) => node.setPhase("old", "Succeeded", uid)],
])("a port can be placed as soon as its pod is %s", async (_, port, release) => {
  const fleet = await newFleet(1);
  const [node] = fleet.nodes;
  const { result } = await node.admit(pod("old", [port]));
  await ring(node);
  expect((await fleet.place(pod("early", [port]))).result.admitted).toBe(false);
  breakMethod(IndexShard, "publish", lost);
  await release(node, result.uid);
  expect((await fleet.place(pod("new", [port]))).result.node).toBe(node.name);
  expect((await fleet.place(pod("late", [port]))).result.nodesByReason.HostPortConflict).toBe(1);
});

describe("the fleet view", () => {
  test("has a node from its first answer on, its ports soon after, and calls no node", async () => {
    const fleet = await newFleet(40);
    const ours = async (path, name) =>
      (await everyPage(path)).map(name).filter((each) => each.startsWith(fleet.id));
    const names = fleet.nodes.map(({ name }) => name).sort();
    expect(await ours("/v1/nodes?limit=3", ({ metadata }) => metadata.name)).toEqual(names);
    for (const node of fleet.nodes) await node.admit(pod("a", [4000, "4000/UDP", 4001]));
    breakMethod(LedgerReads, "listPorts", lost);
    await vi.waitFor(
      async () =>
        expect(await ours("/v1/ports?port=4000&limit=7", ({ node }) => node)).toEqual(
          names.flatMap((name) => [name, name]),
        ),
      15_000,
    );
    expect((await api("GET", "/v1/nodes")).body.metadata.lagSeconds).toBeGreaterThan(0);
    await fleet.nodes[0].call("DELETE", "?force=true");
    expect(await ours("/v1/nodes?", ({ metadata }) => metadata.name)).toEqual(names.slice(1));
  });

  test("asks a node that has too many holders for a summary", async () => {
    const node = newNode();
    await node.admit(list(...times(2100, (i) => pod(`p${i}`, [40_000 + i]))));
    expect((await api("GET", "/v1/ports?port=42099")).body.items).toMatchObject([
      { node: node.name, holder: { name: "p2099" } },
    ]);
  });

  test("when it is down, a known node goes on admitting, a new one says so, and both catch up", async () => {
    stopClock();
    const [known, fresh] = [newNode(), newNode()];
    await known.admit(pod("a"));
    const spy = breakMethod(IndexShard, "publish", lost);
    expect([
      (await known.admit(pod("b", [4100]))).status,
      (await fresh.admit(pod("b", [4100]))).status,
    ]).toEqual([201, 503]);
    await ring(known);
    spy.mockRestore();
    await known.restart();
    await Promise.all([ring(known), ring(fresh)]);
    expect((await api("GET", "/v1/ports?port=4100")).body.items).toHaveLength(2);
  });

  test("is rebuilt from the ledgers", async () => {
    stopClock();
    const node = newNode();
    await node.admit(pod("a"));
    await node.admit(pod("b", [4200]));
    const found = async () => (await api("GET", "/v1/ports?port=4200")).body.items.length;
    expect([await found(), (await api("POST", "/v1/fleet/rebuild")).status, await found()]).toEqual(
      [0, 200, 1],
    );
  });
});

describe("placement", () => {
  test("gives a game backend an address and named ports, once", async () => {
    const advance = stopClock();
    const fleet = await newFleet(3);
    const claim = portClaim("match", { name: "game", protocols: ["UDP"], pool: "7000-7999" });
    expect((await fleet.place(claim, "dryRun=true")).result).toMatchObject({
      admitted: true,
      ports: [{ hostPort: 7000 }],
    });
    expect(await fleet.listed()).toEqual([]);
    const answers = await Promise.all(times(5, () => fleet.place(claim, "ttlSeconds=60")));
    const { node, uid, address } = answers[0].result;
    for (const { status, result } of answers)
      expect([status, result]).toMatchObject([
        201,
        { node, uid, ports: [{ name: "game", hostPort: 7000 }] },
      ]);
    expect([address, (await fleet.holders()).filter(Boolean)]).toEqual([
      `192.0.2.${node.at(-1)}`,
      ["7000/UDP match"],
    ]);
    advance(50);
    expect((await api("POST", `${fleet.path("match")}/renew?uid=${uid}`)).status).toBe(200);
    advance(50);
    expect((await fleet.get("match")).status.state).toBe("Granted");
    advance(11);
    expect((await fleet.get("match")).code).toBe(404);
  });

  test("spreads, and remembers its picks while the view lags", async () => {
    stopClock();
    const fleet = await newFleet(20);
    const bind = breakMethod(LedgerWrites, "bind", (real) => real());
    for (let i = 0; i < 60; i++)
      expect((await fleet.place(pod(`p${i}`, [80 + (i % 3)]))).status).toBe(201);
    expect(bind).toHaveBeenCalledTimes(60);
    for (const held of await fleet.holders()) expect(held.split(",")).toHaveLength(3);
  });

  test("of 1,000 fixed-port pods over 200 nodes is right the first time", async () => {
    stopClock();
    const fleet = await newFleet(200);
    const bind = breakMethod(LedgerWrites, "bind", (real) => real());
    for (let batch = 0; batch < 10; batch++)
      expect(
        (await fleet.place(times(100, (i) => pod(`p${batch}-${i}`, [80 + (i % 5)])))).status,
      ).toBe(201);
    expect(bind.mock.calls.flatMap(([, pods]) => pods)).toHaveLength(1000);
  });

  test("of a mixed batch sends a node its pods in few calls", async () => {
    stopClock();
    const fleet = await newFleet(50);
    const bind = breakMethod(LedgerWrites, "bind", (real) => real());
    const { status } = await fleet.place(times(400, (i) => pod(`p${i}`, [80 + (i % 8)])));
    expect([status, bind.mock.calls.flatMap(([, pods]) => pods).length]).toEqual([201, 400]);
    // Pods that kept the nodes first picked for them would take about 320.
    expect(bind.mock.calls.length).toBeLessThan(200);
  });

  test("by racing callers fills every node once, and counts the reasons for the rest", async () => {
    const fleet = await newFleet(10);
    await fleet.nodes[0].call("PATCH", "", { spec: { unschedulable: true } });
    const results = (await Promise.all(times(25, (i) => fleet.place(pod(`p${i}`, [9000]))))).map(
      ({ result }) => result,
    );
    const placed = results.filter(({ admitted }) => admitted).map(({ node }) => node);
    expect(placed.sort()).toEqual(fleet.nodes.slice(1).map(({ name }) => name));
    const refused = results.find(({ admitted }) => !admitted);
    expect(refused.nodesByReason).toMatchObject({ NodeUnschedulable: 1, HostPortConflict: 9 });
    expect((await fleet.get(refused.name)).status).toMatchObject({
      phase: "Pending",
      message: refused.message,
    });
  });

  test("moves on when the view was behind, and a changed pod of that name is not placed", async () => {
    stopClock();
    const fleet = await newFleet(6);
    for (const node of fleet.nodes.slice(1)) await node.admit(pod("holder", [80]));
    expect((await fleet.place(pod("a", [80]))).result.node).toBe(fleet.nodes[0].name);
    expect(
      (await fleet.place(pod("b", [80]))).result.nodesByReason.HostPortConflict,
    ).toBeGreaterThanOrEqual(6);
    expect((await fleet.place(pod("a", [81]))).result.reason).toBe("AlreadyExists");
    expect((await fleet.place(pod("b", [81]))).status).toBe(201);
  });

  test("does not take a pod that is still stopping for placed, and a failed delete changes nothing", async () => {
    const fleet = await newFleet(1);
    const { result } = await fleet.place(pod("a", [80]));
    await fleet.nodes[0].report({ pods: [seen(result)] });
    const before = await fleet.listed();
    expect((await api("DELETE", `${fleet.path("a")}?resourceVersion=1`)).status).toBe(409);
    expect(await fleet.listed()).toEqual(before);
    await api("DELETE", fleet.path("a"));
    expect((await fleet.place(pod("a", [80]))).result).toMatchObject({
      admitted: false,
      message: expect.stringContaining("still stopping"),
    });
    await fleet.nodes[0].call("DELETE", "?force=true");
  });

  test("takes unstated labels to satisfy no selector", async () => {
    await newNode().admit(pod("a"));
    const { body } = await api(
      "POST",
      "/v1/placements?dryRun=true",
      pod("b", [], { spec: { nodeSelector: { only: "here" } } }),
    );
    expect(body.results[0].reasons).toContain("NodeAffinity");
  });

  test("skips a node that has gone silent, until it reports again", async () => {
    const advance = stopClock();
    const fleet = await newFleet(1);
    const [node] = fleet.nodes;
    await node.report({});
    advance(91);
    await ring(node);
    expect((await fleet.place(pod("a"))).result.nodesByReason.NodeSilent).toBe(1);
    await node.report({});
    await ring(node);
    expect((await fleet.place(pod("a"))).status).toBe(201);
    await node.call("DELETE", "?force=true");
  });

  test("moves a pod that its host rejects, three times at most", async () => {
    stopClock();
    const fleet = await newFleet(5);
    const { result } = await fleet.place(pod("a", [80]));
    const tried = [];
    for (let name = result.node; name; name = (await fleet.get("a")).spec.nodeName) {
      tried.push(name);
      await fleet.named(name).report({ pods: [seen(result, [80], REJECTED)] });
      await ring(fleet.named(name));
      await fleet.ringDirectory("a");
    }
    expect([tried.length, new Set(tried).size, (await fleet.get("a")).status]).toMatchObject([
      3,
      3,
      REJECTED,
    ]);
    expect((await fleet.holders()).filter(Boolean)).toEqual([]);
  });
});

test("quarantine follows a host's rejections, grows, and ends by itself; conflicts never cause it", async () => {
  const advance = stopClock();
  const fleet = await newFleet(1);
  const [node] = fleet.nodes;
  const secondsLeft = async () =>
    (Date.parse((await node.call("GET", "")).body.status.quarantinedUntil) - Date.now()) / 1000;
  const end = async (status) => {
    for (const name of ["x", "y", "z"]) {
      await node.admit(pod(name));
      await node.call("PUT", `/pods/default/${name}/status`, { status });
    }
  };
  await node.admit(list(...times(10, (i) => pod(`c${i}`, [80]))));
  await end({ phase: "Failed", reason: "Error" });
  expect(await secondsLeft()).toBeNaN();
  for (const seconds of [60, 120]) {
    await end(REJECTED);
    await ring(node);
    expect([
      await secondsLeft(),
      (await fleet.place(pod("a"), "dryRun=true")).result.nodesByReason.NodeQuarantined,
    ]).toEqual([seconds, 1]);
    advance(seconds);
    await ring(node);
    expect((await fleet.place(pod("a"), "dryRun=true")).status).toBe(201);
  }
  expect(
    (await node.events())
      .map(({ reason }) => reason)
      .filter((reason) => reason.startsWith("Quarantine")),
  ).toHaveLength(4);
});
