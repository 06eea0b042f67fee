import { z } from "@hono/zod-openapi";
import { timestamp } from "../../core/text";
import { roleSchema } from "../../core/values";
import { wholeNumber } from "../../manifest/fields";
import { nodeName } from "../../manifest/kubernetes/node";
import { successSchema, tokenSchema } from "../../wire/schemas";
import { readOne, refuseBody } from "../body";
import {
  type App,
  errors,
  json,
  ledger,
  nodePath,
  noOptions,
  success,
  yamlOrJson,
} from "../shared";
import { sign } from "../tokens";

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

export function addTokenRoutes(app: App): void {
  app.openapi(
    {
      method: "post",
      path: "/v1/tokens",
      summary: "Make a token for a role",
      request: { query: noOptions, body: yamlOrJson(requestSchema) },
      responses: { 201: json("The token", tokenSchema), ...errors },
    },
    async (c) => {
      const { value, where } = await readOne(c.req.raw);
      const { role, node, ttlSeconds } = where.parse(requestSchema, value);
      const asked = ttlSeconds && (Math.ceil(Date.now() / 1000) + ttlSeconds) * 1000;
      // A token that expires cannot make one that outlasts it.
      const own = c.var.identity.expiresAt;
      const expiresAt = asked && own ? Math.min(asked, own) : (asked ?? own);
      const epoch = node === undefined ? undefined : await ledger(c, node).getTokenEpoch();
      const token = await sign(c.env, { role, node, epoch, expiresAt });
      c.header("Cache-Control", "no-store");
      const until = expiresAt === undefined ? undefined : timestamp(expiresAt);
      return c.json({ kind: "Token" as const, token, role, node, expiresAt: until }, 201);
    },
  );

  app.openapi(
    {
      method: "delete",
      path: "/v1/nodes/{node}/tokens",
      summary: "Revoke every token of one node",
      request: { params: nodePath, query: noOptions },
      responses: { 200: json("They are revoked", successSchema), ...errors },
    },
    async (c) => {
      const { node } = c.req.valid("param");
      await refuseBody(c.req.raw);
      const doubt = (await ledger(c, node).revokeTokens())
        ? ""
        : ", but no node has that name: is it spelt right?";
      return c.json(success(`the tokens of node ${node} are revoked${doubt}`), 200);
    },
  );
}
