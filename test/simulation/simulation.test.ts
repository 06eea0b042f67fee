// `npm run simulate` sets STEPS, and then the seeds are new each time. SEED=N repeats one run.
import { expect, test } from "vitest";
import { simulate } from "./simulate";

const STEPS_PER_RUN = 5_000;
const { STEPS, SEED } = process.env;
const first = Number(SEED ?? (STEPS ? Math.floor(Math.random() * 2 ** 30) : 1));
const runs = SEED ? 1 : Math.ceil(Number(STEPS ?? 100_000) / STEPS_PER_RUN);

test(`${runs * STEPS_PER_RUN} steps from seed ${first} keep every promise, and heal`, {
  timeout: 3_600_000,
}, async () => {
  const seen = new Set();
  for (let seed = first; seed < first + runs; seed++) {
    const counts = await simulate(seed, STEPS_PER_RUN).catch((error) => {
      throw new Error(`repeat with SEED=${seed} npm run simulate: ${error.message}`, {
        cause: error,
      });
    });
    for (const reason of Object.keys(counts)) seen.add(reason);
  }
  const events =
    "Granted Released Terminating HostPortConflict BatchRefused LeaseExpired Reported Missing Failed Silent Quarantined Allowed Status Renewed Imported Moved Replicated Rolled";
  if (!SEED) expect([...seen]).toEqual(expect.arrayContaining(events.split(" ")));
});

test("a seed repeats its run", async () => {
  expect(await simulate(7, 1_000)).toEqual(await simulate(7, 1_000));
});
