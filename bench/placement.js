// Placement beside an API server, etcd and a scheduler whose rate limit is lifted. A pod counts once it is bound.

import { setTimeout as pause } from "node:timers/promises";
import { PODS, startScheduler, watchBoundPods, withApiServer } from "./api-server.js";
import {
  atLeast,
  caller,
  interleaved,
  list,
  load,
  pod,
  timed,
  times,
  withService,
} from "./harness.js";

const NODES = 200;
const ROUNDS = 4;
const allocatable = { cpu: "64", memory: "256Gi", pods: "1000" };

let serial = 0;
/** Each port is wanted on a quarter of the nodes. */
const nextPod = () => pod(`p${++serial}`, 1000 + Math.floor(serial / (NODES / 4)));

async function startKubernetes(cluster) {
  const { call } = cluster;
  startScheduler(cluster);
  await load(NODES, 8, (i) =>
    call("POST", "/api/v1/nodes", { metadata: { name: `n${i}` }, status: { allocatable } }),
  );
  const waiting = new Map();
  await watchBoundPods(cluster, (line) => waiting.get(/"name":"(p\d+)"/.exec(line)?.[1])?.());
  /** Returns once the pod is created, with a promise that it is bound. */
  return async () => {
    const created = nextPod();
    const bound = new Promise((resolve) => waiting.set(created.metadata.name, resolve));
    await call("POST", PODS, created);
    return { bound };
  };
}

export function placement() {
  return withApiServer((cluster) =>
    withService(async ({ call: asAdmin, url, tokenFor }) => {
      const call = caller(url, await tokenFor("scheduler"));
      if (!cluster) throw new Error("this needs Kubernetes, which npm run test:e2e installs");
      const create = await startKubernetes(cluster);
      await load(NODES, 8, (i) => asAdmin("PUT", `/v1/nodes/n${i}`, { status: { allocatable } }));
      await (await create()).bound;
      const oneByOne = (count, callers) => [
        () => load(count, callers, async () => (await create()).bound),
        () => load(count, callers, () => call("POST", "/v1/placements", nextPod())),
      ];
      const atOnce = [
        async () => {
          const all = [];
          await load(500, 32, async () => all.push((await create()).bound));
          await Promise.all(all);
        },
        () => call("POST", "/v1/placements", list(times(500, nextPod))),
      ];
      // Long enough to take in the summaries that the nodes send meanwhile.
      const results = [];
      for (const [what, count, sides, target] of [
        ["placements from 16 callers", 1600, oneByOne(1600, 16), 2],
        ["placements from one caller", 600, oneByOne(600, 1), 3],
        ["500 pods in one request", 500, atOnce, 6],
      ]) {
        // The pause lets each side finish what it does after its answers.
        const measure = (side) => () => timed(side).finally(() => pause(2500));
        const [theirs, ours] = (await interleaved(ROUNDS, sides.map(measure))).map(
          (ms) => (1000 * count) / ms,
        );
        results.push(
          atLeast(
            `${what} against Kubernetes`,
            ours / theirs,
            target,
            `${ours.toFixed(0)}/s against ${theirs.toFixed(0)}/s`,
          ),
        );
      }
      return results;
    }),
  );
}

/** A node counts each pick that it refuses. Each port is wanted on every node, so the last pods have one choice. */
export function picks() {
  return withService(async ({ call }) => {
    const count = 8 * NODES;
    await load(NODES, 8, (i) => call("PUT", `/v1/nodes/n${i}`, { status: { allocatable } }));
    await load(count, 16, (i) => call("POST", "/v1/placements", pod(`p${i}`, 1000 + (i % 8))));
    await call("POST", "/v1/fleet/rebuild");
    const metrics = `${await call("GET", "/v1/metrics")}`;
    const decisions = metrics.matchAll(/^portledger_decisions_total\S+ (\d+)$/gm);
    const tries = [...decisions].reduce((sum, [, each]) => sum + Number(each), 0);
    if (tries < count) throw new Error(`${count} pods were placed, and ${tries} counted`);
    const detail = `${tries - count} wrong picks for ${count} pods`;
    return [atLeast("percent of picks that their node takes", (100 * count) / tries, 99, detail)];
  });
}
