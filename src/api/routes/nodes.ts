import { z } from "@hono/zod-openapi";
import { eventListSchema, portListSchema, storedNodeSchema } from "../../core/answers";
import { StatusError } from "../../core/errors";
import { isObject } from "../../core/json";
import { renderNode } from "../../core/ledger/render";
import { nodeSchema, readNode } from "../../manifest/kubernetes/node";
import { onLedger } from "../../objects/env";
import { readOne, refuseBody } from "../body";
import {
  type App,
  deleteOptions,
  errors,
  json,
  nodePath,
  noOptions,
  option,
  paging,
  portOption,
  toList,
  yamlOrJson,
} from "../shared";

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
      const { record, warnings } = await onLedger(
        c.env,
        node,
        (ledger) => ledger.getNode(node),
        true,
      );
      return c.json(renderNode(record, warnings), 200);
    },
  );

  app.openapi({ method: "put", path: NODE, summary: "Set a node", ...nodeWrite }, async (c) => {
    const { node } = c.req.valid("param");
    const { value, place } = await readOne(c.req.raw);
    const submitted = readNode(value, place, node);
    const { record, warnings, created } = await onLedger(c.env, node, (ledger) =>
      ledger.putNode(node, submitted),
    );
    return c.json(renderNode(record, warnings), created ? 201 : 200);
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
      const { record, warnings, created } = await onLedger(c.env, node, (ledger) =>
        ledger.patchNode(node, patch),
      );
      return c.json(renderNode(record, warnings), created ? 201 : 200);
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
      const { record } = await onLedger(c.env, node, (ledger) =>
        ledger.deleteNode(node, expected, force),
      );
      return c.json(renderNode(record, []), 200);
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
      const page = await onLedger(
        c.env,
        node,
        (ledger) => ledger.listPorts(node, { ...query, after }),
        true,
      );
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
      const page = await onLedger(
        c.env,
        node,
        (ledger) => ledger.listEvents(node, { ...query, since: Math.max(since, after) }),
        true,
      );
      return c.json(toList("EventList", page.items, page), 200);
    },
  );
}
