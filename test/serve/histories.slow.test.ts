// Concurrent clients against a real `serve` that is killed again and again.

import { setTimeout as pause } from "node:timers/promises";
import { expect, test } from "vitest";
import { Client } from "../../src/client";
import { Network } from "../simulation/network";
import { History, step } from "../support/history";
import { firstUnexplained } from "../support/linearizable";
import { times } from "../support/pods";
import { eventually, serve, TOKEN } from "../support/processes";

const NODES = ["a", "b"];

const KILLS = 6;
const ANSWERS_PER_LIFE = 200;

test("each node's history is linearizable through kill -9, unknown outcomes included", {
  timeout: 180_000,
}, async () => {
  const dice = new Network(20261225);
  let service = await serve();
  for (const node of NODES) await service.client.putNode(node, {});
  const history = new History(dice);
  const { operations } = history;

  for (let life = 0; life <= KILLS; life++) {
    const client = new Client({ url: service.url, token: TOKEN, retries: 0 });
    const goal = operations.length + ANSWERS_PER_LIFE;
    const workers = times(8, async (worker) => {
      for (;;) {
        const first = operations.length < goal - ANSWERS_PER_LIFE + 4;
        const operation = await history.perform(
          client,
          NODES[worker % 2],
          first ? "read" : undefined,
        );
        if (!operation.unknown) continue;
        expect(operation.error.status).toBeUndefined();
        return operation;
      }
    });
    await eventually(() => expect(operations.length).toBeGreaterThan(goal), 60_000);
    await pause(dice.below(30));
    service.child.kill("SIGKILL");
    const unknown = await Promise.all(workers);
    // It gets the folder's lock only once the old workerd is dead.
    service = await eventually(() => serve({ data: service.data }), 60_000);
    for (const operation of unknown) operation.end = performance.now();
  }

  for (const node of NODES) history.expectLinearizable(node);
  expect(
    operations.filter(({ kind, unknown }) => unknown && kind !== "read").length,
  ).toBeGreaterThan(KILLS);
});

test.each([
  [
    "two grants of one port",
    { answer: "" },
    { kind: "admit", name: "b", ports: [80], answer: "" },
    false,
  ],
  ["a grant that is lost", { answer: "" }, { kind: "read", answer: ",," }, false],
  ["an unknown grant that landed", { unknown: true }, { kind: "read", answer: "a,," }, true],
  ["an unknown grant that did not", { unknown: true }, { kind: "read", answer: ",," }, true],
])("the checker judges %s", (_, first, second, explained) => {
  const history = [
    { kind: "admit", name: "a", ports: [80], start: 0, end: 1, ...first },
    { start: 2, end: 3, ...second },
  ];
  expect(firstUnexplained(history, ",,", step) === undefined).toBe(explained);
});
