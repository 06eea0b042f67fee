import { z } from "@hono/zod-openapi";
import { StatusError } from "../../core/errors";
import { isObject } from "../../core/json";
import { nodeSchema, readNode } from "../../manifest/kubernetes/node";
import { toList } from "../../wire/replies";
import { eventListSchema, portListSchema, storedNodeSchema } from "../../wire/schemas";
import { READERS } from "../auth";
import { oneDocument } from "../body";
import { deleteOptions, nodePath, paged, portOption, revisionOption } from "../options";
import { route } from "../route";
import { showNode } from "../views";

export const NODE = "/v1/nodes/{node}";

export const THE_NODE = { 200: ["The node", storedNodeSchema] } as const;

const WRITE = {
  path: NODE,
  roles: [],
  params: nodePath,
  body: oneDocument(nodeSchema),
  answers: { ...THE_NODE, 201: ["The node, created", storedNodeSchema] },
} as const;

export const nodeRoutes = [
  route(
    {
      method: "GET",
      path: NODE,
      summary: "Read a node",
      roles: READERS,
      params: nodePath,
      answers: THE_NODE,
    },
    async (call) => [200, showNode(call, await call.reads(call.params.node).getNode())],
  ),

  route({ method: "PUT", summary: "Set a node", ...WRITE }, async (call) => {
    const { params, body } = call;
    const view = await call
      .writes(params.node)
      .putNode(readNode(body.value, body.where, params.node));
    return [view.created ? 201 : 200, showNode(call, view)];
  }),

  route(
    { method: "PATCH", summary: "Change a node with a JSON merge patch", ...WRITE },
    async (call) => {
      const { params, body } = call;
      if (!isObject(body.value))
        throw new StatusError(
          "BadRequest",
          "PATCH takes a merge patch (RFC 7386): a mapping of the fields to change",
        );
      const view = await call.writes(params.node).patchNode(JSON.stringify(body.value));
      return [view.created ? 201 : 200, showNode(call, view)];
    },
  ),

  route(
    {
      method: "DELETE",
      path: NODE,
      summary: "Delete a node with its pods and events",
      roles: [],
      params: nodePath,
      query: deleteOptions,
      answers: THE_NODE,
    },
    async (call) => {
      const { force = false, ...expected } = call.query;
      return [200, showNode(call, await call.writes(call.params.node).deleteNode(expected, force))];
    },
  ),

  route(
    {
      method: "GET",
      path: `${NODE}/ports`,
      summary: "List who holds which port",
      roles: READERS,
      params: nodePath,
      query: paged(z.tuple([z.int(), z.int(), z.int()]), { port: portOption }),
      answers: { 200: ["A page of held ports", portListSchema] },
    },
    async ({ params, query, reads }) => [
      200,
      toList("PortList", await reads(params.node).listPorts(query)),
    ],
  ),

  route(
    {
      method: "GET",
      path: `${NODE}/events`,
      summary: "List a node's events, oldest first",
      roles: READERS,
      params: nodePath,
      query: paged(z.int(), { since: revisionOption, port: portOption }),
      answers: { 200: ["A page of events", eventListSchema] },
    },
    async ({ params, query: { after = 0, since = 0, ...query }, reads }) => {
      const page = await reads(params.node).listEvents({ ...query, after: Math.max(since, after) });
      return [200, toList("EventList", page)];
    },
  ),
];
