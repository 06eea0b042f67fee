// Clients on three instances, under faults. `npm run soak` sets FAULTS and SEED.
import { setTimeout as pause } from "node:timers/promises";
import { expect, test } from "vitest";
import { Network } from "../simulation/network";
import { History } from "../support/history";
import { pod, times } from "../support/pods";
import { all, eventually } from "../support/processes";
import { startCluster } from "./cluster";

const FAULTS = Number(process.env.FAULTS ?? 8);
const SEED = Number(process.env.SEED ?? 1);
const NODES = ["a", "b", "c"];
const LEASE_MS = 4_000;

const KINDS = {
  async "killed with its disk"(instance) {
    await instance.destroy();
    await instance.start();
  },
  async stopped(instance) {
    await instance.stop();
    await instance.start();
  },
  async "frozen past its lease"(instance) {
    instance.signal("SIGSTOP");
    await pause(LEASE_MS * 1.6);
    instance.signal("SIGCONT");
  },
  async "the bucket frozen"({ bucket }, dice) {
    bucket.signal("SIGSTOP");
    // Shorter than the lease, or longer.
    await pause(dice.oneOf([0.2, 1.3]) * LEASE_MS);
    bucket.signal("SIGCONT");
  },
};

test(`${FAULTS} faults from SEED=${SEED} lose no acknowledged grant, and grant no port twice`, {
  timeout: 60_000 * (2 + FAULTS),
}, async () => {
  console.log(`SEED=${SEED}`);
  const [dice, history] = [new Network(SEED), new History(new Network(SEED + 1))];
  const { instances } = await startCluster({ timeDivisor: 20_000 / LEASE_MS });
  for (const [index, node] of NODES.entries()) await instances[index].client.putNode(node, {});
  const kept = [];
  const counts = {};
  const order = Object.keys(KINDS);

  for (let fault = 0; fault < FAULTS; fault++) {
    let running = true;
    // A client that got no answer sends nothing more to that node until the fault is over. That
    // keeps the operations that may yet happen few enough to search.
    const racers = times(18, async (worker) => {
      while (running) {
        const operation = await history.perform(
          instances[worker % 3].client,
          NODES[Math.floor(worker / 6)],
        );
        if (operation.unknown) return [operation];
        await pause(20);
      }
      return [];
    });
    // These never give up, so that something is at stake all through the fault.
    const keepers = times(3, async (worker) => {
      for (let i = 0; running; i++) {
        const [node, name] = [`kept-${fault % 8}-${i % 3}`, `p${fault}-${worker}-${i}`];
        const hostPort = 1000 + 4000 * ((fault >> 3) & 15) + 1000 * worker + (i % 1000);
        const { results: [result] = [] } = await instances[worker].client
          .admit(node, pod(name, [hostPort]))
          .catch((error) => {
            if (error.status && error.status.code !== 503) throw error;
            return {};
          });
        if (result?.admitted) kept.push(result);
        await pause(50);
      }
    });
    await pause(300 + dice.below(500));
    const kind = fault < order.length ? order[fault] : dice.oneOf(order);
    counts[kind] = (counts[kind] ?? 0) + 1;
    await KINDS[kind](dice.oneOf(instances), dice);
    for (const { client } of instances)
      for (const node of NODES)
        await eventually(
          () => client.patchNode(node, { metadata: { labels: { fault: `${fault}` } } }),
          60_000,
        );
    running = false;
    const [unknown] = await Promise.all([Promise.all(racers), Promise.all(keepers)]);
    // Whatever was still on its way has landed or failed by now. If not, a later answer is unexplained.
    await pause(500);
    for (const operation of unknown.flat()) operation.end = performance.now();
    for (const node of NODES)
      await eventually(async () => {
        const read = await history.perform(instances[0].client, node, "read");
        if (read.unknown) throw read.error;
      });
  }

  for (const node of NODES) history.expectLinearizable(node);
  const held = new Map();
  for (const node of new Set(kept.map((result) => result.node))) {
    const ports = await eventually(() => all(instances[0].client.ports(node)), 60_000);
    expect(new Set(ports.map(({ hostPort }) => hostPort)).size).toBe(ports.length);
    for (const { hostPort, holder } of ports) held.set(holder.uid, hostPort);
  }
  expect(kept.filter(({ uid, ports }) => held.get(uid) !== ports[0].hostPort)).toEqual([]);
  const unanswered = history.operations.filter(({ unknown }) => unknown).length;
  console.log({
    ...counts,
    operations: history.operations.length,
    unanswered,
    keptGrants: kept.length,
  });
  expect([unanswered > FAULTS, kept.length > 10 * FAULTS]).toEqual([true, true]);
});
