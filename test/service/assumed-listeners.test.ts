import { expect, test } from "vitest";
import { newNode } from "../support/api";
import { list, pod, running } from "../support/pods";

const listener = (hostPort) => ({ protocol: "TCP", hostPort, process: "nginx" });

test("a request's listeners count in place of the reported ones, and for that request alone", async () => {
  const node = newNode();
  await node.report({ listeners: [listener(80)] });
  const body = { ...list(pod("a", [80]), pod("b", [81])), listeners: [listener(81), listener(82)] };
  expect((await node.admit(body, "assumeListeners=true")).results).toMatchObject([
    { admitted: true },
    { admitted: false, conflicts: [{ holder: { process: "nginx" }, freePort: 83 }] },
  ]);
  await node.delete("a");
  expect(await node.holders()).toEqual(["80/TCP nginx"]);
});

test.each([[undefined], [[{ hostPort: 0 }]]])("the listeners %j are refused", async (listeners) => {
  const { status, body } = await newNode().admit(
    { ...list(pod("a")), listeners },
    "assumeListeners=true",
  );
  expect([status, body.message]).toEqual([422, expect.stringContaining("listeners")]);
});

test("force frees a stopping pod's port behind a refused namesake, unless a uid names that one", async () => {
  const node = newNode();
  const { uid } = (await node.admit(list(pod("a", [80]), pod("other", [81])))).result;
  await node.report({ pods: [running(pod("a", [80], { metadata: { uid } }))] });
  await node.delete("a");
  const refused = (await node.admit(pod("a", [81]))).result;
  await node.delete("a", `force=true&uid=${refused.uid}`);
  await node.admit(pod("a", [81]));
  expect(await node.holders()).toEqual(["80/TCP a", "81/TCP other"]);
  await node.delete("a", "force=true");
  expect(await node.holders()).toEqual(["81/TCP other"]);
});
