// The counts behind the costs in docs/operations.md. Setting an alarm is billed as a row.
import { runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { expect, test, vi } from "vitest";
import { IndexShard } from "../../src/objects/fleet/index-shard";
import { shardOf } from "../../src/scheduling/shards";
import { newNode, stopClock } from "../support/api";
import { breakMethod, ring } from "../support/fleet";
import { pod, seen } from "../support/pods";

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
      for (const spy of [...statements, ...alarms]) spy.mockRestore();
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
