import { claim, costRatio, interleaved, list, pod, timed, times, withService } from "./harness.js";

const node = (i) => ({
  kind: "Node",
  metadata: { name: `n${i}` },
  status: { allocatable: { pods: "110" } },
});

const SHAPES = {
  "all fit": (count) => times(count, (i) => pod(`p${i}`, 1000 + i)),
  "all on one port": (count) => times(count, (i) => pod(`p${i}`, 80)),
  "all picks": (count) => times(count, (i) => claim(`p${i}`, { name: "game" })),
  "a node for every 100": (count) => [
    ...times(count / 100, node),
    ...times(count, (i) => pod(`p${i}`, 1000 + i)),
  ],
};

export const check = () =>
  withService(async ({ call }) => {
    const results = [];
    for (const [shape, make] of Object.entries(SHAPES)) {
      const bodies = [500, 5000].map((count) => JSON.stringify(list(make(count))));
      const costs = await interleaved(
        20,
        bodies.map((body) => () => timed(() => call("POST", "/v1/check", body))),
      );
      results.push(costRatio(`check of 5,000 pods against 500: ${shape}`, costs, 12));
    }
    return results;
  });
