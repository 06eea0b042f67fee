import { z } from "@hono/zod-openapi";
import { StatusError } from "../../core/errors";
import { isObject } from "../../core/json";
import { nodeSchema, readNode } from "../../manifest/kubernetes/node";
import { eventListSchema, portListSchema, storedNodeSchema } from "../../wire/schemas";
import { readOne, refuseBody } from "../body";
import {
  type App,
  deleteOptions,
  errors,
  json,
  ledger,
  nodePath,
  noOptions,
  option,
  paging,
  portOption,
  toList,
  yamlOrJson,
} from "../shared";
import { showNode } from "../views";

const NODE = "/v1/nodes/{node}";

const theNode = { 200: json("The node", storedNodeSchema), ...errors };

const nodeWrite = {
  request: { params: nodePath, query: noOptions, body: yamlOrJson(nodeSchema) },
  responses: { ...theNode, 201: json("The node, created", storedNodeSchema) },
};

export function addNodeRoutes(app: App): void {
  addNodeObject(app);
  addNodeLists(app);
}

function addNodeObject(app: App): void {
  app.openapi(
    {
      method: "get",
      path: NODE,
      summary: "Read a node",
      request: { params: nodePath, query: noOptions },
      responses: theNode,
    },
    async (c) => {
      const { node } = c.req.valid("param");
      const view = await ledger(c, node).getNode();
      return c.json(showNode(c, view), 200);
    },
  );

  app.openapi({ method: "put", path: NODE, summary: "Set a node", ...nodeWrite }, async (c) => {
    const { node } = c.req.valid("param");
    const { value, where } = await readOne(c.req.raw);
    const submitted = readNode(value, where, node);
    const view = await ledger(c, node).putNode(submitted);
    return c.json(showNode(c, view), view.created ? 201 : 200);
  });

  app.openapi(
    { method: "patch", path: NODE, summary: "Change a node with a JSON merge patch", ...nodeWrite },
    async (c) => {
      const { node } = c.req.valid("param");
      const { value } = await readOne(c.req.raw);
      if (!isObject(value))
        throw new StatusError(
          "BadRequest",
          "PATCH takes a merge patch (RFC 7386): a mapping of the fields to change",
        );
      const patch = JSON.stringify(value);
      const view = await ledger(c, node).patchNode(patch);
      return c.json(showNode(c, view), view.created ? 201 : 200);
    },
  );

  app.openapi(
    {
      method: "delete",
      path: NODE,
      summary: "Delete a node with its pods and events",
      request: { params: nodePath, query: deleteOptions },
      responses: theNode,
    },
    async (c) => {
      const { node } = c.req.valid("param");
      const { force = false, ...expected } = c.req.valid("query");
      await refuseBody(c.req.raw);
      const view = await ledger(c, node).deleteNode(expected, force);
      return c.json(showNode(c, view), 200);
    },
  );
}

function addNodeLists(app: App): void {
  app.openapi(
    {
      method: "get",
      path: `${NODE}/ports`,
      summary: "List who holds which port",
      request: {
        params: nodePath,
        query: z.strictObject({
          port: portOption,
          ...paging(z.tuple([z.int(), z.int(), z.int()])),
        }),
      },
      responses: { 200: json("A page of held ports", portListSchema), ...errors },
    },
    async (c) => {
      const { node } = c.req.valid("param");
      const { continue: after, ...query } = c.req.valid("query");
      const page = await ledger(c, node).listPorts({ ...query, after });
      return c.json(toList("PortList", page.items, page), 200);
    },
  );

  app.openapi(
    {
      method: "get",
      path: `${NODE}/events`,
      summary: "List a node's events, oldest first",
      request: {
        params: nodePath,
        query: z.strictObject({
          since: option.whole(0, Number.MAX_SAFE_INTEGER),
          port: portOption,
          ...paging(z.int()),
        }),
      },
      responses: { 200: json("A page of events", eventListSchema), ...errors },
    },
    async (c) => {
      const { node } = c.req.valid("param");
      const { continue: after = 0, since = 0, ...query } = c.req.valid("query");
      const page = await ledger(c, node).listEvents({ ...query, since: Math.max(since, after) });
      return c.json(toList("EventList", page.items, page), 200);
    },
  );
}
