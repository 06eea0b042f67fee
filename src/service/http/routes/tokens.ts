import { z } from "@hono/zod-openapi";
import { notFound } from "../../../core/errors";
import { timestamp } from "../../../core/text";
import { roleSchema } from "../../../core/values";
import { dnsLabel, wholeNumber } from "../../../manifest/fields";
import { nodeName } from "../../../manifest/kubernetes/node";
import { success, toList } from "../../../protocol/render";
import { successSchema, type Token, tokenListSchema, tokenSchema } from "../../../protocol/schemas";
import { sharedIdOf } from "../../ledger/stored-ledger";
import { tokensOf } from "../../rpc/stubs";
import { parsed } from "../body";
import { paged } from "../options";
import { revoke, unlistTokens } from "../revocations";
import { type Call, route } from "../route";
import { isTokenId, newTokenId, sign } from "../tokens";
import { NODE } from "./nodes";

const LONGEST_SECONDS = 10 * 365 * 24 * 3600;

const requestSchema = z
  .strictObject({
    role: roleSchema,
    name: z
      .string()
      .regex(/^[ -~]{1,63}$/, "must be up to 63 plain characters")
      .optional(),
    node: nodeName.optional(),
    namespace: dnsLabel.optional(),
    ttlSeconds: wholeNumber(1, LONGEST_SECONDS).optional(),
  })
  .refine(({ role, node }) => role !== "node" || node, {
    path: ["node"],
    error: "is required for the role node",
  })
  .refine(({ role, node }) => role === "node" || !node, {
    path: ["node"],
    error: "confines only the role node",
  })
  .refine(({ role, namespace }) => role === "ports" || !namespace, {
    path: ["namespace"],
    error: "confines only the role ports",
  });

export async function makeToken(
  { identity, env, writes, setHeader }: Call,
  { ttlSeconds, ...terms }: z.output<typeof requestSchema>,
): Promise<Token> {
  const { role, node, namespace } = terms;
  const asked = ttlSeconds && (Math.ceil(Date.now() / 1000) + ttlSeconds) * 1000;
  // A token that expires cannot make one that outlasts it.
  const own = identity.expiresAt;
  const expiresAt = asked && own ? Math.min(asked, own) : (asked ?? own);
  const epoch = node === undefined ? undefined : await writes(node).issueToken();
  const until = expiresAt === undefined ? undefined : timestamp(expiresAt);
  const record = { id: newTokenId(), ...terms, createdAt: timestamp(Date.now()), expiresAt: until };
  await tokensOf(env).addToken(record);
  const token = await sign(env, { role, node, namespace, epoch, expiresAt, tokenId: record.id });
  setHeader("Cache-Control", "no-store");
  return { kind: "Token", token, ...record };
}

export const tokenRoutes = [
  route("POST /v1/tokens", {
    summary: "Make a token for a role",
    roles: [],
    body: parsed(requestSchema),
    answers: { 201: ["The token", tokenSchema] },
    handle: async (call) => [201, await makeToken(call, call.body)],
  }),

  route("GET /v1/tokens", {
    summary: "List the tokens that have not expired, without their secrets",
    roles: [],
    query: paged(z.tuple([z.string()]), {}),
    answers: { 200: ["A page of tokens", tokenListSchema] },
    handle: async ({ query, env }) => [
      200,
      toList("TokenList", await tokensOf(env).listTokens(query)),
    ],
  }),

  route("DELETE /v1/tokens/{id}", {
    summary: "Revoke one token",
    roles: [],
    answers: { 200: ["It is revoked", successSchema] },
    async handle({ params: { id }, env }) {
      if (!isTokenId(id))
        throw notFound("no token has that id; portledger token list shows the ids");
      const { role, name } = await revoke(env, id);
      const about = role
        ? [name, `role ${role}`].filter(Boolean).join(", ")
        : "which was not listed";
      return [200, success(`token ${id} (${about}) is revoked`)];
    },
  }),

  route("DELETE /v1/tokens", {
    summary: "Revoke the tokens of a role that were made without an id",
    roles: [],
    query: z.strictObject({ role: roleSchema }),
    answers: { 200: ["They are revoked", successSchema] },
    async handle({ query: { role }, env }) {
      await revoke(env, sharedIdOf(role));
      const message = `the ${role} tokens that have no id are revoked; those in portledger token list go on working`;
      return [200, success(message)];
    },
  }),

  route(`DELETE ${NODE}/tokens`, {
    summary: "Revoke every token of one node",
    roles: [],
    answers: { 200: ["They are revoked", successSchema] },
    async handle({ params: { node }, writes, env }) {
      const exists = await writes(node).revokeTokens();
      await unlistTokens(env, node);
      const doubt = exists ? "" : ", but no node has that name: is it spelt right?";
      return [200, success(`the tokens of node ${node} are revoked${doubt}`)];
    },
  }),
];
