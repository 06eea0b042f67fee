import { z } from "@hono/zod-openapi";
import { timestamp } from "../../core/text";
import { roleSchema } from "../../core/values";
import { wholeNumber } from "../../manifest/fields";
import { nodeName } from "../../manifest/kubernetes/node";
import { success } from "../../wire/render";
import { successSchema, tokenSchema } from "../../wire/schemas";
import { parsed } from "../body";
import { route } from "../route";
import { sign } from "../tokens";
import { NODE } from "./nodes";

const LONGEST_SECONDS = 10 * 365 * 24 * 3600;

const requestSchema = z
  .strictObject({
    role: roleSchema,
    node: nodeName.optional(),
    ttlSeconds: wholeNumber(1, LONGEST_SECONDS).optional(),
  })
  .refine(({ role, node }) => role !== "node" || node, {
    path: ["node"],
    error: "is required for the role node",
  })
  .refine(({ role, node }) => role === "node" || !node, {
    path: ["node"],
    error: "confines only the role node",
  });

export const tokenRoutes = [
  route("POST /v1/tokens", {
    summary: "Make a token for a role",
    roles: [],
    body: parsed(requestSchema),
    answers: { 201: ["The token", tokenSchema] },
    async handle({ body: { role, node, ttlSeconds }, identity, env, reads, setHeader }) {
      const asked = ttlSeconds && (Math.ceil(Date.now() / 1000) + ttlSeconds) * 1000;
      // A token that expires cannot make one that outlasts it.
      const own = identity.expiresAt;
      const expiresAt = asked && own ? Math.min(asked, own) : (asked ?? own);
      const epoch = node === undefined ? undefined : await reads(node).getTokenEpoch();
      const token = await sign(env, { role, node, epoch, expiresAt });
      setHeader("Cache-Control", "no-store");
      const until = expiresAt === undefined ? undefined : timestamp(expiresAt);
      return [201, { kind: "Token", token, role, node, expiresAt: until }];
    },
  }),

  route(`DELETE ${NODE}/tokens`, {
    summary: "Revoke every token of one node",
    roles: [],
    answers: { 200: ["They are revoked", successSchema] },
    async handle({ params: { node }, writes }) {
      const exists = await writes(node).revokeTokens();
      const doubt = exists ? "" : ", but no node has that name: is it spelt right?";
      return [200, success(`the tokens of node ${node} are revoked${doubt}`)];
    },
  }),
];
