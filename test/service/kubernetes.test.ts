import { runDurableObjectAlarm, runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { describe, expect, test, vi } from "vitest";
import { shardOf } from "../../src/placement/shards";
import LEGACY from "../fixtures/wire/admission-binding-legacy-resource.json";
import BINDING from "../fixtures/wire/admission-binding-scheduler.json";
import WITHOUT_UID from "../fixtures/wire/admission-binding-without-uid.json";
import DRY_RUN from "../fixtures/wire/admission-create-dryrun.json";
import UNBOUND from "../fixtures/wire/admission-create-generatename.json";
import CREATE from "../fixtures/wire/admission-create-nodename.json";
import DELETE from "../fixtures/wire/admission-delete-collection.json";
import EVICTION from "../fixtures/wire/admission-eviction.json";
import STATUS from "../fixtures/wire/admission-status-succeeded.json";
import WITH_NODES from "../fixtures/wire/extender-filter.nodecache-false.json";
import WITH_NAMES from "../fixtures/wire/extender-filter.nodecache-true.json";
import { api, newNode, stopClock } from "../support/api";
import { breakMethod, lost } from "../support/fleet";
import { pod, seen, times } from "../support/pods";
import { IndexShard } from "../support/worker";

const send = async (review, options) =>
  (await api("POST", "/v1/kubernetes/validate?timeout=10s", review, options)).body.response;
const about = (recorded, name, object) => ({
  ...recorded,
  request: { ...recorded.request, name, object },
});
const kubePod = (name, ports, nodeName, metadata) =>
  pod(name, ports, { metadata: { uid: `uid-${name}`, ...metadata }, spec: { nodeName } });
const create = (name, ports, node, recorded = node ? CREATE : UNBOUND) =>
  send(about(recorded, name, kubePod(name, ports, node?.name)));

function bind(name, node, recorded = BINDING) {
  const { metadata } = recorded.request.object;
  return send(
    about(recorded, name, {
      metadata: { ...metadata, name, uid: metadata.uid && `uid-${name}` },
      target: { name: node.name },
    }),
  );
}

describe("the webhook", () => {
  test.each([BINDING, LEGACY, WITHOUT_UID])(
    "lets one of 20 bindings through (%#)",
    async (recorded) => {
      const node = newNode();
      const names = times(20, (i) => `${node.name}-${i}`);
      for (const name of names) await create(name, [80]);
      const verdicts = await Promise.all(names.map((name) => bind(name, node, recorded)));
      const winners = names.filter((_, i) => verdicts[i].allowed);
      expect(winners).toHaveLength(1);
      expect(verdicts.find(({ allowed }) => !allowed)).toMatchObject({
        uid: recorded.request.uid,
        status: { code: 409, message: expect.stringContaining(winners[0]) },
      });
      expect((await bind(winners[0], node, recorded)).allowed).toBe(true);
    },
  );

  test("grants a lease, which lapses unless a report confirms it", async () => {
    const advance = stopClock();
    const node = newNode();
    await node.set({
      spec: { taints: [{ key: "a", effect: "NoExecute" }] },
      status: { allocatable: { pods: "0" } },
    });
    await create("stored", [80], node);
    await create("failed", [81], node);
    await node.report({ pods: [seen({ name: "stored", uid: "uid-stored" }, [80])] }, "kubernetes");
    advance(39);
    expect(await node.holders()).toHaveLength(2);
    advance(2);
    expect([await node.holders(), await node.served()]).toEqual([["80/TCP stored"], undefined]);
    await node.report({ pods: [] }, "kubernetes");
    expect(await node.states()).toEqual([]);
  });

  test("writes nothing for a dry run, a pod without ports, a mirror or another operation", async () => {
    const node = newNode();
    const getByName = vi.fn();
    const bindings = { ...env, NODE_LEDGER: { getByName }, POD_DIRECTORY: { getByName } };
    const mirror = kubePod("m", [80], node.name, {
      annotations: { "kubernetes.io/config.mirror": "" },
    });
    const reviews = [
      about(CREATE, "a", kubePod("a", [], node.name)),
      about(UNBOUND, "a", kubePod("a", [])),
      about(CREATE, "m", mirror),
      about(DRY_RUN, "a", kubePod("a", [80])),
    ];
    for (const review of [...reviews, DELETE, EVICTION, STATUS])
      expect((await send(review, { bindings })).allowed).toBe(true);
    expect(getByName).not.toHaveBeenCalled();
    expect((await create("a", [80], node, DRY_RUN)).allowed).toBe(true);
    expect((await node.call("GET", "")).status).toBe(404);
  });

  test("takes every spelling that Kubernetes does, as the wider claim", async () => {
    const node = newNode();
    expect((await create("odd", ["banana:80", 80, "0.0.0.0:80"], node)).allowed).toBe(true);
    expect((await create("other", ["10.0.0.1:80"], node)).allowed).toBe(false);
    expect(
      (
        await create(
          "wide",
          times(3000, (i) => 10_000 + 2 * i),
          node,
        )
      ).allowed,
    ).toBe(true);
    expect((await create("inside", [15_998], node)).allowed).toBe(false);
    const annotated = kubePod("noted", [81], node.name, {
      annotations: { "portledger/ports": "{{", "portledger/port": "x" },
    });
    expect((await send(about(CREATE, "noted", annotated))).allowed).toBe(true);
  });

  test("remembers only claims, for an hour unless the pod is still pending", async () => {
    const advance = stopClock();
    const node = newNode();
    await node.admit(pod("holder", [80]));
    const secret = kubePod("forgotten", [80]);
    secret.spec.containers[0].env = [{ name: "A", value: "secret" }];
    await send(about(UNBOUND, "forgotten", secret));
    await create("kept", [80]);
    const shard = (name) => env.POD_DIRECTORY.getByName(`${shardOf(`default/${name}`)}`);
    const stored = await runInDurableObject(shard("forgotten"), (_, { storage }) =>
      JSON.stringify(storage.sql.exec("SELECT * FROM pending").toArray()),
    );
    expect([stored.includes("forgotten"), stored.includes("secret")]).toEqual([true, false]);
    advance(3000);
    await api("POST", "/v1/kubernetes/pending", { items: [kubePod("kept", [80])] });
    advance(700);
    for (const name of ["forgotten", "kept"]) await runDurableObjectAlarm(shard(name));
    expect([(await bind("forgotten", node)).allowed, (await bind("kept", node)).allowed]).toEqual([
      true,
      false,
    ]);
  });
});

describe("the extender", () => {
  const filter = (body, options) => api("POST", "/v1/kubernetes/extender/filter", body, options);
  const basic = (token) => ({
    token: null,
    headers: { Authorization: `Basic ${btoa(`scheduler:${token}`)}` },
  });

  test("drops the nodes with a reservation or a listener, in both modes", async () => {
    await newNode("node-1").set({
      spec: { reservedPorts: [{ name: "proxy", ports: "8000-8999" }] },
    });
    await newNode("node-2").report({ listeners: [{ hostPort: 8080, process: "nginx" }] });
    await create("known", [8080], newNode("node-3"));
    const { token } = (await api("POST", "/v1/tokens", { role: "extender" })).body;
    const FailedNodes = {
      "node-1": "host port 8000-8999/TCP is reserved as proxy",
      "node-2": expect.stringContaining("nginx"),
    };
    expect((await filter(WITH_NAMES, basic(token))).body).toMatchObject({
      NodeNames: ["node-3"],
      FailedNodes,
    });
    const { body } = await filter({ ...WITH_NODES, Pod: WITH_NAMES.Pod }, basic(token));
    expect(body.Nodes.items).toEqual(
      WITH_NODES.Nodes.items.filter(({ metadata }) => metadata.name === "node-3"),
    );
    expect(
      (await api("GET", "/v1/nodes", undefined, basic("test-token-of-ample-length"))).status,
    ).toBe(401);
  });

  test("reports every failure as a 200", async () => {
    breakMethod(IndexShard, "findObstacles", lost);
    for (const [body, token] of [
      [WITH_NAMES, "wrong"],
      ["{", "test-token-of-ample-length"],
      [{}, "test-token-of-ample-length"],
      [WITH_NAMES, "test-token-of-ample-length"],
    ])
      expect(await filter(body, basic(token))).toMatchObject({
        status: 200,
        body: { Error: expect.any(String) },
      });
  });
});
