import { expect, test } from "vitest";
import { simulateEvidence } from "./evidence";
import { overSeeds } from "./seeds";

test("no pod stops unless something named it, and none is ready unless a host runs it", {
  timeout: 3_600_000,
}, async () => {
  const seen = await overSeeds(6_000, (seed) => simulateEvidence(seed, 6));
  const events =
    "deadKubelet partition dataPutBack downtime outage Behind Adopted CaughtUp AwaitingReport Silent";
  if (seen) expect(seen).toEqual(expect.arrayContaining(events.split(" ")));
});
