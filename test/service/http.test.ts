import { env } from "cloudflare:workers";
import { describe, expect, test } from "vitest";
import { api, newNode } from "../support/api";
import { list, pod, times, workload } from "../support/pods";

describe("the admin token", () => {
  test.each([null, "wrong", "test-token-of-ample-lengt", "test-token-of-ample-length2"])(
    "%j is refused",
    async (token) => {
      const { body, headers } = await api("POST", "/v1/check", pod("a"), { token });
      expect([body.code, body.reason, headers.get("WWW-Authenticate")]).toEqual([
        401,
        "Unauthorized",
        "Bearer",
      ]);
    },
  );

  test.each([undefined, "", " "])("a Worker whose token is %j says what to set", async (secret) => {
    const bindings = { ...env, PORTLEDGER_ADMIN_TOKEN: secret };
    const { body } = await api("POST", "/v1/check", pod("a"), { bindings, token: "undefined" });
    expect([body.code, body.message]).toEqual([
      503,
      expect.stringContaining("PORTLEDGER_ADMIN_TOKEN"),
    ]);
  });

  test("is not needed for /healthz or /openapi.json", async () => {
    expect((await api("GET", "/healthz", undefined, { token: null })).status).toBe(200);
    expect(
      (await api("GET", "/openapi.json", undefined, { token: null })).body.paths,
    ).toHaveProperty(["/v1/check"]);
  });
});

test("an unknown route or method is answered with a Status", async () => {
  expect((await api("GET", "/v1/nothing")).body).toMatchObject({ kind: "Status", code: 404 });
  const { body, headers } = await api("GET", "/v1/check");
  expect([body.code, headers.get("Allow")]).toEqual([405, "POST"]);
});

describe("bad input stores nothing", () => {
  const aliases = `a0: &a0 [x, x]\n${times(40, (i) => `a${i + 1}: &a${i + 1} [*a${i}, *a${i}]`).join("\n")}`;
  const stream = () => new Blob(["#".repeat(4 * 2 ** 20 + 1)]).stream();
  const good = JSON.stringify(pod("good", [80]));

  test.each([
    ["an empty body", () => "", 400, "empty"],
    ["broken YAML", () => "kind: Pod\n  spec: [", 400, "line 2"],
    [
      "bytes that are no text",
      () => new Uint8Array([0x61, 0x0a, 0xe9, 0x20]),
      400,
      "line 2: not valid UTF-8",
    ],
    ["a repeated JSON key", () => '{"kind": "Pod",\n"kind": "List"}', 400, "line 2"],
    [
      "a bad second document",
      () => `${good}\n---\n${JSON.stringify(pod("bad", [70000]))}`,
      422,
      'document 2, line 3 (Pod "bad"): spec.containers[0].ports[0]',
    ],
    ["a bad item", () => list(pod("good"), pod("Bad")), 422, "items[1].metadata.name"],
    ["one name twice", () => list(pod("a"), pod("a")), 422, "default/a is already in the input"],
    [
      "a replica's name twice",
      () => list(pod("a-0"), workload("StatefulSet", "a", [])),
      422,
      "default/a-0 is already",
    ],
    [
      "no workload",
      () => list({ kind: "Service" }, { kind: "ConfigMap" }),
      422,
      "only Service, ConfigMap",
    ],
    ["too many JSON values", () => `[${"0,".repeat(700_000)}0]`, 413, "the limit is 699050"],
    ["too many YAML values", () => "- 0\n".repeat(600_000), 413, "the limit is 524287"],
    ["broken YAML far down", () => `${"---\n# a\n".repeat(20_000)}---\na: [`, 400, "line 4000"],
    [
      "a bad pod far down",
      () => `${"---\n# a\n".repeat(20_000)}---\nkind: Pod\nspec: 1`,
      422,
      "document 20001, line 40003",
    ],
    ["a body over the limit", stream, 413, "4194305; the limit is 4194304"],
    [
      "a pod over the limit",
      () => pod("a", [], { container: { args: ["é".repeat(600_000)] } }),
      413,
      "the limit is 1048576",
    ],
    [
      "too many claims",
      () =>
        pod(
          "a",
          times(1025, (i) => i + 1),
        ),
      422,
      "1025 claims; the limit is 1024",
    ],
    [
      "too many pods",
      () => list(...times(5001, (i) => pod(`p${i}`))),
      413,
      "5001; the limit is 5000",
    ],
    [
      "too many replicas",
      () => workload("Deployment", "a", [], { replicas: 2e9 }),
      413,
      "2000000000; the limit is 5000",
    ],
    ["aliases that stand for terabytes", () => aliases, 413, "aliases"],
    ["an alias inside itself", () => "a: &a [*a]", 400, "100 levels"],
    ["deep JSON", () => "[".repeat(1e5) + "]".repeat(1e5), 400, "100 levels"],
    [
      "a huge exponent",
      () => pod("a", [], { container: { resources: { requests: { cpu: "1e999999999" } } } }),
      422,
      "requests[cpu]",
    ],
  ])("%s", async (_, body, code, message) => {
    const node = newNode();
    expect((await node.admit(body())).body).toMatchObject({
      kind: "Status",
      code,
      message: expect.stringContaining(message),
    });
    expect((await node.call("GET", "")).status).toBe(404);
  });
});

test("fields that are not judged are kept as sent", async () => {
  const node = newNode();
  const text = "'); DROP TABLE pods; -- <b>\u0000\u{1F600}";
  const sent = pod("a", [80], {
    metadata: { annotations: { note: text }, finalizers: ["x"] },
    spec: { future: { constructor: [1, null, { deep: true }] } },
    container: { env: [{ name: "PORT", value: 8001 }] },
    extra: "kept",
  });
  await node.admit(sent);
  expect(await node.get("a")).toMatchObject(JSON.parse(JSON.stringify(sent)));
});
