// What the Worker does when a call to an object fails.
import { env } from "cloudflare:workers";
import { describe, expect, test } from "vitest";
import { api, newNode } from "../support/api";
import { newFleet } from "../support/fleet";
import { pod, workload } from "../support/pods";

const PORTLEDGER_CLUSTER = { fetch: async () => new Response("OK") };
const PASSING = { retryable: true };
const generated = pod(undefined, [80], { metadata: { generateName: "job-" } });

/** The first call to `binding` fails with these properties. It has arrived, and `meanwhile` runs after it. */
function failingOnce(binding, properties, { meanwhile, ...more } = {}) {
  const hints = [];
  let failed = false;
  const getByName = (name, options) => {
    hints.push(options?.locationHint);
    const stub = env[binding].getByName(name, options);
    const send =
      (method) =>
      async (...args) => {
        const answer = await stub[method](...args);
        if (failed || !properties) return answer;
        failed = true;
        await meanwhile?.();
        throw Object.assign(new Error("the answer was lost"), properties);
      };
    const ping = (tryId) => stub.ping(tryId);
    return new Proxy({}, { get: (_, method) => (method === "ping" ? ping : send(method)) });
  };
  return { hints, bindings: { ...env, ...more, [binding]: { getByName } } };
}

const report = () => ({ observedAt: new Date().toISOString() });

test.each([
  ["a read is sent again", "GET", "/pods", undefined, PASSING, 200, 2],
  [
    "so is a named admission, which finds its own grant",
    "POST",
    "/pods",
    pod("b", [80]),
    PASSING,
    200,
    2,
  ],
  ["so is a sync", "PUT", "/sources/git", [pod("b", [80])], PASSING, 200, 2],
  ["so is a report", "PUT", "/reports/agent", report(), PASSING, 200, 2],
  ["a generated name is not", "POST", "/pods", generated, PASSING, 503, 1],
  ["nor is a delete", "DELETE", "/pods/default/a", undefined, PASSING, 503, 1],
  [
    "nor anything, when it is overloaded",
    "GET",
    "/pods",
    undefined,
    { ...PASSING, overloaded: true },
    503,
    1,
  ],
  ["nor after a fault that would only recur", "GET", "/pods", undefined, {}, 503, 1],
])("%s", async (_, method, path, body, properties, status, calls) => {
  const node = newNode();
  await node.admit(pod("a"));
  const { hints, bindings } = failingOnce("NODE_LEDGER", properties);
  const answer = await api(method, node.base + path, body, { bindings });
  expect([answer.status, hints.length, answer.headers.has("Retry-After")]).toEqual([
    status,
    calls,
    status === 503,
  ]);
});

describe("an object that runs another release gives a 503 to repeat, and changes nothing", () => {
  const through = (stubOf) => ({
    bindings: {
      ...env,
      NODE_LEDGER: { getByName: (name) => stubOf(env.NODE_LEDGER.getByName(name)) },
    },
  });

  test.each([
    [
      "one that lacks the method",
      () => ({ admit: (...args) => env.FLEET_INDEX.getByName("0").admit(...args) }),
    ],
    ...[-1, 1].map((step) => [
      `one whose version is off by ${step}`,
      (stub) => ({
        admit: (header, ...args) =>
          stub.admit({ ...header, version: header.version + step }, ...args),
      }),
    ]),
  ])("%s", async (_, stubOf) => {
    const node = newNode();
    await node.admit(pod("a"));
    const { status, headers, body } = await api(
      "POST",
      `${node.base}/pods`,
      pod("b", [80]),
      through(stubOf),
    );
    expect([status, headers.has("Retry-After"), body.details.causes[0].reason]).toEqual([
      503,
      true,
      "VersionSkew",
    ]);
    expect(await node.holders()).toEqual([]);
  });
});

test("a named placement is sent again, and keeps its node", async () => {
  const fleet = await newFleet(2);
  const body = pod("a", [80], {
    metadata: { namespace: fleet.id },
    spec: { nodeSelector: { fleet: fleet.id } },
  });
  expect(
    (await api("POST", "/v1/placements", body, failingOnce("POD_DIRECTORY", PASSING))).status,
  ).toBe(201);
  expect((await fleet.holders()).sort()).toEqual(["", "80/TCP a"]);
});

describe("in a cluster, a repeated write gets the answer to its first try", () => {
  const lossy = (binding, meanwhile) =>
    failingOnce(binding, PASSING, { PORTLEDGER_CLUSTER, meanwhile });

  test("on a node", async () => {
    const node = newNode();
    const send = (method, path, body) =>
      api(method, node.base + path, body, lossy("NODE_LEDGER", node.restart));
    const [{ name }] = (await send("POST", "/pods", generated)).body.results;
    expect(await node.holders()).toEqual([`80/TCP ${name}`]);
    const { resourceVersion } = (await node.call("GET", "")).body.metadata;
    expect(
      (await send("PATCH", "", { metadata: { resourceVersion, labels: { a: "b" } } })).status,
    ).toBe(200);
    expect((await send("DELETE", `/pods/default/${name}`)).status).toBe(200);
    expect((await send("DELETE", `/pods/default/${name}`)).status).toBe(404);
    expect((await send("DELETE", "")).status).toBe(200);
  });

  test("and does not bring back a pod that was deleted in between", async () => {
    const node = newNode();
    const answer = await api(
      "POST",
      `${node.base}/pods`,
      pod("a", [80]),
      lossy("NODE_LEDGER", () => node.delete("a")),
    );
    expect([answer.status, await node.holders()]).toEqual([201, []]);
  });

  test("also if the first hangs, while its object runs on elsewhere", async () => {
    const node = newNode();
    const hanging = lossy("NODE_LEDGER", () => new Promise(() => {}));
    expect((await api("POST", `${node.base}/pods`, generated, hanging)).status).toBe(201);
    expect((await node.holders()).length).toBe(1);
  });

  test("in the directory", async () => {
    const fleet = await newFleet(1);
    const send = async (method, path, body) =>
      (await api(method, path, body, lossy("POD_DIRECTORY"))).status;
    await fleet.create(pod("a", [80]));
    const kept = `/v1/workloads/${fleet.id}/w`;
    expect([
      await send("POST", `${fleet.path("a")}/binding`, {
        kind: "Binding",
        target: { name: fleet.nodes[0].name },
      }),
      await send("DELETE", fleet.path("a")),
      await send("POST", `/v1/pods?namespace=${fleet.id}`, generated),
      (await fleet.entries()).length,
      (await api("PUT", kept, workload("Deployment", "w", [], { replicas: 0 }))).status,
      await send("DELETE", kept),
    ]).toEqual([201, 200, 201, 1, 201, 200]);
  });
});

test.each([
  [undefined, 200],
  [PORTLEDGER_CLUSTER, 200],
  [{ fetch: async () => new Response("", { status: 503 }) }, 503],
  [{ fetch: () => Promise.reject(new Error("closed")) }, 503],
])("/readyz is open, and goes by the instance's place in a cluster: %#", async (peer, status) => {
  expect(
    (
      await api("GET", "/readyz", undefined, {
        token: null,
        bindings: { ...env, PORTLEDGER_CLUSTER: peer },
      })
    ).status,
  ).toBe(status);
});

test.each([
  ["NODE_LEDGER", "/v1/nodes/near"],
  ["FLEET_INDEX", "/v1/nodes"],
  ["POD_DIRECTORY", "/v1/pods"],
])(
  "PORTLEDGER_LOCATION is the hint for %s, and a misspelt one makes no object",
  async (binding, path) => {
    const [right, wrong] = ["WEUR", "europe"].map((PORTLEDGER_LOCATION) =>
      failingOnce(binding, undefined, { PORTLEDGER_LOCATION }),
    );
    await api("GET", path, undefined, right);
    const { body } = await api("GET", path, undefined, wrong);
    expect([new Set(right.hints), wrong.hints, body.message]).toEqual([
      new Set(["weur"]),
      [],
      expect.stringContaining("must be one of wnam"),
    ]);
  },
);
