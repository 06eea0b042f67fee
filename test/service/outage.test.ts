// Hosts that go silent, one of them or most.
import { describe, expect, test } from "vitest";
import { api } from "../support/api";
import { keptFleet } from "../support/kept";

const tolerating = (tolerationSeconds) => ({
  tolerations: [
    {
      key: "node.kubernetes.io/unreachable",
      operator: "Exists",
      effect: "NoExecute",
      tolerationSeconds,
    },
  ],
});

async function fleetOf(size, spec) {
  const fleet = await keptFleet(size);
  await fleet.put({ replicas: size, ...spec });
  await fleet.pass(4, 2);
  const uids = async () => (await fleet.replicas()).map(({ uid, state }) => `${uid} ${state}`);
  const endpoints = async () =>
    (await api("GET", `/v1/endpoints?namespace=${fleet.id}`)).body.items.length;
  return { ...fleet, uids, endpoints };
}

describe("when most hosts are cut off", () => {
  test("nothing moves and discovery stands, as they go one by one and as they return", async () => {
    const { pass, nodes, silent, uids, endpoints, status } = await fleetOf(5, {
      pod: tolerating(0),
    });
    const before = await uids();
    const unchanged = async () => expect([await uids(), await endpoints()]).toEqual([before, 5]);
    for (const node of nodes.slice(1)) {
      silent.add(node);
      await pass(1, 5, unchanged);
    }
    await pass(20, 5, unchanged);
    await pass(6, 60, unchanged);
    expect((await status()).conditions.at(-1).message).toContain("so are most hosts");
    for (const node of nodes) {
      silent.delete(node);
      await pass(2, 10, unchanged);
    }
    await pass(8, 60, unchanged);
  });

  test("one that does not return has its whole time again", async () => {
    const { pass, nodes, silent, wanted, endpoints } = await fleetOf(3, { pod: tolerating(60) });
    for (const node of nodes) silent.add(node);
    await pass(8, 60);
    for (const node of nodes.slice(1)) silent.delete(node);
    await pass(9, 10);
    expect([await wanted(), await endpoints()]).toEqual(["0:v1 1:v1 2:v1", 3]);
    await pass(5, 10);
    expect([await wanted(), await endpoints()]).toEqual(["0:v1 1:v1 2:v1", 2]);
    await pass(5, 10);
    expect(await wanted()).not.toContain("0:v1");
  });

  test("one that was dead before stays out of discovery", async () => {
    const { pass, nodes, silent, endpoints } = await fleetOf(4, { pod: tolerating() });
    silent.add(nodes[0]);
    await pass(10, 10);
    expect(await endpoints()).toBe(3);
    await pass(4, 60);
    for (const node of nodes) silent.add(node);
    await pass(4, 60);
    expect(await endpoints()).toBe(3);
  });
});

test("a replacement whose original comes back first is the one that goes", async () => {
  const { put, pass, nodes, silent, replicas } = await keptFleet(2);
  const cordon = (unschedulable) => nodes[1].call("PATCH", "", { spec: { unschedulable } });
  await cordon(true);
  // Neither is ever ready, and the originals crowd one node.
  await put({ replicas: 2, image: "bad", pod: tolerating(1) });
  await pass();
  const before = (await replicas()).map(({ uid }) => uid);
  await cordon(false);
  silent.add(nodes[0]);
  await pass(12, 10);
  expect(await replicas()).toHaveLength(4);
  silent.clear();
  await pass(4, 3);
  expect((await replicas()).map(({ uid }) => uid)).toEqual(before);
});

describe("a DaemonSet", () => {
  test("updates the other hosts while one is off, one at a time", async () => {
    const { put, pass, nodes, silent, wanted, replicas } = await fleetOf(5, {
      kind: "DaemonSet",
      replicas: undefined,
    });
    silent.add(nodes[2]);
    await pass(2, 50);
    await put({ kind: "DaemonSet", image: "v2" });
    await pass(20, 0.3, async () =>
      expect(
        (await replicas()).filter(({ state }) => state === "Running").length,
      ).toBeGreaterThanOrEqual(4),
    );
    expect(await wanted()).toBe("0:v2 1:v2 2:v1 3:v2 4:v2");
  });

  test("goes no further if a host falls silent on the new version", async () => {
    const { put, pass, nodes, silent, wanted } = await fleetOf(3, {
      kind: "DaemonSet",
      replicas: undefined,
    });
    await put({ kind: "DaemonSet", image: "v2" });
    await pass(6, 0.3, async () => (await wanted()).includes("0:v2") && silent.add(nodes[0]));
    await pass(6, 50);
    expect(await wanted()).toBe("0:v2 1:v1 2:v1");
  });
});
