import { expect, test } from "vitest";
import { newNode } from "../support/api";
import { KUBELET_VERDICTS } from "../support/kubelet-verdicts";
import { list, pod, portClaim, seen } from "../support/pods";

test("it is 404 until the node has had a pod to serve, and a list from then on", async () => {
  const node = newNode();
  await node.admit(
    list(portClaim("claim", { name: "x" }), pod("secret", [], KUBELET_VERDICTS[0][0])),
  );
  await node.admit("services: {web: {image: a}}");
  for (const source of ["file", "kubernetes"]) await node.sync(source, [pod(`from-${source}`)]);
  expect((await node.call("GET", "/manifest")).status).toBe(404);
  await node.admit(pod("a"));
  expect(await node.served()).toEqual(["a"]);
  await node.delete("a");
  await node.restart();
  expect((await node.call("GET", "/manifest")).text).toBe(
    '{"apiVersion":"v1","kind":"PodList","items":[]}',
  );
});

test("it has uids and picked ports, and the same bytes until a pod changes", async () => {
  const node = newNode();
  const metadata = { annotations: { "portledger/ports": "[{name: http}]" } };
  const ports = [{ name: "http", containerPort: 80 }];
  const { result } = await node.admit(
    pod("a", [], { metadata, container: { ports } }),
    "ttlSeconds=600",
  );
  const { text, body } = await node.call("GET", "/manifest");
  expect(body.items[0]).toMatchObject({
    metadata: { uid: result.uid },
    spec: { containers: [{ ports: [{ hostPort: 20000 }] }] },
  });
  await node.report({ pods: [seen(result)] });
  await node.call("POST", `/pods/default/a/renew?uid=${result.uid}`);
  await node.admit(pod("refused", [20000]));
  await node.restart();
  expect((await node.call("GET", "/manifest")).text).toBe(text);
});

test.each(KUBELET_VERDICTS)("%j is left out for %s", async (change, field) => {
  const node = newNode();
  const { results } = await node.admit(list(pod("good"), pod("a", [], change)));
  const { name, admitted, warnings } = results[1];
  const told = field ? [expect.stringContaining(`${field}: `)] : [];
  const own = warnings.filter((warning) => !warning.includes("no port is declared"));
  expect([admitted, own, (await node.get(name)).status.warnings ?? []]).toEqual([true, told, told]);
  expect(await node.served()).toEqual(field ? ["good"] : ["good", name]);
});

test("what only an API server takes as it is written is respelled, and served", async () => {
  const node = newNode();
  const container = { stdin: "on", securityContext: { privileged: "No" }, args: ["on"] };
  await node.admit(pod("a", [], { container, spec: { dnsConfig: { searches: [".", "a.b"] } } }));
  expect((await node.call("GET", "/manifest")).body.items[0].spec).toMatchObject({
    dnsConfig: { searches: ["a.b"] },
    containers: [{ stdin: true, securityContext: { privileged: false }, args: ["on"] }],
  });
  expect((await node.admit(await node.get("a"))).status).toBe(200);
});

test.each([
  { container: { env: [{ name: "PORT", value: 80 }] } },
  { metadata: { labels: { a: "b c" } } },
])("a served pod is not replaced by a version with %j", async (change) => {
  const node = newNode();
  await node.admit(pod("a", [80]));
  const { text } = await node.call("GET", "/manifest");
  expect((await node.admit(pod("a", [80], change), "replace=true")).result.reason).toBe(
    "Unservable",
  );
  expect((await node.call("GET", "/manifest")).text).toBe(text);
});
