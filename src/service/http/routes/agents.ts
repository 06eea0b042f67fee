// The feed of an agent, its one connection, and the logs that come through that.

import { z } from "@hono/zod-openapi";
import { dnsLabel } from "../../../manifest/fields";
import { feedRequestSchema, feedSchema } from "../../../protocol/agent";
import { WRITERS } from "../auth";
import { parsed } from "../body";
import { option } from "../options";
import { route } from "../route";
import { openStream } from "../streams";
import { NODE } from "./nodes";

export const agentRoutes = [
  route(`POST ${NODE}/feed`, {
    summary: "Say which pods are written for the kubelet, and get the changes",
    roles: ["node"],
    body: parsed(feedRequestSchema),
    answers: { 200: ["What to remove, and then to write", feedSchema] },
    async handle({ params, body, reads, setHeader }) {
      setHeader("Cache-Control", "no-store");
      return [200, await reads(params.node).getFeed(body.written)];
    },
  }),

  route(`GET ${NODE}/agent`, {
    summary: "An agent's WebSocket, on which it hears of changes and is asked for logs",
    roles: ["node"],
    answers: { 101: ["One JSON object in each message"] },
    handle: (call) => openStream(call, call.params.node, { kind: "agent" }),
  }),

  route(`GET ${NODE}/pods/{namespace}/{name}/log`, {
    summary: "Read a container's log through its host's agent",
    roles: WRITERS,
    query: z.strictObject({
      container: dnsLabel.optional(),
      previous: option.flag,
      tailLines: option.whole(0, 2 ** 31),
      follow: option.flag,
      uid: option.text,
    }),
    answers: { 200: ["The log as text. If it is cut off, so is the connection"] },
    handle(call) {
      const { node, ...name } = call.params;
      const { uid, ...query } = call.query;
      return openStream(call, node, { kind: "log", target: { ...name, uid }, query });
    },
  }),
];
