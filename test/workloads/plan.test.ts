// The rollout planner, as tables. A node's replicas are written as `old new new?`: a version, with
// `?` if it is not ready. Words before a colon say what is special about the node.
import { describe, expect, test } from "vitest";
import { plan } from "../../src/workloads/plan";
import { NO_PROGRESS } from "../../src/workloads/record";
import { specOf } from "../support/workload-spec";

const NOW = Date.UTC(2030, 0, 1);
const LONG_AGO = NOW - 3_600_000;

const CONDITIONS = {
  silent: { silent: true, silentSince: NOW - 1_000 },
  lost: { silent: true, silentSince: LONG_AGO },
  draining: { draining: true },
  held: { held: true },
  unanswered: { pending: { attempt: 1, start: [], stop: [] } },
};

function planOf(kind, spec, nodes, { ports = [], deleted, outage, backoffs = [] } = {}) {
  const { version, ...wanted } = specOf(kind, "web", ports, "new", spec);
  const versions = { new: version, old: specOf(kind, "web", ports, "old", spec).version };
  const nameOf = (id) => (id === version.id ? "new" : "old");
  const nodeReplicas = Object.entries(nodes).map(([node, text]) => {
    const [, condition, written] = /^(?:(\w+):)?(.*)/.exec(text);
    const replicas = (written.match(/\S+/g) ?? []).map((word, index) => ({
      name: `web-${index}`,
      version: versions[word.replace("?", "")].id,
      since: LONG_AGO + index,
      readySince: word.endsWith("?") ? undefined : LONG_AGO,
    }));
    return { node, replicas, stopping: {}, backoffs: [], ...CONDITIONS[condition] };
  });
  const options = nodeReplicas.map(({ node: name, replicas, silent, draining }, rank) => ({
    rank,
    loads: [],
    node: {
      ...{ name, revision: 1, kubelet: "reported", used: {}, settings: { name, draining } },
      footprint: { pods: replicas.length, claims: 0, servedBytes: 0, storedBytes: 0 },
      runs: replicas.length > 0 ? version.pod.demand.claims : [],
      skipped: silent ? "NodeSilent" : undefined,
    },
  }));
  const { start, stop, progress } = plan({
    workload: { ...wanted, generation: 2, versions: [version, versions.old], deleted },
    progress: {
      ...NO_PROGRESS,
      stable: `${Object.values(nodes)}`.includes("old") ? versions.old.id : undefined,
      backoffs: backoffs.map((each) => ({ version: version.id, reason: "BackOff", ...each })),
    },
    ...{ nodeReplicas, nodes: options, strays: [], outage, now: NOW },
  });
  const actions = [
    ...start.map((each) => `+${nameOf(each.version.id)}@${each.node}`),
    ...stop.map((each) => `-${nameOf(each.version)}@${each.node}`),
  ];
  return { actions: actions.join(" "), awaits: progress.awaits, status: progress.status };
}

const rolling = (replicas, maxSurge, maxUnavailable) => ({
  replicas,
  strategy: { rollingUpdate: { maxSurge, maxUnavailable } },
});
const recreate = (replicas) => ({ replicas, strategy: { type: "Recreate" } });

describe("a Deployment", () => {
  test.each([
    ["spreads its first replicas", rolling(3, 1, 0), { a: "", b: "" }, "+new@a +new@b +new@a"],
    ["does nothing once it is complete", rolling(2, 1, 0), { a: "new", b: "new" }, ""],
    ["scales down where it is crowded", rolling(2, 1, 0), { a: "new new", b: "new" }, "-new@a"],
    [
      "scales down by one that is not ready",
      rolling(2, 1, 0),
      { a: "new new", b: "new?" },
      "-new@b",
    ],
    ["surges before it stops any", rolling(2, 1, 0), { a: "old", b: "old", c: "" }, "+new@c"],
    ["waits for the surge to be ready", rolling(2, 1, 0), { a: "old", b: "old", c: "new?" }, ""],
    ["then stops one old replica", rolling(2, 1, 0), { a: "old", b: "old", c: "new" }, "-old@a"],
    ["without a surge, stops first", rolling(2, 0, 1), { a: "old", b: "old" }, "-old@a"],
    ["and fills the gap after that", rolling(2, 0, 1), { a: "", b: "old" }, "+new@a"],
    [
      "stops an old one that is down at no cost",
      rolling(2, 0, 1),
      { a: "old", b: "old?" },
      "-old@b",
    ],
    [
      "rounds a surge up, and unavailability down",
      rolling(3, "25%", "25%"),
      { a: "old old old", b: "" },
      "+new@b",
    ],
    [
      "keeps the old version up while the new one fails",
      rolling(2, 1, 0),
      { a: "old", b: "new?", c: "" },
      "+old@c",
    ],
    ["recreates by stopping all first", recreate(2), { a: "old", b: "old" }, "-old@a -old@b"],
    ["and starts once they are gone", recreate(2), { a: "", b: "" }, "+new@a +new@b"],
    [
      "makes up the old version while paused",
      { replicas: 2, paused: true },
      { a: "old", b: "" },
      "+old@b",
    ],
    ["leaves a silent host's replica alone", rolling(1, 1, 0), { a: "silent: new", b: "" }, ""],
    ["replaces it when its patience ends", rolling(1, 1, 0), { a: "lost: new", b: "" }, "+new@b"],
    [
      "and stops it once the other is ready",
      rolling(1, 1, 0),
      { a: "lost: new", b: "new" },
      "-new@a",
    ],
    ["drains by starting first", rolling(1, 1, 0), { a: "draining: new", b: "" }, "+new@b"],
    ["and waits until that one is ready", rolling(1, 1, 0), { a: "draining: new", b: "new?" }, ""],
    [
      "counts an unanswered start as running",
      rolling(1, 1, 0),
      { a: "unanswered: new?", b: "" },
      "",
    ],
    [
      "stops none in place of one that may be gone",
      rolling(1, 1, 0),
      { a: "unanswered: new", b: "new" },
      "",
    ],
    ["stops nothing on a node that is held", recreate(2), { a: "held: old", b: "old" }, "-old@b"],
  ])("%s", (_, spec, nodes, actions) => {
    expect(planOf("Deployment", spec, nodes).actions).toBe(actions);
  });

  test.each([
    [
      "puts a fixed port once on a node, and waits for room",
      { a: "", b: "new" },
      { ports: [80] },
      "+new@a",
      ["nodes", "room"],
    ],
    ["waits out a backoff", { a: "" }, { backoffs: [{ until: NOW + 1 }] }, "", []],
    [
      "replaces nothing in an outage",
      { a: "lost: new new new", b: "" },
      { outage: { since: LONG_AGO } },
      "",
      ["nodes"],
    ],
    [
      "once deleted, stops what it can reach",
      { a: "new", b: "unanswered: new" },
      { deleted: true },
      "-new@a",
      [],
    ],
  ])("%s", (_, nodes, more, actions, awaits) => {
    expect(planOf("Deployment", rolling(3, 1, 0), nodes, more)).toMatchObject({ actions, awaits });
  });

  test("counts two replicas that have one name as two", () => {
    const { status } = planOf("Deployment", rolling(2, 1, 0), { a: "new", b: "new" });
    expect(status).toMatchObject({ readyReplicas: 2, updatedReplicas: 2 });
  });
});

describe("a DaemonSet", () => {
  const surging = { updateStrategy: { rollingUpdate: { maxSurge: 1, maxUnavailable: 0 } } };
  test.each([
    ["starts one on each node that lacks it", {}, { a: "", b: "new", c: "" }, "+new@a +new@c"],
    ["stops a second one on a node", {}, { a: "new? new" }, "-new@a"],
    ["rolls one node at a time", {}, { a: "old", b: "old" }, "-old@a"],
    ["halts at a node where the new one is not ready", {}, { a: "new?", b: "old" }, ""],
    ["goes on past a host that is off", {}, { a: "silent: old", b: "old" }, "-old@b"],
    ["but not if the new version may have done that", {}, { a: "silent: new", b: "old" }, ""],
    ["surges on one node", surging, { a: "old", b: "old" }, "+new@a"],
    ["does not roll with OnDelete", { updateStrategy: { type: "OnDelete" } }, { a: "old" }, ""],
  ])("%s", (_, spec, nodes, actions) => {
    expect(planOf("DaemonSet", spec, nodes).actions).toBe(actions);
  });
});
