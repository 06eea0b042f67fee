// Steps are counted, not timed: ten times the size may take twelve times the steps.

import fc from "fast-check";
import { expect, test } from "vitest";
import { check } from "../../src/check/check";
import { finishes, withBudget } from "../../src/core/budget";
import { admit } from "../../src/core/ledger/admit";
import { Draft } from "../../src/core/ledger/draft";
import { report } from "../../src/core/ledger/report";
import { serveQueue } from "../../src/core/ledger/serve-queue";
import { buildLedger, livePods } from "../../src/core/ledger/state";
import { runTimers } from "../../src/core/ledger/timers";
import { Location } from "../../src/core/location";
import { parseDocuments } from "../../src/manifest/parse/documents";
import { readManifests } from "../../src/manifest/read";
import { readReport } from "../../src/manifest/report";
import { toSubmissions } from "../../src/manifest/submissions";
import { node, pod, portClaim, seen, times, workload } from "../support/pods";

const BOTH = ["TCP", "UDP"];
const at = (now) => ({ now, newUid: () => crypto.randomUUID(), past: () => [] });
const documents = (value) => parseDocuments(JSON.stringify(value));
const manifests = (value) => readManifests([{ documents: documents(value) }], { facts: true });

function posting(pods, options) {
  const submitted = toSubmissions(manifests(pods).templates);
  return (draft) => admit(draft, submitted, { source: "api", onReject: "fail", ...options });
}

function reporting(parts) {
  const [document] = documents({ observedAt: "1970-01-01T00:00:00Z", ...parts });
  const said = readReport(document.value, new Location(document));
  return (draft) => report(draft, "agent", said);
}

function run(ledger, command, now = 0) {
  const draft = new Draft(ledger, at(now));
  command(draft);
  serveQueue(draft);
  return draft.ledger;
}

const after = (...commands) =>
  commands.reduce(
    (ledger, command) => run(ledger, command),
    buildLedger({ stated: { name: "n" } }),
  );

/** A job that says whether it got to its end. */
const onLedger = (ledger, command, now) => () => !run(ledger, command, now).meta.backlog;

function checking(items) {
  const input = manifests(items);
  return () => check(input, { now: 0 });
}

function endsWithin(job, steps) {
  let ended = false;
  return (
    withBudget(
      () =>
        finishes(() => {
          ended = job();
        }),
      steps,
    ) && Boolean(ended)
  );
}

const pinnedTo = (host) => ({ nodeSelector: { "kubernetes.io/hostname": host } });

const JOBS = {
  "leases lapse for as many waiters": (n) => {
    const claims = (stem) =>
      times(n, (i) =>
        portClaim(`${stem}${i}`, { name: "x", protocols: BOTH, pool: `1000-${999 + n}` }),
      );
    return onLedger(
      after(posting(claims("l"), { ttlSeconds: 1 }), posting(claims("w"), { onReject: "wait" })),
      runTimers,
      1000,
    );
  },
  "every other port is freed for waiters of the pool": (size) => {
    // A pick looks at up to 1,024 recent releases, so this is flat only past that many.
    const n = 5 * size;
    const ports = (from) => times(n, (i) => pod(`p${from}-${i}`, [from + 2 * i]));
    const waiters = times(n, (i) => portClaim(`w${i}`, { name: "x", pool: `1000-${999 + 2 * n}` }));
    return onLedger(
      after(
        posting(ports(1000), { ttlSeconds: 1 }),
        posting(ports(1001)),
        posting(waiters, { onReject: "wait" }),
      ),
      runTimers,
      1000,
    );
  },
  "blocks are refused between listeners": (n) =>
    onLedger(
      after(reporting({ listeners: times(5 * n, (i) => ({ hostPort: 1000 + 2 * i })) })),
      posting(
        times(n, (i) =>
          portClaim(`p${i}`, { name: "x", count: 2 + (i % 9), pool: `1000-${999 + 10 * n}` }),
        ),
      ),
    ),
  "picks pass listeners of alternating protocols": (n) =>
    onLedger(
      after(
        reporting({ listeners: times(n, (i) => ({ hostPort: 1000 + i, protocol: BOTH[i % 2] })) }),
      ),
      posting(
        times(n, (i) => portClaim(`p${i}`, { name: "x", protocols: BOTH, pool: "1000-9000" })),
      ),
    ),
  "a pod's many picks do not fit": (n) =>
    onLedger(
      after(),
      posting(portClaim("p", ...times(n, (i) => ({ name: `x${i}`, pool: `2-${n}` })))),
    ),
  "pinned replicas contradict themselves": (n) => {
    const term = {
      matchExpressions: [{ key: "kubernetes.io/hostname", operator: "In", values: ["b"] }],
    };
    const nodeAffinity = {
      requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: times(30, () => term) },
    };
    return checking(
      workload(
        "Deployment",
        "d",
        [80],
        { replicas: n },
        { ...pinnedTo("a"), affinity: { nodeAffinity } },
      ),
    );
  },
  "pods of one port are pinned apart": (n) =>
    checking(times(n, (i) => pod(`p${i}`, [80], { spec: pinnedTo(`h${i}`) }))),
  "as many nodes refuse each pod": (n) =>
    checking([
      ...times(n, (i) => node(`n${i}`, { labels: { id: `${i}` }, allocatable: { cpu: "1" } })),
      ...times(n, (i) =>
        pod(`p${i}`, [1000 + i], { container: { resources: { requests: { cpu: 2 + i } } } }),
      ),
    ]),
  "as many nodes have the port of each pod": (n) =>
    checking([
      ...times(n, (i) => node(`n${i}`)),
      ...times(2 * n, (i) => pod(`p${i}`, [80, 1000 + i])),
    ]),
};

test.each(Object.keys(JOBS))("work grows with the size: %s", (name) => {
  const [small, large] = [100, 1000].map(JOBS[name]);
  let steps = 100;
  while (!endsWithin(small, 2 * steps)) steps *= 2;
  while (!endsWithin(small, steps)) steps *= 1.1;
  expect(endsWithin(large, 12 * steps)).toBe(true);
});

test("namesakes in a report are searched once, and a clash behind them is still told", () => {
  const pods = [
    ...times(3000, (i) => seen({ name: "p", uid: `u${i}` }, [80])),
    seen({ name: "q", uid: "q" }, [81]),
  ];
  const [draft, command] = [
    new Draft(after(posting(pod("holder", [81]))), at(0)),
    reporting({ pods }),
  ];
  withBudget(() => command(draft), 10 * pods.length);
  expect(draft.changes.findLast(({ event }) => event).event).toMatchObject({
    reason: "HostPortConflict",
  });
});

test("a queue that is served in small turns ends as one that is served at once", () => {
  const shape = fc.tuple(fc.subarray([80, 81, 82, 83], { minLength: 1 }), fc.boolean());
  fc.assert(
    fc.property(
      fc.array(shape, { minLength: 3, maxLength: 12 }),
      fc.integer({ min: 2500, max: 6000 }),
      (shapes, steps) => {
        const waiters = shapes.map(([ports, picks], i) =>
          picks ? portClaim(`w${i}`, { name: "x", pool: "80-83" }) : pod(`w${i}`, ports),
        );
        const full = after(
          posting(
            times(4, (i) => pod(`l${i}`, [80 + i])),
            { ttlSeconds: 1 },
          ),
          posting(waiters, { onReject: "wait" }),
        );
        let ledger = full;
        do ledger = withBudget(() => run(ledger, runTimers, 1000), steps);
        while (ledger.meta.backlog);
        const summary = (of) =>
          livePods(of).map(({ name, state, picked }) => [name, state, picked]);
        expect(summary(ledger)).toEqual(summary(run(full, runTimers, 1000)));
      },
    ),
    { seed: 12, numRuns: 200 },
  );
});

test("a waiter that no turn is enough for is passed over, with an event", () => {
  const wide = portClaim("wide", ...times(500, (i) => ({ name: `x${i}`, pool: "1-600" })));
  let ledger = after(
    posting(portClaim("l", { name: "x", hostPort: 1, count: 600 }), { ttlSeconds: 1 }),
    posting([wide, pod("small", [80])], { onReject: "wait" }),
  );
  const reasons = [];
  const turn = (draft) => {
    runTimers(draft);
    reasons.push(...draft.changes.flatMap(({ event }) => event?.reason ?? []));
  };
  do ledger = withBudget(() => run(ledger, turn, 1000), 10_000);
  while (ledger.meta.backlog);
  expect(reasons).toEqual(["LeaseExpired", "OverBudget", "Granted"]);
});
