// What the dashboard asks of the API.
import { expect, test } from "vitest";
import { api, newNode, stopClock } from "../support/api";
import { newFleet, ring } from "../support/fleet";
import { pod, times, workload } from "../support/pods";

test("the fleet's refusals and waiters are listed newest first, and can be searched", async () => {
  const advance = stopClock();
  const fleet = await newFleet(2);
  const [a, b] = fleet.nodes;
  for (const node of fleet.nodes) await node.admit(pod("holder", [80, 81]));
  for (const step of [
    () => a.admit(pod("waiter", [80]), "onReject=wait"),
    () => a.admit(pod("mended", [80])),
    () => a.admit(pod("mended", [82])),
    () => b.admit(workload("Deployment", "web", [81], { replicas: 3 })),
    () => a.admit(pod("holder", [83])),
    () => fleet.place(pod("homeless", [80])),
  ]) {
    advance(60);
    await step();
    await Promise.all(fleet.nodes.map(ring));
  }
  const list = async (query) => {
    const { items, more } = (await api("GET", `/v1/refusals?${query}`)).body;
    return [
      ...items.map(({ name, state, count }) => `${name} ${state} ${count}`),
      ...(more ? ["more"] : []),
    ];
  };
  const all = ["homeless Refused 1", "holder Refused 1", "web-2 Refused 3", "waiter Waiting 1"];
  expect(await list("")).toEqual(all);
  expect(await list("limit=2")).toEqual([...all.slice(0, 2), "more"]);
  expect(await list("state=Waiting")).toEqual([all[3]]);
  expect(await list("sinceSeconds=90")).toEqual([all[0], all[1], all[3]]);
  expect(await list("port=81&lastPort=82&protocol=tcp")).toEqual([all[2]]);
  expect(await list("pod=WEB-1")).toEqual(["web-1 Refused 1"]);
  expect((await api("GET", "/v1/refusals?port=82&lastPort=81")).status).toBe(400);
});

test("the fleet's ports are found by range, protocol and a holder in any case, and counted", async () => {
  const { nodes } = await newFleet(3);
  for (const node of nodes) {
    await node.admit(times(4, (i) => pod(`counted-${i}`, [5000 + i])));
    await ring(node);
  }
  const total = async (query) =>
    (await api("GET", `/v1/ports?total=true&limit=1&${query}`)).body.metadata.total;
  expect(
    await Promise.all(
      ["port=5000", "port=5001&lastPort=5002", "port=5000&protocol=UDP", "holder=COUNTED"].map(
        total,
      ),
    ),
  ).toEqual([3, 6, 0, 12]);
});

test("events can be read newest first, and one that folds keeps its first revision", async () => {
  const node = newNode();
  for (const [name, port] of [
    ["a", 80],
    ["late", 80],
    ["b", 81],
    ["late", 80],
    ["c", 82],
  ])
    await node.admit(pod(name, [port]));
  const { items, metadata } = (await node.call("GET", "/events?newestFirst=true&limit=2")).body;
  const older = await node.events(`newestFirst=true&continue=${metadata.continue}`);
  expect(
    [...items, ...older].map(({ revision, firstRevision }) => [revision, firstRevision]),
  ).toEqual([
    [5, undefined],
    [4, 2],
    [3, undefined],
    [1, undefined],
  ]);
});
