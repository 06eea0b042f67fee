import { z } from "@hono/zod-openapi";
import { LIMITS } from "../../../core/limits";
import { mapPage, type Page, type PageQuery } from "../../../core/page";
import { abridge, plural } from "../../../core/text";
import { ALL_SHARDS, mergedPage } from "../../../placement/shards";
import { METRICS_TYPE } from "../../../protocol/prometheus";
import { success, toList } from "../../../protocol/render";
import { fleetPortListSchema, nodeListSchema, successSchema } from "../../../protocol/schemas";
import type { Env } from "../../env";
import { cursorOfPort, type ListedNode, type RankedPort } from "../../index/index-shard";
import { rebuildIndex } from "../../repair";
import { indexOf } from "../../rpc/stubs";
import { FLEET_READERS } from "../auth";
import { renderMetrics } from "../metrics";
import { option, paged, portSearch, requireInOrder } from "../options";
import { route } from "../route";
import { showNode } from "../views";

function nodePage(env: Env, { after, limit }: PageQuery<[string]>): Promise<Page<ListedNode>> {
  return mergedPage<ListedNode>(
    limit,
    ({ name }) => [name],
    (shard, most) => indexOf(env, shard).listNodes({ after, limit: most }),
  );
}

export const fleetRoutes = [
  route("GET /v1/nodes", {
    summary: "List the nodes, from the fleet view",
    roles: [...FLEET_READERS, "kubernetes"],
    query: paged(z.tuple([z.string()]), {}),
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
      const page = await mergedPage<RankedPort>(query.limit, cursorOfPort, (shard, limit) =>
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

  route("GET /v1/metrics", {
    summary: "Metrics for Prometheus, from the fleet view",
    roles: FLEET_READERS,
    answers: { 200: ["The text format"] },
    handle: async ({ env }) =>
      new Response(
        await renderMetrics((after) => nodePage(env, { after, limit: LIMITS.pageItems })),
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
