import { z } from "@hono/zod-openapi";
import { LIMITS } from "../../core/limits";
import { plural } from "../../core/text";
import { indexOf } from "../../objects/env";
import type { PlacedPort } from "../../objects/fleet/fleet-index";
import { ALL_SHARDS } from "../../scheduling/shards";
import { fleetPortListSchema, nodeListSchema, successSchema } from "../../wire/schemas";
import { renderMetrics } from "../metrics";
import { mergedPage, nodePage } from "../sharded";
import {
  type App,
  errors,
  json,
  noOptions,
  option,
  paging,
  portOption,
  success,
  toList,
} from "../shared";
import { showNode } from "../views";

export function addFleetRoutes(app: App): void {
  app.openapi(
    {
      method: "get",
      path: "/v1/nodes",
      summary: "List the nodes, from the fleet view",
      request: { query: z.strictObject(paging(z.tuple([z.string()]))) },
      responses: { 200: json("A page of nodes", nodeListSchema), ...errors },
    },
    async (c) => {
      const { limit, continue: [after] = [""] } = c.req.valid("query");
      const page = await nodePage(c.env, after, limit);
      return c.json(
        toList(
          "NodeList",
          page.items.map((node) => showNode(c, node)),
          page,
        ),
        200,
      );
    },
  );

  app.openapi(
    {
      method: "get",
      path: "/v1/ports",
      summary: "List who holds which port on any node, from the fleet view",
      request: {
        query: z.strictObject({
          port: portOption,
          holder: option.text.describe("Part of the holder's namespace/name"),
          ...paging(z.tuple([z.string(), z.int()])),
        }),
      },
      responses: { 200: json("A page of held ports", fleetPortListSchema), ...errors },
    },
    async (c) => {
      const { continue: after, ...query } = c.req.valid("query");
      const page = await mergedPage<PlacedPort>(
        query.limit,
        ({ node, position }) => [node, position],
        (shard, limit) => indexOf(c.env, shard).listPorts({ ...query, after, limit }),
      );
      return c.json(
        toList(
          "PortList",
          page.items.map(({ position: _position, ...held }) => held),
          page,
        ),
        200,
      );
    },
  );

  app.openapi(
    {
      method: "get",
      path: "/v1/metrics",
      summary: "Metrics for Prometheus, from the fleet view",
      request: { query: noOptions },
      responses: {
        200: { description: "The text format", content: { "text/plain": { schema: z.string() } } },
        ...errors,
      },
    },
    async (c) => {
      const text = await renderMetrics((after) => nodePage(c.env, after, LIMITS.pageItems));
      return c.text(text, 200, { "Content-Type": "text/plain; version=0.0.4; charset=utf-8" });
    },
  );

  app.openapi(
    {
      method: "post",
      path: "/v1/fleet/rebuild",
      summary: "Fetch every node's summary again",
      request: { query: noOptions },
      responses: { 200: json("The view is rebuilt", successSchema), ...errors },
    },
    async (c) => {
      const counts = await Promise.all(ALL_SHARDS.map((shard) => indexOf(c.env, shard).rebuild()));
      return c.json(
        success(
          `asked ${plural(
            counts.reduce((a, b) => a + b),
            "node",
          )}`,
        ),
        200,
      );
    },
  );
}
