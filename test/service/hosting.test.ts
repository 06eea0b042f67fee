// Which nodes get containers, and what is said of them.
import { describe, expect, test } from "vitest";
import { api, newNode } from "../support/api";
import { keptFleet } from "../support/kept";
import { pod, portClaim, seen, unwatched } from "../support/pods";

const condition = (status, name) => status.conditions.find(({ type }) => type === name);
const claim = (name, labels) => ({ ...portClaim(name, { name: "x" }), metadata: { name, labels } });
const on = ({ name }) => ({
  affinity: {
    nodeAffinity: {
      requiredDuringSchedulingIgnoredDuringExecution: {
        nodeSelectorTerms: [
          { matchFields: [{ key: "metadata.name", operator: "In", values: [name] }] },
        ],
      },
    },
  },
});

describe("a name is not a host", () => {
  const cordon = async (node) => {
    await node.admit(claim("c"));
    for (const unschedulable of [true, false])
      await node.call("PATCH", "", { spec: { unschedulable } });
  };

  test.each([
    ["a claim", (node) => node.admit(claim("c")), false, false],
    ["a posted pod", (node) => node.admit(pod("p")), false, false],
    ["a cluster", (node) => node.report({ pods: [] }, "kubernetes"), false, false],
    ["an engine", (node) => node.report({ pods: [] }, "container-engine"), false, false],
    ["an agent without a kubelet", (node) => node.report({ listeners: [] }), false, false],
    ["a cordon that was lifted", cordon, false, false],
    ["its Node", (node) => node.set({}), true, false],
    ["its annotation", (node) => node.set(unwatched()), true, true],
    ["its kubelet's pods", (node) => node.report({ pods: [] }), true, true],
  ])("a node known from %s", async (_, make, takesPods, takesReplicas) => {
    const { put, pass, nodes, replicas, status, id } = await keptFleet(0);
    const node = newNode();
    nodes.push(node);
    await make(node);
    const place = async (body) =>
      (await api("POST", `/v1/placements?namespace=${id}`, body)).body.results[0];
    const placed = await place(pod("a", [], { spec: on(node) }));
    expect([placed.admitted, placed.reasons.includes("NoKubelet")]).toEqual([
      takesPods,
      !takesPods,
    ]);
    expect(
      (await place({ ...claim("b"), spec: { ports: [{ name: "x" }], ...on(node) } })).node,
    ).toBe(node.name);
    const quiet = { ...node };
    nodes[0] = Object.assign(quiet, { report: () => {} });
    for (const kind of ["Deployment", "DaemonSet"]) {
      await api("DELETE", `/v1/workloads/${id}/web`);
      await pass();
      await put({ kind, pod: { nodeSelector: {}, ...on(node) } });
      await pass();
      expect([
        (await replicas()).some(({ workload }) => workload.kind === kind),
        condition(await status(), "ReplicaFailure")?.reason,
      ]).toEqual(takesReplicas ? [true, undefined] : [false, "NoKubelet"]);
    }
  });

  test("a crashing version stalls beside a node that would take it in silence", async () => {
    const { put, pass, wanted, status, id } = await keptFleet(1);
    await newNode().set({ metadata: { labels: { fleet: id } } });
    for (const image of ["v1", "bad"]) {
      await put({ image });
      await pass();
    }
    expect([await wanted(), condition(await status(), "ReplicaFailure").reason]).toEqual([
      "0:bad 0:v1",
      "CrashLoopBackOff",
    ]);
  });

  test("a rollout without an agent says that it could not be confirmed", async () => {
    const { put, pass, status } = await keptFleet(1, { hosts: false });
    await put();
    await pass();
    expect(await status()).toMatchObject({ unconfirmedReplicas: 1 });
    expect(condition(await status(), "Progressing").message).toContain("could not be confirmed");
  });

  test.each([
    [{ strategy: { rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } } }],
    [{ strategy: { type: "Recreate" } }],
    [{ kind: "DaemonSet" }],
  ])("a replica on a node that takes none is neither ready nor stopped (%j)", async (spec) => {
    const { put, pass, wanted, nodes, status, id } = await keptFleet(1, { hosts: false });
    await put(spec);
    await pass();
    await nodes[0].call("PATCH", "", { metadata: { annotations: null } });
    await put({ ...spec, image: "v2" });
    await pass(12, 100);
    expect([
      await wanted(),
      (await status()).readyReplicas,
      condition(await status(), "ReplicaFailure").reason,
    ]).toEqual(["0:v1", 0, "NoKubelet"]);
    expect((await api("GET", `/v1/endpoints?namespace=${id}`)).body.items).toEqual([]);
  });

  test("such a replica goes once a host serves its successor", async () => {
    const { put, pass, wanted, nodes, id } = await keptFleet(1, { hosts: false });
    await put({ replicas: 2 });
    await pass();
    await nodes[0].call("PATCH", "", { metadata: { annotations: null } });
    nodes.push(newNode());
    await nodes[1].set(unwatched({ fleet: id }));
    await pass();
    expect(await wanted()).toBe("0:v1 0:v1");
    await put({ replicas: 2, image: "v2" });
    await pass(12);
    expect(await wanted()).toBe("1:v2 1:v2");
  });
});

test("no node or backend can put itself among a workload's endpoints", async () => {
  const { put, pass, nodes, id } = await keptFleet(1);
  await put({ ports: [80] });
  await pass();
  const other = newNode();
  const mint = async (body) => (await api("POST", "/v1/tokens", body)).body;
  const [host, backend] = [
    await mint({ role: "node", node: other.name }),
    await mint({ role: "ports" }),
  ];
  const labels = { app: "web" };
  const post = (body, as, query = "") =>
    api("POST", `${other.base}/pods?namespace=${id}&${query}`, body, as);
  await post([claim("canary", labels), claim("relabelled", { app: "db" })]);
  await post([claim("claim", labels), claim("own", { app: "db" })], host);
  await post(claim("relabelled", labels), host, "replace=true");
  await post(claim("lease", labels), backend);
  const forged = ["file", "http"].map((source, at) => {
    const each = seen(
      { name: source, uid: source },
      [81 + at],
      {},
      { "kubernetes.io/config.source": source },
    );
    return { ...each, metadata: { ...each.metadata, namespace: id, labels } };
  });
  await api(
    "PUT",
    `${other.base}/reports/agent`,
    { observedAt: new Date().toISOString(), pods: forged },
    host,
  );
  nodes.push({ ...other, report: () => {} });
  await pass(2, 3);
  const names = async (query) =>
    (await api("GET", `/v1/endpoints?namespace=${id}&${query}`)).body.items
      .map(({ name }) => name.split("-")[0])
      .sort();
  expect([
    await names("labelSelector=app=web"),
    await names("labelSelector=app=db"),
    await names(""),
  ]).toEqual([["canary", "web"], ["own"], ["canary", "own", "web"]]);
});
