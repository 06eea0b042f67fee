// How a host gets its token, and gives it back.

import { z } from "@hono/zod-openapi";
import { StatusError } from "../../../core/errors";
import { nameTaken } from "../../../core/ledger/node-commands";
import { timestamp } from "../../../core/text";
import { isLabel, wholeNumber } from "../../../manifest/fields";
import { nodeName } from "../../../manifest/kubernetes/node";
import { success } from "../../../protocol/render";
import { invitationSchema, successSchema, tokenSchema } from "../../../protocol/schemas";
import { tokensOf } from "../../rpc/stubs";
import { parsed } from "../body";
import { unlistTokens } from "../revocations";
import { route } from "../route";
import { newTokenId, readInvitation, signInvitation } from "../tokens";
import { NODE } from "./nodes";
import { makeToken } from "./tokens";

const [HOUR_SECONDS, LONGEST_SECONDS] = [3600, 30 * 24 * 3600];
/** A terminal takes no longer a line. */
const INVITATION_BYTES = 4096;

const requestSchema = z.strictObject({
  node: nodeName.optional(),
  labels: z
    .record(z.string(), z.string())
    .refine((all) => Object.entries(all).every((pair) => isLabel(...pair)), "must be valid labels")
    .refine(
      (all) => JSON.stringify(all).length <= INVITATION_BYTES / 4,
      "are too many; add the rest later",
    )
    .default({}),
  ttlSeconds: wholeNumber(1, LONGEST_SECONDS).default(HOUR_SECONDS),
});

const joinSchema = z.strictObject({
  invitation: z.string(),
  node: nodeName.describe("Unless the invitation names one"),
  arch: z
    .string()
    .regex(/^[a-z\d]{1,16}$/)
    .optional(),
});

export const invitationRoutes = [
  route("POST /v1/invitations", {
    summary: "Make an invitation, with which one host can join",
    roles: [],
    body: parsed(requestSchema),
    answers: {
      201: ["The invitation; until it is used, it is listed as a token", invitationSchema],
    },
    async handle({ body: { node, labels, ttlSeconds }, identity, env, setHeader }) {
      const asked = (Math.ceil(Date.now() / 1000) + ttlSeconds) * 1000;
      const until = Math.min(asked, identity.expiresAt ?? asked);
      const [id, createdAt, expiresAt] = [newTokenId(), timestamp(Date.now()), timestamp(until)];
      await tokensOf(env).addToken({
        id,
        name: "invitation",
        role: "node",
        node,
        createdAt,
        expiresAt,
      });
      const token = await signInvitation(env, { id, node, labels }, until);
      setHeader("Cache-Control", "no-store");
      return [201, { kind: "Invitation", id, token, expiresAt }];
    },
  }),

  route("POST /v1/join", {
    summary: "Trade an invitation for a node and its token",
    roles: "anyone",
    body: parsed(joinSchema, INVITATION_BYTES),
    answers: { 201: ["The token", tokenSchema] },
    async handle(call) {
      const { body, env, reads, writes } = call;
      const { id, labels, node: named } = await readInvitation(env, body.invitation);
      const node = named ?? body.node;
      // First, so that the invitation is still good for another name.
      const exists = await reads(node)
        .getNode()
        .catch((error) => {
          if (!(error instanceof StatusError && error.reason === "NotFound")) throw error;
        });
      if (exists && !named && (await tokensOf(env).isUnspent(id))) throw nameTaken(node);
      if (!(await tokensOf(env).spend(id)))
        throw new StatusError("Unauthorized", "the invitation has been used or revoked");
      // Manifests that were written for a cluster select by these.
      const usual = {
        os: "linux",
        arch: body.arch,
        hostname: isLabel("a", node) ? node : undefined,
      };
      const all = Object.entries(usual).map(([key, value]) => [`kubernetes.io/${key}`, value]);
      await writes(node).join({ ...Object.fromEntries(all), ...labels }, named !== undefined);
      return [201, await makeToken(call, { role: "node", node, name: "joined" })];
    },
  }),

  route(`POST ${NODE}/leave`, {
    summary: "Delete a node that has joined, with its pods and its tokens",
    roles: ["node"],
    answers: { 200: ["It is deleted", successSchema] },
    async handle({ params: { node }, writes, env }) {
      await writes(node).leave();
      await unlistTokens(env, node);
      return [200, success(`node ${node} is deleted`)];
    },
  }),
];
