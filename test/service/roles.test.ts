import { env } from "cloudflare:workers";
import { describe, expect, test, vi } from "vitest";
import { api, newNode, stopClock } from "../support/api";
import { pod, seen } from "../support/pods";
import worker from "../support/worker";

const NODE = "/v1/nodes/:node";
const POD = `${NODE}/pods/:namespace/:name`;
const READERS = "scheduler ports node viewer";

/** Who may call each route, beside admin. `node` is the node's own token. */
const MATRIX = {
  "GET /healthz": "anyone",
  "GET /readyz": "anyone",
  "GET /openapi.json": "anyone",
  "POST /v1/check": "scheduler ports viewer",
  "GET /": "anyone",
  "GET /app.js": "anyone",
  "GET /style.css": "anyone",
  "GET /v1/metrics": "scheduler ports viewer",
  "GET /v1/backup/nodes": "",
  "GET /v1/backup/nodes/:node": "",
  "POST /v1/backup/nodes/:node": "",
  "GET /v1/backup/pods": "",
  "POST /v1/backup/pods": "",
  "GET /v1/backup/workloads": "",
  "POST /v1/backup/workloads": "",
  "GET /v1/backup/configmaps": "",
  "GET /v1/backup/secrets": "",
  "POST /v1/backup/configs": "",
  "GET /v1/configmaps": "scheduler viewer",
  "GET /v1/configmaps/:namespace/:name": "scheduler viewer",
  "PUT /v1/configmaps/:namespace/:name": "scheduler",
  "DELETE /v1/configmaps/:namespace/:name": "scheduler",
  "GET /v1/secrets": "scheduler viewer",
  "GET /v1/secrets/:namespace/:name": "scheduler viewer",
  "PUT /v1/secrets/:namespace/:name": "scheduler",
  "DELETE /v1/secrets/:namespace/:name": "scheduler",
  "GET /v1/endpoints": "scheduler ports viewer",
  "GET /v1/workloads": "scheduler ports viewer",
  "GET /v1/workloads/:namespace/:name": "scheduler ports viewer",
  "PUT /v1/workloads/:namespace/:name": "scheduler",
  "DELETE /v1/workloads/:namespace/:name": "scheduler",
  "POST /v1/workloads/:namespace/:name/undo": "scheduler",
  "POST /v1/workloads/:namespace/:name/allocations": "scheduler ports",
  "GET /v1/workloads/:namespace/:name/revisions": "scheduler ports viewer",
  "POST /v1/invitations": "",
  "POST /v1/join": "anyone",
  [`POST ${NODE}/leave`]: "node",
  "POST /v1/tokens": "",
  "GET /v1/tokens": "",
  "DELETE /v1/tokens": "",
  "DELETE /v1/tokens/:id": "",
  "POST /v1/backup/tokens": "",
  "GET /v1/backup/tombstones": "",
  "GET /v1/problems": "scheduler ports viewer node stranger",
  "GET /v1/fleet/pods": "scheduler ports viewer",
  "GET /v1/workloads/:namespace/:name/pods": "scheduler ports viewer",
  "POST /v1/backup/tombstones": "",
  "GET /v1/nodes": "scheduler ports viewer kubernetes",
  "GET /v1/ports": "scheduler ports viewer",
  "GET /v1/refusals": "scheduler ports viewer",
  "POST /v1/fleet/rebuild": "",
  "GET /v1/pods": "scheduler ports viewer",
  "POST /v1/pods": "scheduler",
  "POST /v1/placements": "scheduler ports",
  "GET /v1/pods/:namespace/:name": "scheduler ports viewer",
  "DELETE /v1/pods/:namespace/:name": "scheduler ports",
  "POST /v1/pods/:namespace/:name/renew": "scheduler ports",
  "POST /v1/pods/:namespace/:name/binding": "scheduler",
  "POST /v1/kubernetes/validate": "kubernetes",
  "POST /v1/kubernetes/pending": "kubernetes",
  "POST /v1/kubernetes/audit": "kubernetes",
  "POST /v1/kubernetes/grants": "kubernetes",
  "GET /v1/kubernetes/nodes": "kubernetes",
  "POST /v1/kubernetes/tickets": "kubernetes",
  "DELETE /v1/kubernetes/nodes/:node": "kubernetes",
  "POST /v1/kubernetes/extender/filter": "extender",
  [`GET ${NODE}`]: READERS,
  [`PUT ${NODE}`]: "",
  [`PATCH ${NODE}`]: "",
  [`DELETE ${NODE}`]: "",
  [`DELETE ${NODE}/tokens`]: "",
  [`GET ${NODE}/pods`]: READERS,
  [`GET ${NODE}/ports`]: READERS,
  [`GET ${NODE}/events`]: READERS,
  [`GET ${NODE}/watch`]: READERS,
  [`POST ${NODE}/tickets`]: READERS,
  [`GET ${NODE}/manifest`]: "scheduler node",
  [`POST ${NODE}/pods`]: "scheduler ports node",
  [`PUT ${NODE}/sources/:source`]: "scheduler node",
  [`PUT ${NODE}/reports/:reporter`]: "node",
  [`DELETE ${NODE}/reports/:reporter`]: "",
  [`POST ${NODE}/feed`]: "node",
  [`GET ${NODE}/agent`]: "node",
  [`GET ${POD}/log`]: "scheduler node",
  [`GET ${POD}`]: READERS,
  [`PUT ${POD}`]: "scheduler ports node",
  [`DELETE ${POD}`]: "scheduler ports node",
  [`POST ${POD}/renew`]: "scheduler ports node",
  [`PUT ${POD}/status`]: "node",
};

const mint = async (role, node, more) =>
  (await api("POST", "/v1/tokens", { role, node, ...more })).body.token;

async function tokensFor(node) {
  const tokens = { node: await mint("node", node), stranger: await mint("node", "another") };
  for (const role of ["scheduler", "ports", "kubernetes", "extender", "viewer", "admin"])
    tokens[role] = await mint(role);
  return tokens;
}

async function whoMay(method, path, tokens) {
  const allowed = [];
  for (const [who, token] of Object.entries(tokens)) {
    const { status } = await api(method, path, undefined, { token });
    if (status !== 401 && status !== 403) allowed.push(who);
  }
  return allowed.sort();
}

describe("who may call what", () => {
  test.each([
    { allocatable: { pods: "0" } },
    { listeners: [{ hostPort: 80 }] },
    { ephemeralPorts: "1-9" },
    { warnings: ["x"] },
  ])("a kubernetes token reports pods, and not %j", async (part) => {
    const node = newNode();
    const token = await mint("kubernetes");
    const report = (more) =>
      api(
        "PUT",
        `${node.base}/reports/kubernetes`,
        { observedAt: new Date().toISOString(), pods: [], ...more },
        { token },
      );
    expect((await report(part)).body).toMatchObject({
      code: 403,
      message: expect.stringContaining(Object.keys(part)[0]),
    });
    expect([(await report()).status, (await node.admit(pod("a", [80]))).status]).toEqual([
      200, 201,
    ]);
  });

  test("every route has a row", () => {
    const routes = worker.routes
      .filter(({ method }) => method !== "ALL")
      .map(({ method, path }) => `${method} ${path}`);
    expect([...new Set(routes)].sort()).toEqual(Object.keys(MATRIX).sort());
  });

  test.each(Object.entries(MATRIX))("%s: %s", async (route, roles) => {
    const { name } = newNode();
    const [method, pattern] = route.split(" ");
    const tokens = { nobody: null, ...(await tokensFor(name)) };
    const expected = roles === "anyone" ? Object.keys(tokens) : `admin ${roles}`.trim().split(" ");
    const path = pattern.replace(":node", name.toUpperCase()).replace(/:\w+/g, "x");
    expect(await whoMay(method, path, tokens)).toEqual(expected.sort());
  });

  test.each([
    ["POST", "/pods?source=kubernetes"],
    ["POST", "/pods?sourc%65=kubernete%73"],
    ["PUT", "/sources/kubernetes"],
    ["PUT", "/sources/%6Bubernetes"],
    ["PUT", "/reports/kubernetes"],
  ])("%s %s is for the role kubernetes", async (method, path) => {
    const node = newNode();
    expect(await whoMay(method, node.base + path, await tokensFor(node.name))).toEqual([
      "admin",
      "kubernetes",
    ]);
  });

  test("only admin deletes a pod that Kubernetes reported", async () => {
    const node = newNode();
    await node.report({ pods: [seen({ name: "a", uid: "u" }, [80])] }, "kubernetes");
    expect(
      await whoMay("DELETE", `${node.base}/pods/default/a?force=true`, await tokensFor(node.name)),
    ).toEqual(["admin"]);
  });

  test("the role kubernetes neither ends nor revives another source's pod", async () => {
    const node = newNode();
    const { results } = await node.admit([pod("a", [80]), pod("b", [81])]);
    await node.setPhase("b", "Failed");
    const pods = [seen(results[0], [], { phase: "Failed" }), seen(results[1])];
    const body = { observedAt: new Date().toISOString(), pods };
    const { status } = await api("PUT", `${node.base}/reports/kubernetes`, body, {
      token: await mint("kubernetes"),
    });
    expect([status, await node.states()]).toEqual([200, ["a Granted", "b Ended"]]);
  });

  test("a viewer sees listed fields only", async () => {
    const node = newNode();
    const annotations = { note: "secret" };
    await node.set({ metadata: { annotations, labels: { zone: "a" } }, madeUp: "secret" });
    const container = {
      env: [{ name: "A", value: "secret" }],
      command: ["secret"],
      madeUp: "secret",
    };
    const { result } = await node.admit(
      pod("a", [80], { metadata: { annotations }, container, madeUp: "secret" }),
    );
    await node.report({
      pods: [seen(result, [80], { containerStatuses: [{ message: "secret" }] })],
    });
    const token = await mint("viewer");
    for (const [path, shown] of [
      ["", "zone"],
      ["/pods", "app:1"],
      ["/pods/default/a", "Running"],
      ["/events", "80/TCP"],
    ]) {
      const { text } = await api("GET", node.base + path, undefined, { token });
      expect([text.includes(shown), text.includes("secret")]).toEqual([true, false]);
    }
  });
});

describe("a token", () => {
  const statusWith = async (node, token, bindings) =>
    (await api("POST", `${node.base}/pods`, pod("a"), { token, bindings })).status;

  test.each(["/tokens", "?force=true"])(
    "of a node is revoked by DELETE node%s, for good",
    async (path) => {
      const [node, other] = [newNode(), newNode()];
      const [token, others] = [await mint("node", node.name), await mint("node", other.name)];
      expect(await statusWith(node, token)).toBe(201);
      await node.call("DELETE", path);
      await node.restart();
      expect([await statusWith(node, token), await statusWith(other, others)]).toEqual([401, 201]);
      expect(await statusWith(node, await mint("node", node.name))).toBeLessThan(300);
      expect(await statusWith(node, token)).toBe(401);
    },
  );

  test("is checked without a call of its own", async () => {
    const node = newNode();
    const token = await mint("node", node.name);
    const getByName = vi.fn((name) => env.NODE_LEDGER.getByName(name));
    await statusWith(node, token, { ...env, NODE_LEDGER: { getByName } });
    expect(getByName).toHaveBeenCalledTimes(1);
  });

  test("expires only if asked to", async () => {
    const advance = stopClock();
    const [brief, lasting] = [
      await mint("scheduler", undefined, { ttlSeconds: 60 }),
      await mint("scheduler"),
    ];
    expect(await statusWith(newNode(), brief)).toBe(201);
    advance(61);
    expect([await statusWith(newNode(), brief), await statusWith(newNode(), lasting)]).toEqual([
      401, 201,
    ]);
  });

  test("works through a rotation, and not after it", async () => {
    const token = await mint("scheduler");
    const after = { ...env, PORTLEDGER_ADMIN_TOKEN: "the-next-token-of-ample-length" };
    const during = { ...after, PORTLEDGER_PREVIOUS_ADMIN_TOKEN: "test-token-of-ample-length" };
    const fresh = (await api("POST", "/v1/tokens", { role: "scheduler" }, { bindings: during }))
      .body.token;
    const statuses = (bindings) =>
      Promise.all(
        [token, "test-token-of-ample-length", fresh].map((each) =>
          statusWith(newNode(), each, bindings),
        ),
      );
    expect([await statuses(during), await statuses(after)]).toEqual([
      [201, 201, 201],
      [401, 401, 201],
    ]);
  });

  test("that was altered or is unsigned is refused", async () => {
    const [header, , signature] = (await mint("viewer")).split(".");
    const encode = (value) => btoa(JSON.stringify(value)).replaceAll("=", "");
    const admin = encode({ role: "admin", iss: "portledger" });
    for (const token of [`${header}.${admin}.${signature}`, `${encode({ alg: "none" })}.${admin}.`])
      expect(await statusWith(newNode(), token)).toBe(401);
  });

  test.each([
    { role: "node" },
    { role: "viewer", node: "a" },
    { role: "root" },
    { role: "viewer", ttlSeconds: 0 },
  ])("is not made for %j", async (body) =>
    expect((await api("POST", "/v1/tokens", body)).status).toBe(422),
  );
});
