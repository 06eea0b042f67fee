import fc from "fast-check";
import { expect, test } from "vitest";
import { admit } from "../../src/core/ledger/admit";
import { decide } from "../../src/core/ledger/decide";
import { deletePod } from "../../src/core/ledger/pod-commands";
import { buildLedger, livePods } from "../../src/core/ledger/state";
import { judge } from "../../src/core/rules/judge";
import { parseDocuments } from "../../src/manifest/parse/documents";
import { readManifests } from "../../src/manifest/read";
import { toSubmissions } from "../../src/manifest/submissions";
import { list, pod, portClaim, times } from "../support/pods";

const moment = { now: 0, newUid: () => crypto.randomUUID(), past: () => [] };
const read = (pods) =>
  toSubmissions(
    readManifests([{ documents: parseDocuments(JSON.stringify(list(...pods))) }]).templates,
  );
const post = (ledger, pods) =>
  decide(ledger, moment, (draft) => admit(draft, pods, { source: "api", onReject: "wait" })).ledger;
const release = (ledger, record) =>
  decide(ledger, moment, (draft) => deletePod(draft, record, false)).ledger;

test("a release grants exactly the waiters that judging them all, oldest first, would", () => {
  const shape = fc.tuple(
    fc.subarray([80, "10.0.0.1:81", "10.0.0.2:81", 81, 82]),
    fc.integer({ min: 0, max: 2 }),
    fc.boolean(),
  );
  fc.assert(
    fc.property(
      fc.array(shape, { minLength: 2, maxLength: 12 }),
      fc.array(fc.nat(), { maxLength: 8 }),
      (shapes, victims) => {
        const pods = read(
          shapes.map(([ports, cpu, picks], i) =>
            picks
              ? portClaim(`p${i}`, { name: "x", pool: "80-83", count: cpu + 1 })
              : pod(`p${i}`, ports, { container: { resources: { requests: { cpu } } } }),
          ),
        );
        let ledger = post(
          buildLedger({ stated: { name: "n", allocatable: { cpu: "3000" } } }),
          pods,
        );
        for (const victim of victims) {
          const before = livePods(ledger);
          if (before.length === 0) break;
          const gone = before[victim % before.length];
          const waiting = before.filter((each) => each.state === "Waiting" && each !== gone);
          let model = release(
            buildLedger(
              ledger,
              ledger.occupancy.releases,
              before.filter((each) => !waiting.includes(each)),
            ),
            gone,
          );
          for (const { name } of waiting)
            model = post(
              model,
              pods.filter((each) => each.name === name),
            );
          ledger = release(ledger, gone);
          const summary = (of) =>
            livePods(of)
              .map(({ name, state, picked }) => `${name} ${state} ${picked[0]?.hostPort}`)
              .sort();
          expect(summary(ledger)).toEqual(summary(model));
          for (const { demand } of livePods(ledger).filter(({ state }) => state === "Waiting")) {
            expect(judge({ demand, effort: 8 }, ledger.occupancy).objections).not.toEqual([]);
          }
        }
      },
    ),
    { seed: 20261225, numRuns: 300 },
  );
});

test("freeing one port looks at one of 1,000 waiters", () => {
  const pods = read([
    pod("holder", [80]),
    pod("other", [81]),
    ...times(1000, (i) => pod(`w${i}`, [80 + (i % 2), 1000 + i])),
  ]);
  const looked = new Set();
  const watched = pods.map((each) => ({
    ...each,
    demand: new Proxy(each.demand, {
      get(demand, key) {
        if (key === "claims") looked.add(each.name);
        return demand[key];
      },
    }),
  }));
  const ledger = post(
    buildLedger({ stated: { name: "n", allocatable: { pods: "110" } } }),
    watched,
  );
  looked.clear();
  release(ledger, livePods(ledger)[0]);
  expect([...looked]).toEqual(["holder", "w0"]);
});
