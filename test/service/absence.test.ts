import { env } from "cloudflare:workers";
import { describe, expect, onTestFinished, test } from "vitest";
import { newNode, stopClock } from "../support/api";
import { ring } from "../support/fleet";
import { pod, seen } from "../support/pods";

const isSilent = async (node) => (await node.call("GET", "")).body.status.silent === true;

/** The ledger wakes in a process that has just started. */
async function startAnew(node, more) {
  Object.assign(env, { PORTLEDGER_STARTED_AT: `${Date.now()}`, ...more });
  onTestFinished(() => {
    for (const key of ["PORTLEDGER_STARTED_AT", ...Object.keys(more ?? {})]) delete env[key];
  });
  await node.restart();
}

describe("the service's absence", () => {
  test.each([
    ["a start", {}, startAnew],
    ["timers that nobody ran", { away: true }, () => {}],
  ])("shown by %s lapses no lease and silences no node", async (_, clock, comeBack) => {
    const advance = stopClock(clock);
    const node = newNode();
    await node.report({ listeners: [] });
    const { results } = await node.admit([pod("kept", [80]), pod("left", [81])], "ttlSeconds=15");
    await node.admit([pod("first", [80]), pod("second", [81])], "onReject=wait");
    advance(100);
    await comeBack(node);
    expect([await isSilent(node), await node.holders()]).toEqual([
      false,
      ["80/TCP kept", "81/TCP left"],
    ]);
    advance(14);
    expect((await node.call("POST", `/pods/default/kept/renew?uid=${results[0].uid}`)).status).toBe(
      200,
    );
    advance(1);
    expect(await node.holders()).toEqual(["80/TCP kept", "81/TCP second"]);
    for (const [seconds, silent] of [
      [14, false],
      [60, false],
      [1, true],
    ]) {
      advance(seconds);
      expect(await isSilent(node)).toBe(silent);
    }
  });

  test("is not supposed of a ledger that has only slept", async () => {
    const advance = stopClock();
    const node = newNode();
    await node.admit(pod("a", [80]), "ttlSeconds=60");
    await startAnew(node);
    await ring(node);
    advance(66);
    await node.restart();
    expect(await node.holders()).toEqual([]);
  });
});

describe("an agent that cannot read its kubelet", () => {
  const unreadable = {
    listeners: [],
    warnings: [{ reason: "KubeletUnreadable", message: "timed out" }],
  };

  test.each([
    ["any more", { pods: [] }],
    ["from the start", unreadable],
  ])("%s is no sign of life", async (_, first) => {
    const advance = stopClock();
    const node = newNode();
    await node.report(first);
    for (const silent of [false, false, true, true]) {
      advance(30);
      await node.report(unreadable);
      expect(await isSilent(node)).toBe(silent);
    }
    advance(1);
    await node.report({ pods: [] });
    expect(await isSilent(node)).toBe(false);
  });
});

test("a person who reads the manifest changes nothing that is served", async () => {
  const advance = stopClock();
  const node = newNode();
  await node.report({ pods: [] });
  const { results } = await node.admit([pod("a", [80]), pod("b", [81])]);
  const { text } = await node.call("GET", "/manifest");
  for (const pods of [[], [], [seen(results[0], [80])], [seen(results[0], [80])]]) {
    advance(6);
    expect((await node.call("GET", "/manifest")).text).toBe(text);
    await node.report({ pods });
  }
});
