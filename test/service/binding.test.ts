import { env } from "cloudflare:workers";
import { describe, expect, test, vi } from "vitest";
import { api, stopClock } from "../support/api";
import { breakMethod, lost, newFleet, ring } from "../support/fleet";
import { pod, times } from "../support/pods";
import { Directory, LedgerReads, LedgerWrites, writesOf } from "../support/worker";

async function withPod(size = 2) {
  const fleet = await newFleet(size);
  const { body } = await fleet.create(pod("web", [80]));
  return { fleet, nodes: fleet.nodes, uid: body.metadata.uid, created: body };
}

describe("binding", () => {
  test("of 20 at once, one is accepted", async () => {
    const { fleet, nodes } = await withPod(20);
    const statuses = (await Promise.all(nodes.map((node) => fleet.bind("web", node)))).map(
      ({ status }) => status,
    );
    expect(statuses.toSorted()).toEqual([201, ...times(19, () => 409)]);
    expect((await fleet.holders()).filter(Boolean)).toEqual(["80/TCP web"]);
    expect((await fleet.get("web")).spec.nodeName).toBe(nodes[statuses.indexOf(201)].name);
  });

  test("that is refused leaves the pod unassigned with the reason, and free to go elsewhere", async () => {
    const { fleet, nodes, uid } = await withPod(3);
    await nodes[0].admit(pod("holder", [80]));
    await nodes[1].call("PATCH", "", { spec: { unschedulable: true } });
    expect((await fleet.bind("web", nodes[1])).body.results[0].reason).toBe("NodeUnschedulable");
    expect((await fleet.bind("web", nodes[0])).status).toBe(409);
    const { spec, status } = await fleet.get("web");
    expect([spec.nodeName, status.phase]).toEqual([undefined, "Pending"]);
    expect(status.conditions).toMatchObject([
      { type: "PodScheduled", status: "False", reason: "HostPortConflict" },
    ]);
    expect((await fleet.bind("web", nodes[2])).body.results[0]).toMatchObject({
      admitted: true,
      uid,
    });
  });

  test("honours its preconditions, and a pod is created once", async () => {
    const { fleet, nodes, uid, created } = await withPod();
    expect([
      (await fleet.create(pod("web", [80]))).status,
      (await fleet.create(pod("web", [81]))).status,
    ]).toEqual([200, 409]);
    const { resourceVersion } = created.metadata;
    const statuses = [];
    for (const metadata of [
      { uid: "other" },
      { resourceVersion: "1" },
      { name: "other" },
      { uid, resourceVersion },
      {},
    ])
      statuses.push((await fleet.bind("web", nodes[0], metadata)).status);
    expect([...statuses, (await fleet.bind("none", nodes[0])).status]).toEqual([
      409, 409, 400, 201, 409, 404,
    ]);
  });

  test.each([
    ["a delete here", (fleet) => api("DELETE", fleet.path("web"))],
    ["a delete on its node", (fleet, node) => node.call("DELETE", `/pods/${fleet.id}/web`)],
    [
      "its end",
      (fleet, node) =>
        node.call("PUT", `/pods/${fleet.id}/web/status`, { status: { phase: "Succeeded" } }),
    ],
    ["its node's deletion", (_, node) => node.call("DELETE", "?force=true")],
  ])("ends, and the entry goes, with %s", async (_, release) => {
    const { fleet, nodes } = await withPod();
    await fleet.bind("web", nodes[0]);
    expect((await release(fleet, nodes[0])).status).toBe(200);
    await vi.waitFor(async () => expect(await fleet.entries()).toEqual([]), 10_000);
  });

  test("gets the node's own error, and leaves the pod free", async () => {
    const { fleet, nodes } = await withPod();
    for (let i = 0; i < 64; i++) await nodes[0].admit(pod(`p${i}`), `source=s${i}`);
    const { status, body } = await fleet.bind("web", nodes[0]);
    expect([status, body.message]).toEqual([422, expect.stringContaining("65 sources")]);
    expect((await fleet.bind("web", nodes[1])).status).toBe(201);
  });

  test("is listed as it was granted while its node does not answer", async () => {
    const { fleet, nodes } = await withPod();
    await fleet.bind("web", nodes[0]);
    breakMethod(LedgerReads, "getPods", lost);
    const [{ spec, status }] = await fleet.listed();
    expect([spec.nodeName, status.state, status.warnings]).toEqual([
      nodes[0].name,
      "Granted",
      [expect.stringContaining("did not answer")],
    ]);
  });

  test("lasts while a deleted pod is still stopping", async () => {
    const { fleet, nodes } = await withPod();
    await fleet.bind("web", nodes[0]);
    await nodes[0].call("PUT", `/pods/${fleet.id}/web/status`, { status: { phase: "Running" } });
    expect((await api("DELETE", fleet.path("web"))).body.status.state).toBe("Terminating");
    expect((await fleet.bind("web", nodes[1])).status).toBe(409);
    await nodes[0].report({ pods: [] });
    expect((await fleet.get("web")).code).toBe(404);
  });
});

describe("a fault in the protocol", () => {
  test("before the intent is stored calls no node", async () => {
    const { fleet, nodes } = await withPod();
    const run = (statement) =>
      fleet.inDirectory("web", (_, { storage }) => void storage.sql.exec(statement));
    await run(
      "CREATE TRIGGER fault BEFORE UPDATE ON entries BEGIN SELECT RAISE(ABORT, 'disk trouble'); END",
    );
    expect((await fleet.bind("web", nodes[0])).status).toBe(503);
    await run("DROP TRIGGER fault");
    expect((await fleet.bind("web", nodes[1])).status).toBe(201);
    expect(await fleet.holders()).toEqual(["", "80/TCP web"]);
  });

  test("a call that is delayed cannot land once the pod has gone elsewhere", async () => {
    const { fleet, nodes } = await withPod();
    const spy = breakMethod(LedgerWrites, "bind", lost);
    expect((await fleet.bind("web", nodes[0])).body.results[0].reason).toBe("NodeUnavailable");
    const [delayed] = spy.mock.calls;
    spy.mockRestore();
    expect((await fleet.bind("web", nodes[1])).status).toBe(201);
    await nodes[0].restart();
    expect(await writesOf(env, { node: nodes[0].name, role: "admin" }).bind(...delayed)).toEqual({
      fence: expect.any(Number),
    });
    expect(await fleet.holders()).toEqual(["", "80/TCP web"]);
  });

  test("a call that was refused cannot land when it is repeated", async () => {
    const { fleet, nodes } = await withPod();
    await nodes[0].admit(pod("holder", [80]));
    const spy = breakMethod(LedgerWrites, "bind", (real) => real());
    await fleet.bind("web", nodes[0]);
    await nodes[0].delete("holder");
    await writesOf(env, { node: nodes[0].name, role: "admin" }).bind(...spy.mock.calls[0]);
    expect(await fleet.holders()).toEqual(["", ""]);
  });

  test("an answer that is lost is asked for", async () => {
    const { fleet, nodes } = await withPod();
    breakMethod(LedgerWrites, "bind", (real) => lost(real()));
    expect((await fleet.bind("web", nodes[0])).status).toBe(201);
    expect((await fleet.bind("web", nodes[1])).status).toBe(409);
  });

  test.each([
    ["before", lost, ["", ""], undefined],
    ["after", (real) => lost(real()), ["80/TCP web", ""], 0],
  ])(
    "a crash %s the node's commit pins the pod until the node answers, and then heals",
    async (_, fault, holders, bound) => {
      const advance = stopClock();
      const { fleet, nodes } = await withPod();
      const spies = [
        breakMethod(LedgerWrites, "bind", fault),
        breakMethod(LedgerWrites, "resolve", lost),
      ];
      expect((await fleet.bind("web", nodes[0])).status).toBe(503);
      await fleet.restartDirectory("web");
      expect((await fleet.bind("web", nodes[1])).status).toBe(503);
      advance(6);
      expect(await fleet.ringDirectory("web")).toBe(true);
      for (const spy of spies) spy.mockRestore();
      advance(6);
      expect(await fleet.ringDirectory("web")).toBe(true);
      expect([await fleet.holders(), (await fleet.listed())[0].spec.nodeName]).toEqual([
        holders,
        nodes[bound]?.name,
      ]);
      expect((await fleet.bind("web", nodes[1])).status).toBe(bound === undefined ? 201 : 409);
    },
  );

  test("a release that is lost is sent again, through a restart", async () => {
    stopClock();
    const { fleet, nodes } = await withPod();
    await fleet.bind("web", nodes[0]);
    await nodes[0].call("DELETE", `/pods/${fleet.id}/web`);
    const spy = breakMethod(Directory, "released", lost);
    await ring(nodes[0]);
    expect([await fleet.entries(), await fleet.listed()]).toEqual([[expect.anything()], []]);
    spy.mockRestore();
    await nodes[0].restart();
    await ring(nodes[0]);
    expect(await fleet.entries()).toEqual([]);
  });
});
