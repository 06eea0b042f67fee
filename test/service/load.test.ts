import { expect, onTestFinished, test, vi } from "vitest";
import { shardOf } from "../../src/placement/shards";
import { deliver } from "../../src/service/storage/outbox";
import { api, newNode, stopClock } from "../support/api";
import { breakMethod, lost, newFleet, ring } from "../support/fleet";
import { keptFleet } from "../support/kept";
import { pod, times, workload } from "../support/pods";
import { Directory, LedgerReads, LedgerWrites, TIMINGS } from "../support/worker";

/** Calls of the method hang for as long as `hangs` says so of them. Returns what lets them go. */
function hanging(type, method, hangs = () => true) {
  let isOver = false;
  const spy = breakMethod(type, method, (real, ...args) => {
    if (isOver || !hangs(...args)) return real();
    return (async () => {
      while (!isOver) await scheduler.wait(10);
      return real();
    })();
  });
  const end = () => {
    isOver = true;
  };
  onTestFinished(end);
  return { spy, end };
}

test("the excess gets 429 and changes nothing, while renewals and other nodes go on", async () => {
  stopClock();
  const [node, other] = [newNode(), newNode()];
  const { result } = await node.admit(pod("leased", [1]), "ttlSeconds=60");
  const { spy, end } = hanging(LedgerReads, "getNode");
  const stuck = times(32, () => node.call("GET", ""));
  await vi.waitFor(() => expect(spy).toHaveBeenCalledTimes(32), 10_000);

  const log = vi.spyOn(console, "warn").mockImplementation(() => {});
  onTestFinished(() => log.mockRestore());
  const shed = await api("POST", `${node.base}/pods`, pod("late", [2]), {
    headers: { Prefer: "wait=0" },
  });
  expect([shed.status, shed.headers.get("Retry-After")]).toEqual([429, "1"]);
  expect(shed.body.details).toMatchObject({ causes: [{ reason: "Shed" }], retryAfterSeconds: 1 });
  expect(log.mock.calls.map(([line]) => JSON.parse(line).event)).toEqual(["shedding"]);
  const answers = await Promise.all([
    node.call("POST", `/pods/default/leased/renew?uid=${result.uid}`),
    node.report({}),
    api("GET", "/healthz"),
    other.admit(pod("a", [2])),
  ]);
  expect(answers.map(({ status }) => status)).toEqual([200, 200, 200, 201]);
  expect((await api("GET", "/v1/metrics")).text).toMatch(/shed_requests_total{class="other"} 1\n/);

  expect((await api("GET", "/v1/problems")).body.items).toMatchObject([{ reason: "LoadShed" }]);
  end();
  await Promise.all(stuck);
  expect(await node.holders()).toEqual(["1/TCP leased"]);
});

test("bodies that stall hold a bounded room, and small requests pass them", async () => {
  const node = newNode();
  const streams = [];
  const upload = (headers) =>
    api("POST", "/v1/check", new ReadableStream({ start: (each) => void streams.push(each) }), {
      headers: { "Content-Length": "4000000", ...headers },
    });
  const stalled = times(3, () => upload());
  await scheduler.wait(50);
  expect((await upload({ Prefer: "wait=0" })).status).toBe(429);
  expect((await node.admit(pod("a", [80]))).status).toBe(201);
  for (const stream of streams.slice(0, 3)) stream.close();
  await Promise.all(stalled);
});

test("a node that hangs holds up only its own workloads", async () => {
  const { slowAlarm } = TIMINGS;
  TIMINGS.slowAlarm = 300;
  onTestFinished(() => void Object.assign(TIMINGS, { slowAlarm }));
  const { id, put, pass, replicas } = await keptFleet(1, { hosts: false });
  const name = times(999, (i) => `w${i}`).find(
    (each) => shardOf(`${id}/${each}`) === shardOf(`${id}/web`),
  );
  const { end } = hanging(LedgerWrites, "applyReplicaOrder", (o) => o.workload.name === "web");
  await put({ replicas: 1 });
  await pass(1);
  const path = `/v1/workloads/${id}/${name}`;
  await api("PUT", path, workload("Deployment", name, [], {}, { nodeSelector: { fleet: id } }));
  const owners = async () => (await replicas()).map(({ workload }) => workload.name).sort();
  await vi.waitFor(async () => expect(await pass(1, 1).then(owners)).toEqual([name]), 8_000);
  end();
  await vi.waitFor(async () => expect(await pass(1).then(owners)).toEqual([name, "web"]), 8_000);
  await api("DELETE", path);
});

test("a broken shard's messages do not keep the others from theirs", async () => {
  let messages = [...times(5000, () => ({ shard: 0 })), ...times(3000, () => ({ shard: 1 }))];
  const outbox = {
    pending: (most, butFor) =>
      messages.filter(({ shard }) => !butFor.includes(shard)).slice(0, most),
    acknowledge(sent) {
      const gone = new Set(sent);
      messages = messages.filter((each) => !gone.has(each));
    },
  };
  const send = async (shard) => shard === 0 && lost();
  await expect(deliver(outbox, ({ shard }) => shard, send)).rejects.toThrow("lost");
  expect([messages.length, messages.some(({ shard }) => shard)]).toEqual([5000, false]);
});

test("the same for a ledger's outbox", async () => {
  stopClock();
  const fleet = await newFleet(1);
  const names = times(40_000, (i) => `p${i}`);
  const inShard = (shard) => names.filter((name) => shardOf(`${fleet.id}/${name}`) === shard);
  const [blocked, [free]] = [inShard(0).slice(0, 2001), inShard(1)];
  await fleet.place([...blocked, free].map((name) => pod(name)));
  // A uid orders the outbox, so the one of the healthy shard is made to come last.
  await fleet.nodes[0].call("DELETE", "?force=true");
  await fleet.nodes[0].inside((_, { storage }) => {
    storage.sql.exec("UPDATE outbox SET uid = 'z' WHERE release ->> 'name' = ?", free);
  });
  const told = [];
  breakMethod(Directory, "released", (real, _, [{ name }]) =>
    name === free ? told.push(name) && real() : lost(),
  );
  await ring(fleet.nodes[0]);
  expect(told).toContain(free);
});

test("a placement asks its node first only if that was not heard for five minutes", async () => {
  const advance = stopClock();
  const fleet = await newFleet(1);
  await fleet.place(pod("first"));
  const asked = breakMethod(LedgerReads, "findNamesakes", (real) => real());
  advance(60);
  await fleet.place(pod("second"));
  expect(asked).toHaveBeenCalledTimes(0);
  advance(301);
  await fleet.place(pod("third"));
  expect(asked).toHaveBeenCalledTimes(1);
});

test("the polls of a node that never had a pod are not logged", async () => {
  const log = vi.spyOn(console, "warn").mockImplementation(() => {});
  onTestFinished(() => log.mockRestore());
  expect((await newNode().poll()).status).toBe(404);
  expect(log).not.toHaveBeenCalled();
});
