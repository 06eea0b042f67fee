import { z } from "@hono/zod-openapi";
import { badRequest } from "../../../core/errors";
import { isObject } from "../../../core/json";
import { nodeSchema, readNode } from "../../../manifest/kubernetes/node";
import { toList } from "../../../protocol/render";
import { eventListSchema, portListSchema, storedNodeSchema } from "../../../protocol/schemas";
import { deleteNodeByForce } from "../../repair";
import { READERS } from "../auth";
import { oneDocument } from "../body";
import { inOwnNamespace } from "../confinement";
import { deleteOptions, option, paged, portOption, revisionOption } from "../options";
import { unlistTokens } from "../revocations";
import { route } from "../route";
import { showNode } from "../views";

export const NODE = "/v1/nodes/{node}";

export const THE_NODE = { 200: ["The node", storedNodeSchema] } as const;

const WRITE = {
  roles: [],
  body: oneDocument(nodeSchema),
  answers: { ...THE_NODE, 201: ["The node, created", storedNodeSchema] },
} as const;

export const nodeRoutes = [
  route(`GET ${NODE}`, {
    summary: "Read a node",
    roles: READERS,
    answers: THE_NODE,
    handle: async (call) => [200, showNode(call, await call.reads(call.params.node).getNode())],
  }),

  route(`PUT ${NODE}`, {
    summary: "Set a node",
    ...WRITE,
    async handle(call) {
      const { params, body } = call;
      const view = await call
        .writes(params.node)
        .putNode(readNode(body.value, body.where, params.node));
      return [view.created ? 201 : 200, showNode(call, view)];
    },
  }),

  route(`PATCH ${NODE}`, {
    summary: "Change a node with a JSON merge patch",
    ...WRITE,
    async handle(call) {
      const { params, body } = call;
      if (!isObject(body.value))
        throw badRequest("PATCH takes a merge patch (RFC 7386): a mapping of the fields to change");
      const view = await call.writes(params.node).patchNode(JSON.stringify(body.value));
      return [view.created ? 201 : 200, showNode(call, view)];
    },
  }),

  route(`DELETE ${NODE}`, {
    summary: "Delete a node with its pods and events",
    roles: [],
    query: deleteOptions,
    answers: THE_NODE,
    async handle(call) {
      const { force = false, ...expected } = call.query;
      const { node } = call.params;
      const deleted = force
        ? deleteNodeByForce(call.env, { ...call.identity, node }, expected)
        : call.writes(node).deleteNode(expected, false);
      const view = await deleted;
      await unlistTokens(call.env, node);
      return [200, showNode(call, view)];
    },
  }),

  route(`GET ${NODE}/ports`, {
    summary: "List who holds which port",
    roles: READERS,
    query: paged(z.tuple([z.int(), z.int(), z.int()]), { port: portOption }),
    answers: { 200: ["A page of held ports", portListSchema] },
    handle: async ({ params, query, reads }) => [
      200,
      toList("PortList", await reads(params.node).listPorts(query)),
    ],
  }),

  route(`GET ${NODE}/events`, {
    summary: "List a node's events, oldest first unless newestFirst",
    roles: READERS,
    query: paged(z.int(), { since: revisionOption, port: portOption, newestFirst: option.flag }),
    answers: { 200: ["A page of events", eventListSchema] },
    async handle({ params, query: { after, since = 0, newestFirst, ...query }, reads, identity }) {
      const span = newestFirst
        ? { after: since, before: after ?? Number.MAX_SAFE_INTEGER }
        : { after: Math.max(since, after ?? 0) };
      const page = await reads(params.node).listEvents({ ...query, ...span });
      const own = inOwnNamespace(identity, page, ({ involvedObject }) => involvedObject.namespace);
      return [200, toList("EventList", own)];
    },
  }),
];
