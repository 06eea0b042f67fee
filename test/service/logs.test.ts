import { expect, onTestFinished, test, vi } from "vitest";
import { api, newNode, stopClock } from "../support/api";
import { breakMethod } from "../support/fleet";
import { list, pod, times, workload } from "../support/pods";
import { LedgerReads } from "../support/worker";

function listen() {
  const lines = { warn: [], error: [] };
  for (const level of ["warn", "error"]) {
    const spy = vi
      .spyOn(console, level)
      .mockImplementation((line) => lines[level].push(JSON.parse(line)));
    onTestFinished(() => spy.mockRestore());
  }
  return lines;
}

test("each refusal and each 4xx is one warning, without the token", async () => {
  const [node, lines] = [newNode(), listen()];
  await node.admit(list(pod("a", [80]), pod("b", [80])));
  await node.admit(pod("c", [80]), "dryRun=true");
  await api("GET", `${node.base}?token=secret`, undefined, { token: "secret" });
  expect(lines).toMatchObject({
    warn: [
      {
        event: "refusal",
        node: node.name,
        pod: "default/b",
        reason: "HostPortConflict",
        message: expect.stringContaining("default/a"),
      },
      { event: "error", code: 401, path: node.base },
    ],
    error: [],
  });
  expect(JSON.stringify(lines)).not.toMatch(/secret|test-token-of-ample-length/);
});

test("a line is short, and a request logs 20 refusals and a count", async () => {
  const [node, lines] = [newNode(), listen()];
  await api("GET", `/v1/${"x".repeat(10_000)}`, undefined, { token: "wrong" });
  await node.admit(workload("Deployment", "web", [80], { replicas: 5000 }));
  expect(lines.warn).toHaveLength(22);
  expect(lines.warn.at(-1)).toMatchObject({ event: "refusals", count: 4979 });
  expect(Math.max(...lines.warn.map((line) => JSON.stringify(line).length))).toBeLessThan(700);
});

test.each([
  ["/pods", "PASSWORD=hunter2\n", undefined],

  ["/pods", { kind: "hunter2" }, "kind"],
  [
    "/pods",
    pod("a", [], { container: { ports: [{ hostPort: "hunter2" }] } }),
    "spec.containers[0].ports[0].hostPort",
  ],
  ["/pods", pod("a", [], { metadata: { labels: { hunter2: {} } } }), "metadata.labels"],
  ["/pods/default/a/renew", { hunter2: 1 }, undefined],
  ["/pods", pod("a", [], { spec: { nodeSelector: { key: "hunter2" } } }), undefined],
])("the log has no part of a body: %s %j", async (path, body, field) => {
  const [node, lines] = [newNode(), listen()];
  await node.set({ metadata: { labels: {} } });
  expect((await node.call("POST", path, body)).text).toContain("hunter2");
  expect(lines.warn.map((line) => line.field)).toEqual([field]);
  expect(JSON.stringify(lines)).not.toContain("hunter2");
});

test("faults of objects are logged without their values, and past 20 only counted", async () => {
  const [node, lines, advance] = [newNode(), listen(), stopClock()];
  breakMethod(LedgerReads, "getNode", () => JSON.parse("hunter2"));
  await Promise.all(times(25, () => node.call("GET", "")));
  advance(11);
  await node.call("GET", "");
  const faults = lines.error.filter(({ event }) => event === "fault");
  expect([faults.length, faults.at(-1).omitted]).toEqual([21, 5]);
  expect(JSON.stringify(lines)).not.toContain("hunter2");
});

test("a body has a deadline, and one that is cut short is a warning", async () => {
  const [node, lines] = [newNode(), listen()];
  const start = (controller) => controller.enqueue(new TextEncoder().encode("kind: "));
  vi.useFakeTimers({ toFake: ["setTimeout"] });
  onTestFinished(() => vi.useRealTimers());
  const endless = node.admit(new ReadableStream({ start }));
  while (vi.getTimerCount() === 0) await scheduler.wait(1);
  await vi.advanceTimersByTimeAsync(30_000);
  expect((await endless).body).toMatchObject({
    code: 408,
    message: expect.stringContaining("30 s"),
  });
  const cut = new ReadableStream({
    start,
    pull: (controller) => controller.error(new Error("gone")),
  });
  expect((await node.admit(cut)).status).toBe(400);
  expect([lines.warn.length, lines.error]).toEqual([2, []]);
});
