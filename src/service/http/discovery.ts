// Which of the ready pods a caller is sent to.

import { groupBy } from "../../core/collections";
import type { EndpointFilter } from "../../core/fleet/endpoints";
import type { Summary } from "../../core/fleet/summary";
import type { Page, PageQuery } from "../../core/page";
import { matchesLabels } from "../../core/selectors";
import { TIMINGS } from "../../core/timings";
import type { Endpoint } from "../../core/values";
import { ALL_SHARDS, mergedPage, shardOf } from "../../placement/shards";
import { findUnreachable, readFleet } from "../../placement/survey";
import type { WorkloadLabels } from "../../workloads/workloads";
import { type Env, runOf } from "../env";
import { cursorOfEndpoint } from "../index/endpoint-table";
import type { NodeCursor } from "../index/node-pages";
import { fleetOf, indexOf, workloadsOf } from "../rpc/stubs";

/** Returns a function that reads one page. */
export async function discovery(
  env: Env,
  { labelSelector, namespace, port }: EndpointFilter,
): Promise<(page: PageQuery<NodeCursor>) => Promise<Page<Endpoint>>> {
  const filter = { labelSelector, namespace, port };
  const without = groupBy(await findUnreachable(fleetOf(env), await nodesOnceHeard(env)), shardOf);
  return async ({ after, limit }) => {
    const page = await mergedPage({ limit }, cursorOfEndpoint, (shard, most) =>
      indexOf(env, shard).listEndpoints({
        ...filter,
        after,
        limit: most,
        without: without.get(shard) ?? [],
      }),
    );
    const doubtful = page.items.some(([, each]) => each.selfDeclared && pairsOf(each).length > 0);
    const reserved = doubtful ? await labelsOfSelected(env, filter) : new Set();
    const items = page.items.flatMap(([, { selfDeclared, ...endpoint }]) =>
      selfDeclared && pairsOf(endpoint).some((pair) => reserved.has(pair)) ? [] : endpoint,
    );
    return { ...page, items };
  };
}

/** Just after a start the data may be lost or old, and the hosts are about to say what runs. */
async function nodesOnceHeard(env: Env): Promise<Summary[]> {
  const read = async (): Promise<Summary[]> => {
    const { nodes, failure } = await readFleet(fleetOf(env));
    if (failure) throw failure;
    return nodes;
  };
  const [nodes, run] = [await read(), runOf(env)];
  const waitMs = run && !run.inCluster ? run.startedAt + TIMINGS.startUp - Date.now() : 0;
  const mayChange = nodes.length === 0 || nodes.some(({ kubelet }) => kubelet === "reported");
  if (waitMs <= 0 || !mayChange) return nodes;
  await scheduler.wait(Math.min(waitMs, TIMINGS.startUp));
  return read();
}

function pairsOf({ labels }: Pick<Endpoint, "labels">): string[] {
  return Object.entries(labels).map(([key, value]) => `${key}=${value}`);
}

/** By shard, for when it does not answer. */
const lastKnown = new Map<number, WorkloadLabels[]>();

/** The labels of the workloads that a query selects. No host or backend may pass itself off with one of them. */
async function labelsOfSelected(
  env: Env,
  { labelSelector = [], namespace }: EndpointFilter,
): Promise<Set<string>> {
  const ask = async (shard: number): Promise<WorkloadLabels[]> => {
    const known = await workloadsOf(env, shard)
      .listLabels()
      .catch((error) => lastKnown.get(shard) ?? Promise.reject(error));
    lastKnown.set(shard, known);
    return known;
  };
  const selected = (await Promise.all(ALL_SHARDS.map(ask)))
    .flat()
    .filter(
      (each) =>
        each.namespace === (namespace ?? each.namespace) &&
        matchesLabels(labelSelector, each.labels),
    );
  return new Set(selected.flatMap(pairsOf));
}
