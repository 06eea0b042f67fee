// Allocations beside placements on one service: a burst out of a warm pool, and the same until it is full again.

import { setTimeout as pause } from "node:timers/promises";
import { atLeast, interleaved, load, pod, timed, withService } from "./harness.js";

const [NODES, POOL, COUNT, CALLERS] = [200, 1500, 1000, 16];
const ARENA = "/v1/workloads/default/arena";

export function allocation() {
  return withService(async ({ call }) => {
    const node = {
      metadata: { annotations: { "portledger/unwatched": "true" } },
      status: { allocatable: { pods: "1000" } },
    };
    await load(NODES, 8, (i) => call("PUT", `/v1/nodes/n${i}`, node));
    const labels = { app: "arena" };
    const template = {
      metadata: { labels, annotations: { "portledger/ports": "[{name: game}]" } },
      spec: {
        containers: [{ name: "app", image: "app:1", ports: [{ name: "game", containerPort: 7 }] }],
      },
    };
    await call("PUT", ARENA, {
      ...{ apiVersion: "apps/v1", kind: "Deployment", metadata: { name: "arena" } },
      spec: { replicas: POOL, selector: { matchLabels: labels }, template },
    });
    let allocated = 0;
    const untilFull = async () => {
      for (let tries = 0; tries < 600; tries++) {
        const { readyReplicas, allocatedReplicas = 0 } = JSON.parse(
          await call("GET", ARENA),
        ).status;
        if (readyReplicas === POOL && allocatedReplicas === allocated) return;
        await pause(200);
      }
      throw new Error("the pool did not fill in two minutes");
    };
    let serial = 0;
    const nextPod = () => pod(`p${++serial}`, 1000 + Math.floor(serial / (NODES / 4)));
    const place = () => load(COUNT, CALLERS, () => call("POST", "/v1/placements", nextPod()));
    const allocate = () => {
      allocated += COUNT;
      return load(COUNT, CALLERS, () => call("POST", `${ARENA}/allocations`));
    };
    const measure = (side) => async () => {
      await untilFull();
      // For the summaries that the nodes still have to send.
      await pause(5000);
      return (1000 * COUNT) / (await timed(side));
    };
    const sides = [place, allocate, () => allocate().then(untilFull)];
    const [placements, burst, whole] = await interleaved(4, sides.map(measure));
    const detail = (rate) => `${rate.toFixed(0)}/s against ${placements.toFixed(0)}/s`;
    return [
      atLeast("a burst of allocations against placements", burst / placements, 1, detail(burst)),
      {
        what: "the same, until the pool is full again",
        value: whole / placements,
        detail: detail(whole),
      },
    ];
  });
}
