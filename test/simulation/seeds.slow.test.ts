import { expect, test } from "vitest";
import { simulateEvidence } from "./evidence";
import { overSeeds } from "./seeds";
import { simulate } from "./simulate";

const STEPS_PER_RUN = 5_000;

test("every promise is kept under lost and late messages, and all heals", {
  timeout: 3_600_000,
}, async () => {
  const seen = await overSeeds(STEPS_PER_RUN, (seed) => simulate(seed, STEPS_PER_RUN));
  const events =
    "Granted Released Terminating HostPortConflict BatchRefused LeaseExpired Reported Missing Failed Silent Quarantined Allowed Status Renewed Imported Moved Replicated Rolled Allocated";
  if (seen) expect(seen).toEqual(expect.arrayContaining(events.split(" ")));
});

test("no pod stops unless something named it, and none is ready unless a host runs it", {
  timeout: 3_600_000,
}, async () => {
  const seen = await overSeeds(6_000, (seed) => simulateEvidence(seed, 6));
  const events =
    "deadKubelet partition dataPutBack downtime outage Behind Adopted CaughtUp AwaitingReport Silent";
  if (seen) expect(seen).toEqual(expect.arrayContaining(events.split(" ")));
});
