// How long the worst known requests hold the one thread, and how their cost grows with their size.

import { setTimeout as pause } from "node:timers/promises";
import { costRatio, list, pod, quantile, timed, times, withService } from "./harness.js";
import { CASES } from "./worst-cases.js";

const ANY = [200, 201, 202, 400, 409, 413, 422];
const ROUNDS = Number(process.env.ROUNDS ?? 3);

const BASELINE = (scale, { post }) => ({
  run: post("/pods", list(times(5000 * scale, (i) => pod(`p${i}`, 1000 + i)))),
});

/** The time that `run` takes, and the longest that a request for another node waits meanwhile. */
async function measure(call, run) {
  let [done, held] = [false, 0];
  const probing = (async () => {
    while (!done) {
      held = Math.max(held, await timed(() => call("GET", "/healthz")));
      await pause(5);
    }
  })();
  let answer;
  const ms = await timed(async () => {
    answer = await run();
  });
  done = true;
  await probing;
  return { ms, held, refused: /^\{"kind":"Status".*"Failure"/.test(answer?.subarray(0, 200)) };
}

let serial = 0;

async function once({ call }, make, scale) {
  const name = `w${++serial}`;
  const send = (method) => (path, body) => {
    const text = typeof body === "object" ? JSON.stringify(body) : body;
    return () =>
      call(method, path.startsWith("/v1") ? path : `/v1/nodes/${name}${path}`, text, ANY);
  };
  const [get, post, put, remove] = ["GET", "POST", "PUT", "DELETE"].map(send);
  const { before = [], run } = make(scale, { name, get, post, put, remove });
  for (const step of before) await step();
  const measured = await measure(call, run);
  await call("DELETE", `/v1/nodes/${name}?force=true`, undefined, [200, 404]);
  return measured;
}

export async function worst() {
  const results = [];
  for (const [what, make] of Object.entries(CASES)) {
    if (!what.includes(process.env.CASE ?? "")) continue;
    const [base, small, large] = [[], [], []];
    await withService(async (service) => {
      await once(service, BASELINE, 0.5);
      for (let round = 0; round < ROUNDS; round++) {
        base.push(await once(service, BASELINE, 1));
        small.push(await once(service, make, 0.1));
        large.push(await once(service, make, 1));
      }
    });
    const median = (runs, figure) =>
      quantile(
        runs.map((run) => run[figure]),
        0.5,
      );
    const label = `${what}${large[0].refused ? " (refused)" : ""}`;
    results.push(
      costRatio(`${label}: holds the thread`, [median(base, "ms"), median(large, "held")], 2),
      costRatio(`${label}: against a tenth`, [median(small, "ms"), median(large, "ms")], 12),
    );
  }
  return results;
}
