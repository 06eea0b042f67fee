import { expect } from "vitest";
import { pod, portClaim, seen, times, unwatched, workload } from "./pods";
import { all, eventually } from "./processes";

const YEAR = 365 * 24 * 3600;

/** Some of everything that an installation stores. */
export async function populate(client, bulk = 0) {
  const now = () => new Date().toISOString();
  await client.putNode("one", {
    metadata: { labels: { zone: "a" } },
    spec: { reservedPorts: [{ ports: "22" }], portPools: { games: "7000-7999" } },
  });
  const { results } = await client.admit("one", [
    pod("web", [80]),
    pod("old", [81]),
    pod("job"),
    pod("refused", [80]),
    portClaim("picked", { name: "x", pool: "games", count: 3 }),
  ]);
  await client.admit("one", [pod("z-first", [80]), pod("a-second", [80])], { onReject: "wait" });
  await client.sync("one", "git", [pod("synced", [82])]);
  const pods = [
    seen(results[0], [80]),
    seen(results[1], [81]),
    seen(results[2], [], { phase: "Succeeded" }),
    seen({ name: "static", uid: "u1" }, [83]),
  ];
  await client.report("one", "kubernetes", {
    observedAt: now(),
    pods,
    listeners: [{ hostPort: 53, process: "dns" }],
    allocatable: { cpu: "4" },
  });
  await client.deletePod(results[1]);
  await client.place(pod("placed", [84], { spec: { nodeSelector: { zone: "a" } } }), {
    ttlSeconds: bulk ? YEAR : undefined,
  });
  await client.createPods(pod("unassigned", [85]));
  await client.admit(
    "two",
    times(bulk || 1, (i) => pod(`p${i}`, [1000 + i])),
  );
  await client.putNode("three", unwatched({ zone: "c" }));
  await client.putWorkload(
    { namespace: "default", name: "kept" },
    workload("Deployment", "kept", [86], {}, { nodeSelector: { zone: "c" } }),
  );
  await eventually(async () =>
    expect((await all(client.workloads()))[0].status.availableReplicas).toBe(1),
  );
  await client.revokeToken((await client.createToken({ role: "ports", name: "old" })).id);
  const { token: revoked } = await client.createToken({ role: "node", node: "gone" });
  await client.admit("gone", pod("a"));
  await client.deleteNode("gone", { force: true });
  return { revoked };
}

/** All that a caller can read of it. */
export async function contents({ client, url, env }) {
  const nodes = {};
  for (const {
    metadata: { name },
  } of await all(client.nodes())) {
    const manifest = await fetch(`${url}/v1/nodes/${name}/manifest`, {
      headers: { Authorization: `Bearer ${env.PORTLEDGER_TOKEN}` },
    });
    nodes[name] = {
      node: await client.getNode(name),
      pods: await all(client.pods(name)),
      ports: await all(client.ports(name)),
      events: await all(client.events(name)),
      manifest: await manifest.text(),
    };
  }
  const workloads = (await all(client.workloads())).map(({ metadata, spec }) => ({
    metadata,
    spec,
  }));
  const tokens = await all(client.tokens());
  return { nodes, workloads, tokens, scheduled: await all(client.scheduledPods()) };
}
