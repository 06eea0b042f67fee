// Concurrent clients against a real `serve` that is killed again and again.
import { setTimeout as pause } from "node:timers/promises";
import { expect, test } from "vitest";
import { Client } from "../../src/client";
import { Network } from "../simulation/network";
import { firstUnexplained } from "../support/linearizable";
import { pod, times } from "../support/pods";
import { all, eventually, serve, TOKEN } from "../support/processes";

const NODES = ["a", "b"];
const PORTS = [80, 81, 82];
const KILLS = 6;
const ANSWERS_PER_LIFE = 200;

/** The state is the holder of each port, joined by commas. */
function step(state, { kind, name, ports, unknown, answer }) {
  const holders = state.split(",");
  if (kind === "read") return unknown || answer === state ? state : undefined;
  if (kind === "delete") {
    const deleted = holders.includes(name);
    return unknown || answer === deleted
      ? holders.map((each) => (each === name ? "" : each)).join()
      : undefined;
  }
  const blockers = ports
    .map((port) => holders[PORTS.indexOf(port)])
    .filter(Boolean)
    .join();
  if (!unknown && answer !== blockers) return undefined;
  return blockers
    ? state
    : holders.map((each, index) => (ports.includes(PORTS[index]) ? name : each)).join();
}

test("each node's history is linearizable through kill -9, unknown outcomes included", {
  timeout: 180_000,
}, async () => {
  const dice = new Network(20261225);
  let service = await serve();
  for (const node of NODES) await service.client.putNode(node, {});
  const history = [];
  const known = { a: [], b: [] };
  let names = 0;

  const operations = {
    async admit(client, operation) {
      Object.assign(operation, {
        name: `p${names++}`,
        ports: dice.oneOf([[80], [81], [82], [80, 81], [81, 82]]),
      });
      const [result] = (await client.admit(operation.node, pod(operation.name, operation.ports)))
        .results;
      known[operation.node] = result.admitted
        ? [result]
        : result.conflicts.map(({ holder }) => holder);
      return result.conflicts.map(({ holder }) => holder.name).join();
    },
    delete(client, operation) {
      const { name = "none", uid = "none" } = dice.oneOf(known[operation.node]) ?? {};
      operation.name = name;
      const gone = (error) => (error.status?.code === 404 ? false : Promise.reject(error));
      return client
        .deletePod({ node: operation.node, namespace: "default", name, uid })
        .then(() => true, gone);
    },
    async read(client, { node }) {
      const held = await all(client.ports(node));
      return PORTS.map((port) =>
        held
          .filter(({ hostPort }) => hostPort === port)
          .map(({ holder }) => holder.name)
          .join("+"),
      ).join();
    },
  };

  for (let life = 0; life <= KILLS; life++) {
    const client = new Client({ url: service.url, token: TOKEN, retries: 0 });
    const goal = history.length + ANSWERS_PER_LIFE;
    const workers = times(8, async (worker) => {
      for (;;) {
        const kind =
          history.length < goal - ANSWERS_PER_LIFE + 4
            ? "read"
            : dice.oneOf(["admit", "admit", "delete", "delete", "read"]);
        const operation = { kind, node: NODES[worker % 2], start: performance.now() };
        history.push(operation);
        try {
          Object.assign(operation, {
            answer: await operations[kind](client, operation),
            end: performance.now(),
          });
        } catch (error) {
          if (error.status) throw error;
          return Object.assign(operation, { unknown: true });
        }
      }
    });
    await eventually(() => expect(history.length).toBeGreaterThan(goal), 60_000);
    await pause(dice.below(30));
    service.child.kill("SIGKILL");
    const unknown = await Promise.all(workers);
    // It gets the folder's lock only once the old workerd is dead.
    service = await eventually(() => serve({ data: service.data }), 60_000);
    for (const operation of unknown) operation.end = performance.now();
  }

  for (const node of NODES) {
    const own = history.filter((operation) => operation.node === node);
    expect(firstUnexplained(own, ",,", step)).toBeUndefined();
    const admits = own.filter(({ kind, unknown }) => kind === "admit" && !unknown);
    const raced = admits.filter((a) =>
      admits.some(
        (b) =>
          a !== b &&
          a.start < b.end &&
          b.start < a.end &&
          a.ports.some((port) => b.ports.includes(port)),
      ),
    );
    const tally = {
      raced: raced.length,
      grants: admits.filter(({ answer }) => !answer).length,
      refusals: admits.filter(({ answer }) => answer).length,
    };
    expect(
      Math.min(...Object.values(tally)),
      `too little contention: ${JSON.stringify(tally)}`,
    ).toBeGreaterThan(20);
  }
  expect(history.filter(({ kind, unknown }) => unknown && kind !== "read").length).toBeGreaterThan(
    KILLS,
  );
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
