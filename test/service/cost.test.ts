// The counts behind the costs in docs/operations.md. Setting an alarm is billed as a row.
import { runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { expect, onTestFinished, test, vi } from "vitest";
import { shardOf } from "../../src/placement/shards";
import { api, newNode, stopClock } from "../support/api";
import { breakMethod, ring } from "../support/fleet";
import { keptFleet } from "../support/kept";
import { pod, seen } from "../support/pods";
import { IndexShard } from "../support/worker";

async function meter(node) {
  const advance = stopClock();
  await node.admit(pod("resident", [1]));
  await node.report({});
  await ring(node);
  const stubs = [
    env.NODE_LEDGER.getByName(node.name),
    env.FLEET_INDEX.getByName(`${shardOf(node.name)}`),
  ];
  const [statements, alarms] = [[], []];
  for (const stub of stubs) {
    await runInDurableObject(stub, (_, { storage }) => {
      statements.push(vi.spyOn(storage.sql, "exec"));
      alarms.push(vi.spyOn(storage, "setAlarm"));
    });
  }
  // The next test's node may have the same shard, and would go on with its counts.
  onTestFinished(() => {
    for (const spy of [...statements, ...alarms]) spy.mockRestore();
  });
  const published = breakMethod(IndexShard, "publish", (real) => real());
  let rung = 0;
  return {
    async pass(seconds) {
      advance(seconds);
      if ((await node.inside((_, { storage }) => storage.getAlarm())) <= Date.now())
        rung += await ring(node);
    },
    async read() {
      let rows = alarms.flatMap(({ mock }) => mock.calls).length;
      for (const [index, stub] of stubs.entries())
        rows += await runInDurableObject(stub, () =>
          statements[index].mock.results.reduce((sum, { value }) => sum + value.rowsWritten, 0),
        );
      return { rows, backgroundRequests: rung + published.mock.calls.length };
    },
  };
}

test("an idle hour: 180 reports and 180 polls of the manifest", async () => {
  const node = newNode();
  const { pass, read } = await meter(node);
  for (let i = 0; i < 180; i++) {
    await pass(10);
    await pass(10);
    await node.report({});
    await node.served();
  }
  expect(await read()).toEqual({ rows: 268, backgroundRequests: 88 });
});

/** The runtime's time of the last ping follows the real clock, so it is stood in for. */
async function joinedHost() {
  const node = newNode();
  const { pass, read } = await meter(node);
  const { token } = (await api("POST", "/v1/tokens", { role: "node", node: node.name })).body;
  const headers = { Upgrade: "websocket" };
  const { webSocket } = await api("GET", `${node.base}/agent`, undefined, { token, headers });
  const heard = [];
  webSocket.addEventListener("message", ({ data }) => void heard.push(JSON.parse(data).type));
  webSocket.accept();
  let pingedAt = null;
  await node.inside((_, state) => {
    vi.spyOn(state, "getWebSocketAutoResponseTimestamp").mockImplementation(() => pingedAt);
  });
  const ping = () => {
    pingedAt = new Date();
  };
  const listed = async () =>
    (await api("GET", "/v1/nodes")).body.items.find(({ metadata }) => metadata.name === node.name)
      .status;
  return { node, pass, read, ping, heard, listed, report: () => node.report({ feeds: true }) };
}

test("a joined host's idle hour: 360 pings and 2 reports", async () => {
  const { pass, read, ping, report, listed } = await joinedHost();
  for (let i = 0; i < 360; i++) {
    if (i % 180 === 0) await report();
    ping();
    await pass(10);
  }
  const { silent, reporters } = await listed();
  expect([silent, reporters]).toEqual([
    undefined,
    [{ name: "agent", observedAt: expect.any(String) }],
  ]);
  expect(await read()).toEqual({ rows: 52, backgroundRequests: 47 });
});

test("it is silent 90 seconds after its last ping, and only a report ends that", async () => {
  const { node, pass, ping, report, heard } = await joinedHost();
  const isSilent = async () => (await node.call("GET", "")).body.status.silent === true;
  await report();
  await pass(80);
  ping();
  await pass(89);
  expect(await isSilent()).toBe(false);
  await pass(1);
  expect(await isSilent()).toBe(true);
  await vi.waitFor(() => expect(heard).toEqual(["report"]));
  ping();
  await pass(10);
  expect(await isSilent()).toBe(true);
  await report();
  expect(await isSilent()).toBe(false);
});

test("a pod's life: admitted, running, deleted, gone", async () => {
  const node = newNode();
  const { pass, read } = await meter(node);
  const { result } = await node.admit(pod("a", [80]));
  for (const step of [
    () => node.report({ pods: [seen(result)] }),
    () => node.delete("a"),
    () => node.report({ pods: [] }),
    () => {},
  ]) {
    await pass(3);
    await step();
  }
  expect(await read()).toEqual({ rows: 25, backgroundRequests: 8 });
});

test("an idle workload's hour, on one node and on three", async () => {
  const costs = [];
  for (const size of [1, 3]) {
    const { put, pass, inDirectory, path } = await keptFleet(size, { hosts: false });
    await put({ replicas: size });
    await pass(10, 1);
    let statements, alarms;
    await inDirectory("web", (_, { storage }) => {
      [statements, alarms] = [vi.spyOn(storage.sql, "exec"), vi.spyOn(storage, "setAlarm")];
    });
    await pass(6, 601);
    costs.push(
      await inDirectory("web", () =>
        statements.mock.results.reduce(
          (sum, { value }) => sum + value.rowsWritten,
          alarms.mock.calls.length,
        ),
      ),
    );
    for (const spy of [statements, alarms]) spy.mockRestore();
    await api("DELETE", path);
    await pass();
  }
  expect(costs).toEqual([42, 66]);
});
