// A ledger whose host runs what it never issued. Another node stands in for the data that was lost.
import { describe, expect, test } from "vitest";
import { api, newNode, stopClock } from "../support/api";
import { asListed, pod } from "../support/pods";

const picking = {
  metadata: {
    annotations: { "portledger/ports": "[{name: http}, {name: rtp, protocols: [UDP], count: 4}]" },
  },
  container: { ports: [{ name: "http", containerPort: 80 }] },
};
const version = (value, name = "a") =>
  pod(name, [80], { container: { env: [{ name: "V", value }] } });

/** What a host runs after these were served, as its kubelet lists it. */
async function runningFrom(pods) {
  const lost = newNode();
  await lost.admit(pod("first", [], { metadata: picking.metadata }));
  await lost.admit(pods);
  await lost.delete("first");
  return (await lost.poll()).body.items;
}

async function behind(pods) {
  const [node, items] = [newNode(), await runningFrom(pods)];
  await node.report({ pods: items.map(asListed) });
  return { node, items };
}

const withoutNode = (items) =>
  items.map(({ spec, ...rest }) => ({ ...rest, spec: { ...spec, nodeName: undefined } }));
const uidsOf = (items) => items.map(({ metadata }) => metadata.uid).sort();
const strays = async (node) => (await node.call("GET", "")).body.status.behind;

describe("a node that is Behind", () => {
  test("serves nothing, says what to type, and adopts what is applied again just as it runs", async () => {
    const pods = [pod("a", [80]), pod("b", [], picking)];
    const { node, items } = await behind(pods);
    const told = /is Behind.*default\/b.*portledger apply.*portledger delete pod/;
    expect((await node.events()).at(-1)).toMatchObject({
      reason: "Behind",
      message: expect.stringMatching(told),
    });
    expect((await node.admit(pod("rival", ["20006/UDP"]))).result.reason).toBe("HostPortConflict");
    const { result } = await node.admit(pods[0]);
    expect(result).toMatchObject({
      state: "Running",
      uid: items[0].metadata.uid,
      warnings: [expect.stringMatching(told)],
    });
    expect((await node.sync("git", [])).body.warnings).toEqual([expect.stringMatching(told)]);
    await node.restart();
    expect([(await node.poll()).status, await strays(node)]).toEqual([503, ["default/b"]]);
    expect((await node.sync("git", [pods[1]])).result.warnings).toEqual([]);
    expect(withoutNode((await node.poll()).body.items)).toEqual(withoutNode(items));
    expect([(await node.events()).at(-1).reason, await strays(node)]).toEqual([
      "CaughtUp",
      undefined,
    ]);
  });

  test("stops a pod that is deleted by name, though it has never served one", async () => {
    const { node } = await behind([pod("a", [80])]);
    await node.delete("a");
    expect([await node.served(), await node.holders()]).toEqual([[], ["80/TCP a"]]);
  });

  test("replaces a pod that differs only in what no report shows, and only if told to", async () => {
    const { node, items } = await behind([version("1")]);
    expect((await node.admit(version("2"))).result.reason).toBe("AlreadyExists");
    const unservable = pod("a", [80], { spec: { serviceAccountName: "x" } });
    await node.admit(unservable, "replace=true");
    expect((await node.poll()).status).toBe(503);
    const { result } = await node.admit(version("2"), "replace=true");
    expect([uidsOf((await node.poll()).body.items), result.uid === items[0].metadata.uid]).toEqual([
      [result.uid],
      false,
    ]);
  });

  test.each([
    ["app:1", true],
    ["app:2", false],
  ])("tells a pod of an earlier release by its image: %s", async (image, adopted) => {
    const [node, [item]] = [newNode(), await runningFrom([pod("a", [80])])];
    const uid = crypto.randomUUID();
    await node.report({ pods: [asListed({ ...item, metadata: { ...item.metadata, uid } })] });
    const { result } = await node.admit(pod("a", [80], { container: { image } }), "replace=true");
    expect([result.uid === uid, result.warnings.length]).toEqual([adopted, Number(adopted)]);
  });

  test.each([
    ["applied", (node) => node.admit(version("2"), "replace=true"), 1],
    ["deleted", (node) => node.delete("a"), 0],
  ])("never serves the older version of a pod that is %s", async (_, settle, left) => {
    const advance = stopClock();
    const node = newNode();
    await node.admit(version("1"));
    advance(60);
    const items = await runningFrom([version("2")]);
    await node.report({ pods: items.map(asListed) });
    expect((await node.poll()).status).toBe(503);
    await settle(node);
    expect(uidsOf((await node.poll()).body.items)).toEqual(uidsOf(items).slice(0, left));
  });

  test("adopts a pod that was applied before its host could report", async () => {
    const advance = stopClock();
    const [node, items] = [newNode(), await runningFrom([pod("a", [], picking)])];
    advance(60);
    await node.admit(pod("a", [], picking));
    await node.report({ pods: items.map(asListed) });
    expect(withoutNode((await node.poll()).body.items)).toEqual(withoutNode(items));
  });

  test("is so too if a pod that waits in its data runs", async () => {
    const node = newNode();
    await node.admit(pod("holder", [80]));
    const { result } = await node.admit(pod("a", [80]), "onReject=wait");
    await node.report({ pods: [asListed(pod("a", [80], { metadata: { uid: result.uid } }))] });
    expect([(await node.poll()).status, await strays(node)]).toEqual([503, ["default/a"]]);
  });

  test("is so again if a stray comes back", async () => {
    const { node, items } = await behind([pod("a", [80])]);
    await node.report({ pods: [] });
    expect(await node.served()).toEqual([]);
    await node.report({ pods: items.map(asListed) });
    expect((await node.poll()).status).toBe(503);
  });

  test("gets its placed pod back, and no other", async () => {
    const { node, items } = await behind([pod("placed", [], picking), version("1", "changed")]);
    await newNode().set({});
    const place = async (body) => (await api("POST", "/v1/placements", body)).body.results[0];
    expect(await place(pod("placed", [], picking))).toMatchObject({
      node: node.name,
      uid: items[0].metadata.uid,
      state: "Running",
    });
    expect((await api("GET", "/v1/pods/default/placed")).body.spec.nodeName).toBe(node.name);
    expect((await place(version("2", "changed"))).message).toContain(`--node ${node.name}`);
    expect((await place(pod("new", [], { spec: { nodeName: node.name } }))).reasons).toContain(
      "NodeBehind",
    );
  });
});

describe("a node is not Behind", () => {
  test("for a pod that it has let go", async () => {
    const node = newNode();
    await node.admit(pod("a", [80]));
    const { items } = (await node.poll()).body;
    await node.delete("a", "force=true");
    await node.report({ pods: items.map(asListed) });
    expect([await node.served(), await node.holders()]).toEqual([[], ["80/TCP a"]]);
  });

  test("for a pod from another URL", async () => {
    const node = newNode();
    await node.report({ pods: [asListed(pod("a", [], { metadata: { uid: "ab".repeat(16) } }))] });
    expect(await strays(node)).toBeUndefined();
  });
});

test.each([
  ["its agent has reported", (node) => node.report({ pods: [] })],
  [
    "its Node says that there is none",
    (node) => node.set({ metadata: { annotations: { "portledger/unwatched": "true" } } }),
  ],
])("a kubelet with a token from lost data gets nothing until %s", async (_, vouch) => {
  const node = newNode();
  const { token } = (await api("POST", "/v1/tokens", { role: "node", node: node.name })).body;
  await node.inside((_, { storage }) => storage.deleteAll());
  await node.restart();
  await node.admit(pod("a"));
  expect((await node.poll(token)).status).toBe(503);
  expect((await node.admit(pod("b"))).result.warnings).toEqual([
    expect.stringContaining("until its agent has reported"),
  ]);
  await vouch(node);
  expect((await node.poll(token)).body.items).toHaveLength(2);
});
