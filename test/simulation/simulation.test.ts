import { expect, test } from "vitest";
import { simulateEvidence } from "./evidence";
import { simulate } from "./simulate";

test("one run of a service that is wrong about its hosts does no harm", async () => {
  expect(await simulateEvidence(1, 6)).toHaveProperty("Granted");
});

test("a seed repeats its run", async () => {
  expect(await simulate(7, 1_000)).toEqual(await simulate(7, 1_000));
});
