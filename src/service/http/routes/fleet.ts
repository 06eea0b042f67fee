import { z } from "@hono/zod-openapi";
import { LIMITS } from "../../../core/limits";
import { mapPage, type Page, type PageQuery } from "../../../core/page";
import { podName } from "../../../core/pod/record";
import { abridge, plural } from "../../../core/text";
import { ALL_SHARDS, mergedPage } from "../../../placement/shards";
import { METRICS_TYPE } from "../../../protocol/prometheus";
import { success, toList } from "../../../protocol/render";
import {
  fleetPortListSchema,
  nodeListSchema,
  podMatchListSchema,
  successSchema,
} from "../../../protocol/schemas";
import type { Env } from "../../env";
import { cursorOfPort, type ListedNode, type RankedPort } from "../../index/index-shard";
import { listProblems } from "../../problems";
import { rebuildIndex } from "../../repair";
import { indexOf } from "../../rpc/stubs";
import { FLEET_READERS } from "../auth";
import { renderMetrics } from "../metrics";
import { option, paged, partial, portSearch, requireInOrder } from "../options";
import { route } from "../route";
import { showNode } from "../views";

const MOST_MATCHES = 500;

function nodePage(env: Env, query: PageQuery<[string]>): Promise<Page<ListedNode>> {
  return mergedPage<ListedNode>(
    query,
    ({ name }) => [name],
    (shard, limit) => indexOf(env, shard).listNodes({ ...query, limit }),
  );
}

export const fleetRoutes = [
  route("GET /v1/nodes", {
    summary: "List the nodes, from the fleet view",
    roles: [...FLEET_READERS, "kubernetes"],
    query: paged(z.tuple([z.string()]), { partial }),
    answers: { 200: ["A page of nodes", nodeListSchema] },
    async handle(call) {
      const page = await nodePage(call.env, call.query);
      return [
        200,
        toList(
          "NodeList",
          mapPage(page, (node) => showNode(call, node)),
        ),
      ];
    },
  }),

  route("GET /v1/ports", {
    summary: "List who holds which port on any node, from the fleet view",
    roles: FLEET_READERS,
    query: paged(z.tuple([z.string(), z.int()]), {
      ...portSearch,
      total: option.flag.describe("Count them all"),
      holder: option.text.describe("Part of the holder's namespace/name"),
    }),
    answers: { 200: ["A page of held ports", fleetPortListSchema] },
    async handle({ query: { total, ...query }, env }) {
      requireInOrder(query);
      const counts = total
        ? await Promise.all(ALL_SHARDS.map((shard) => indexOf(env, shard).countPorts(query)))
        : [undefined];
      const sum = counts.reduce((a, b) => (a === undefined || b === undefined ? undefined : a + b));
      const page = await mergedPage<RankedPort>(query, cursorOfPort, (shard, limit) =>
        indexOf(env, shard).listPorts({ ...query, limit }),
      );
      return [
        200,
        toList(
          "PortList",
          mapPage({ ...page, total: sum }, ({ position: _position, ...held }) => held),
        ),
      ];
    },
  }),

  route("GET /v1/fleet/pods", {
    summary: "Find pods on any node by part of their name, from the fleet view",
    roles: FLEET_READERS,
    query: z.strictObject({
      name: option.text.describe("Part of namespace/name, or of a container's name in Docker"),
    }),
    answers: { 200: [`At most ${MOST_MATCHES} of them`, podMatchListSchema] },
    async handle({ query, env, identity: { namespace } }) {
      const search = { part: query.name, namespace, limit: MOST_MATCHES + 1 };
      const answers = ALL_SHARDS.map((shard) => indexOf(env, shard).findPods(search));
      const found = (await Promise.all(answers)).flat();
      const items = found.slice(0, MOST_MATCHES).map(([node, [key, , state, container]]) => ({
        ...podName(key, ""),
        node,
        state,
        container,
      }));
      return [200, { kind: "PodMatchList", items, more: found.length > MOST_MATCHES }];
    },
  }),

  route("GET /v1/metrics", {
    summary: "Metrics for Prometheus, from the fleet view",
    roles: FLEET_READERS,
    answers: { 200: ["The text format"] },
    handle: async ({ env }) =>
      new Response(
        await renderMetrics(await listProblems(env), (after) =>
          nodePage(env, { after, limit: LIMITS.pageItems, partial: true }),
        ),
        {
          headers: { "Content-Type": METRICS_TYPE },
        },
      ),
  }),

  route("POST /v1/fleet/rebuild", {
    summary: "Fetch every node's summary again",
    roles: [],
    answers: {
      200: [
        "The view is rebuilt",
        successSchema.extend({
          failed: z.array(z.string()).describe("Nodes and files that did not answer"),
        }),
      ],
    },
    async handle({ env }) {
      const { asked, failed } = await rebuildIndex(env);
      const but = failed.length > 0 ? `; no answer from ${abridge(failed, 20)}` : "";
      return [200, { ...success(`asked ${plural(asked, "node")}${but}`), failed }];
    },
  }),
];
