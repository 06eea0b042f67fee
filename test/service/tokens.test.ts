import { env } from "cloudflare:workers";
import { SignJWT } from "jose";
import { describe, expect, test, vi } from "vitest";
import { api, newNode, stopClock } from "../support/api";
import { breakMethod, lost, newFleet } from "../support/fleet";
import { pod, portClaim, seen, times, workload } from "../support/pods";
import { TokenTable, tokensOf } from "../support/worker";

const mint = async (role, more) => (await api("POST", "/v1/tokens", { role, ...more })).body;
const statusWith = async ({ token }) =>
  (await api("GET", "/v1/nodes", undefined, { token })).status;

async function watch(node, headers, token = null) {
  const { webSocket } = await api("GET", `${node.base}/watch`, undefined, {
    token,
    headers: { Upgrade: "websocket", ...headers },
  });
  const seen = { names: [] };
  webSocket.addEventListener("message", ({ data }) =>
    seen.names.push(JSON.parse(data).involvedObject.name),
  );
  webSocket.addEventListener("close", ({ code }) => Object.assign(seen, { code }));
  webSocket.accept();
  return seen;
}

describe("a revocation", () => {
  test("ends one token, with its watches and its tickets", async () => {
    const node = newNode();
    await node.admit(pod("a"));
    const [leaked, other] = [await mint("viewer"), await mint("viewer")];
    const { ticket } = (await api("POST", `${node.base}/tickets`, undefined, leaked)).body;
    const byTicket = { "Sec-WebSocket-Protocol": `portledger, ticket.${ticket}` };
    const watches = [
      await watch(node, {}, leaked.token),
      await watch(node, byTicket),
      await watch(node, {}, other.token),
    ];
    expect((await api("DELETE", `/v1/tokens/${leaked.id}`)).status).toBe(200);
    await vi.waitFor(() =>
      expect(watches.map(({ code }) => code)).toEqual([1008, 1008, undefined]),
    );
    expect([await statusWith(leaked), await statusWith(other)]).toEqual([401, 200]);
    const late = await api("GET", `${node.base}/watch`, undefined, {
      token: null,
      headers: byTicket,
    });
    expect(late.status).toBe(401);
  });

  test("reaches another isolate within ten seconds, at one call for many requests", async () => {
    const advance = stopClock();
    const token = await mint("viewer");
    const asked = breakMethod(TokenTable, "listRevoked", (real) => real());
    for (const _ of times(20, () => 0)) expect(await statusWith(token)).toBe(200);
    expect(asked).toHaveBeenCalledTimes(1);
    await tokensOf(env).revokeToken(token.id);
    advance(9);
    expect(await statusWith(token)).toBe(401);
  });

  test("is not forgotten while its list is away, which only a recent copy outlasts", async () => {
    const advance = stopClock();
    const [revoked, valid] = [await mint("viewer"), await mint("viewer")];
    await tokensOf(env).revokeToken(revoked.id);
    advance(3600);
    await statusWith(valid);
    breakMethod(TokenTable, "listRevoked", lost);
    advance(30);
    expect([await statusWith(revoked), await statusWith(valid)]).toEqual([401, 200]);
    advance(40);
    expect([await statusWith(valid), (await api("GET", "/v1/nodes")).status]).toEqual([503, 200]);
  });

  test("by role ends the tokens that have no id, and no other", async () => {
    const key = new TextEncoder().encode(`portledger role tokens\n${env.PORTLEDGER_ADMIN_TOKEN}`);
    const withoutId = async (role) => ({
      token: await new SignJWT({ role })
        .setProtectedHeader({ alg: "HS256" })
        .setIssuer("portledger")
        .sign(key),
    });
    const tokens = [
      await withoutId("scheduler"),
      await withoutId("viewer"),
      await mint("scheduler"),
    ];
    expect(await Promise.all(tokens.map(statusWith))).toEqual([200, 200, 200]);
    await api("DELETE", "/v1/tokens?role=scheduler");
    expect(await Promise.all(tokens.map(statusWith))).toEqual([401, 200, 200]);
  });
});

test("the list has neither secrets, expired tokens, nor those of a deleted node", async () => {
  const advance = stopClock();
  const node = newNode();
  await node.admit(pod("a"));
  const made = [
    await mint("viewer", { name: "grafana" }),
    await mint("viewer", { ttlSeconds: 5 }),
    await mint("node", { node: node.name }),
  ];
  advance(10);
  await node.call("DELETE", "?force=true");
  const { body, text } = await api("GET", "/v1/tokens");
  expect(body.items.filter(({ id }) => made.some((each) => each.id === id))).toMatchObject([
    { name: "grafana", role: "viewer" },
  ]);
  expect(text).not.toContain(made[0].token);
});

test("a short admin token serves nothing", async () => {
  const bindings = { ...env, PORTLEDGER_ADMIN_TOKEN: "a" };
  expect((await api("GET", "/v1/nodes", undefined, { token: "a", bindings })).body).toMatchObject({
    code: 503,
    message: expect.stringContaining("24 characters"),
  });
});

describe("the role ports", () => {
  const claim = (name) => portClaim(name, { name: "x" });

  test("claims, renews and releases, on a node and by placement", async () => {
    const { nodes, id, path } = await newFleet(1);
    const as = await mint("ports", { namespace: id });
    const placed = claim("b");
    placed.spec.nodeSelector = { fleet: id };
    for (const [post, body, at] of [
      [`${nodes[0].base}/pods`, claim("a"), `${nodes[0].base}/pods/${id}/a`],
      ["/v1/placements", placed, path("b")],
    ]) {
      const [{ uid }] = (await api("POST", `${post}?ttlSeconds=60`, body, as)).body.results;
      expect((await api("POST", `${at}/renew?uid=${uid}`, undefined, as)).status).toBe(200);
      expect((await api("DELETE", at, undefined, as)).status).toBe(200);
    }
    expect(await nodes[0].holders()).toEqual([]);
  });

  test.each(
    [
      pod("a"),
      [claim("a"), pod("b")],
      pod("a", [], { metadata: { annotations: { "portledger/kind": "PortClaim" } } }),
      workload("Deployment", "a", []),
      "services: {a: {image: a}}",
    ].map((body) => [body]),
  )("runs no code (%#)", async (body) => {
    const [node, as] = [newNode(), await mint("ports")];
    for (const path of [`${node.base}/pods`, "/v1/placements"])
      expect((await api("POST", path, body, as)).status).toBe(403);
    expect((await node.call("GET", "")).status).toBe(404);
  });

  test("touches no pod, and reads no environment", async () => {
    const {
      nodes: [node],
      id,
      path,
      place,
      get,
    } = await newFleet(1);
    const as = await mint("ports");
    const container = { env: [{ name: "A", value: "hush" }] };
    const { result } = await place(pod("web", [80], { container }), "ttlSeconds=600");
    await place(pod("homeless", [80]));
    await node.report({
      pods: [
        seen({ name: "stray", uid: "u" }, [81], {}, { "kubernetes.io/config.source": "http" }),
      ],
    });
    const own = `${node.base}/pods/${id}/web`;
    const before = [await node.states(), await get("homeless")];
    const answers = [];
    for (const [method, route, body] of [
      ...[own, path("web"), path("homeless")].map((each) => ["DELETE", `${each}?force=true`]),
      ...[own, path("web")].map((each) => ["POST", `${each}/renew?uid=${result.uid}&ttlSeconds=1`]),
      ["PUT", own, claim("web")],
      ["POST", `${node.base}/pods?replace=true&namespace=${id}`, claim("web")],
      ["POST", `${node.base}/pods?adopt=true`, claim("stray")],
      ["POST", `/v1/placements?namespace=${id}`, claim("homeless")],
      ...[own, path("web"), `${node.base}/pods`, "/v1/pods"].map((each) => ["GET", each]),
    ]) {
      const { status, text } = await api(method, route, body, as);
      answers.push(status);
      expect(text).not.toContain("hush");
    }
    expect(answers).toEqual([403, 403, 403, 403, 403, 409, 409, 409, 409, 200, 200, 200, 200]);
    expect([await node.states(), await get("homeless")]).toEqual(before);
  });

  test("keeps to its namespace", async () => {
    const [node, as] = [newNode(), await mint("ports", { namespace: "ours" })];
    await node.admit([claim("theirs"), pod("held", [80]), pod("refused", [80])]);
    const watched = await watch(node, {}, as.token);
    await node.admit(claim("also-theirs"));
    await api("POST", `${node.base}/pods`, claim("mine"), as);
    const foreign = { ...claim("a"), metadata: { name: "a", namespace: "default" } };
    for (const [method, path, body] of [
      ["POST", `${node.base}/pods`, foreign],
      ["POST", `${node.base}/pods?namespace=default`, claim("a")],
      ["POST", "/v1/placements", foreign],
      ["GET", `${node.base}/pods/default/theirs`],
      ["DELETE", `${node.base}/pods/default/theirs`],
      ["GET", "/v1/endpoints?namespace=default"],
    ])
      expect((await api(method, path, body, as)).status, path).toBe(403);
    await vi.waitFor(() => expect(watched.names).toEqual(["mine"]));
    await api("POST", "/v1/fleet/rebuild");
    for (const path of [
      `${node.base}/pods`,
      `${node.base}/events`,
      "/v1/endpoints",
      "/v1/refusals",
      "/v1/pods",
      "/v1/workloads",
    ])
      expect((await api("GET", path, undefined, as)).text, path).not.toContain(
        '"namespace":"default"',
      );
  });
});
