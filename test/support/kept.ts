import { runDurableObjectAlarm, runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { onTestFinished } from "vitest";
import { shardOf } from "../../src/placement/shards";
import { api, restart, stopClock } from "./api";
import { newFleet } from "./fleet";
import { unwatched, workload } from "./pods";

/** A fleet with a stopped clock, and the workload `web` on it. With `hosts`, each node has a model of a kubelet. */
export async function keptFleet(size, { hosts = true } = {}) {
  const advance = stopClock();
  const fleet = await newFleet(size);
  const { id, nodes } = fleet;
  const path = `/v1/workloads/${id}/web`;
  const shard = `${shardOf(`${id}/web`)}`;
  const silent = new Set();
  let rounds = 0;
  onTestFinished(async () => {
    await api("DELETE", path);
    // Or they would be the silent majority of the next test's fleet.
    for (const node of nodes) await node.call("DELETE", "?force=true");
  });

  async function ringIfDue(objects, name) {
    const stub = objects.getByName(name);
    const at = await runInDurableObject(stub, (_, { storage }) => storage.getAlarm());
    return at !== null && at <= Date.now() && runDurableObjectAlarm(stub);
  }

  /** It runs all that it is served, and the image `bad` crashes. */
  async function report(node) {
    const { items = [] } = (await node.poll()).body;
    const pods = items.map((pod) => {
      const bad = pod.spec.containers[0].image === "bad";
      const containerStatuses = [
        { name: "app", state: bad ? { waiting: { reason: "CrashLoopBackOff" } } : {} },
      ];
      return {
        ...pod,
        status: {
          phase: "Running",
          containerStatuses,
          conditions: [{ type: "Ready", status: bad ? "False" : "True" }],
        },
      };
    });
    await node.report({ pods });
  }
  for (const node of nodes)
    await (hosts ? node.report({ pods: [] }) : node.call("PATCH", "", unwatched()));

  const replicas = async () =>
    (await Promise.all(nodes.map((node) => node.pods())))
      .flatMap((pods) => pods ?? [])
      .filter(({ status }) => status.workload && status.state !== "Ended")
      .map(({ metadata, spec, status }) => ({
        ...metadata,
        ...status,
        node: nodes.findIndex(({ name }) => name === spec.nodeName),
        image: spec.containers[0].image,
      }));

  return {
    ...fleet,
    path,
    silent,
    replicas,
    rounds: () => rounds,
    restartController: () => restart(env.POD_DIRECTORY, shard),
    put({ kind = "Deployment", image = "v1", ports = [], pod, ...spec } = {}, query = "") {
      const body = workload(kind, "web", ports, spec, { nodeSelector: { fleet: id }, ...pod });
      body.spec.template.spec.containers[0].image = image;
      return api("PUT", `${path}?${query}`, body);
    },
    status: async () => (await api("GET", path)).body.status,
    /** Such as `0:v1 1:v1`: the node and the image of each wanted replica. */
    wanted: async () =>
      (await replicas())
        .filter(({ state }) => state !== "Terminating")
        .map(({ node, image }) => `${node}:${image}`)
        .sort()
        .join(" "),
    /** Lets time pass in `steps`, and calls `each` after every one. */
    async pass(steps = 6, seconds = 0.3, each = () => {}) {
      for (let step = 0; step < steps; step++) {
        advance(seconds);
        for (const node of nodes) {
          if (hosts && !silent.has(node)) await report(node);
          await ringIfDue(env.NODE_LEDGER, node.name);
          await ringIfDue(env.FLEET_INDEX, `${shardOf(node.name)}`);
        }
        rounds += await ringIfDue(env.POD_DIRECTORY, shard);
        await each();
      }
    },
  };
}
