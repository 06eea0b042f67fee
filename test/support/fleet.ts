import { runDurableObjectAlarm, runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { onTestFinished, vi } from "vitest";
import { shardOf } from "../../src/placement/shards";
import { api, newNode, restart } from "./api";
import { times } from "./pods";

export const ring = (node) => runDurableObjectAlarm(env.NODE_LEDGER.getByName(node.name));

/** Nodes and a namespace that no other test uses. `own` confines a pod to them. */
export async function newFleet(size, spec = {}) {
  const id = `f${crypto.randomUUID().slice(0, 8)}`;
  const nodes = times(size, (i) => newNode(`${id}-${i}`));
  for (const [i, node] of nodes.entries()) {
    const addresses = [{ type: "ExternalIP", address: `192.0.2.${i}` }];
    await node.set({ metadata: { labels: { fleet: id } }, spec, status: { addresses } });
  }
  const own = (pod) => ({
    ...pod,
    metadata: { ...pod.metadata, namespace: id },
    spec: { ...pod.spec, nodeSelector: { fleet: id } },
  });
  const path = (name) => `/v1/pods/${id}/${name}`;
  const shard = (name) => `${shardOf(`${id}/${name}`)}`;
  const directory = (name) => env.POD_DIRECTORY.getByName(shard(name));
  return {
    id,
    nodes,
    path,
    named: (name) => nodes.find((node) => node.name === name),
    async place(pods, query = "") {
      const answer = await api("POST", `/v1/placements?${query}`, [pods].flat().map(own));
      return { ...answer, results: answer.body.results, result: answer.body.results?.[0] };
    },
    create: (pod) => api("POST", "/v1/pods", own(pod)),
    bind: (name, node, metadata) =>
      api("POST", `${path(name)}/binding`, {
        kind: "Binding",
        metadata,
        target: { name: node.name },
      }),
    get: async (name) => (await api("GET", path(name))).body,
    listed: async () =>
      (await api("GET", "/v1/pods")).body.items.filter(({ metadata }) => metadata.namespace === id),
    /** What the directory has, whatever the nodes say. */
    entries: async () =>
      (await api("GET", "/v1/backup/pods")).body.items.filter(({ namespace }) => namespace === id),
    holders: async () =>
      (await Promise.all(nodes.map((node) => node.holders()))).map((held) => held.join()),
    inDirectory: (name, action) => runInDurableObject(directory(name), action),
    ringDirectory: (name) => runDurableObjectAlarm(directory(name)),
    restartDirectory: (name) => restart(env.POD_DIRECTORY, shard(name)),
  };
}

/** Replaces a method of an object's class for the test; `fault` gets a function that runs the real one. */
export function breakMethod(type, method, fault) {
  const real = type.prototype[method];
  const spy = vi.spyOn(type.prototype, method).mockImplementation(function (...args) {
    return fault(() => real.apply(this, args), ...args);
  });
  onTestFinished(() => spy.mockRestore());
  return spy;
}

export function lost() {
  throw new Error("the message was lost");
}
