// Role tokens are signed with a key made from the admin token, so only their revocation needs storage.

import { errors, jwtVerify, SignJWT } from "jose";
import * as z from "zod";
import { digest } from "../../core/digest";
import { StatusError, unavailable } from "../../core/errors";
import { roleSchema } from "../../core/values";
import { adminTokenFault } from "../../protocol/bindings";
import type { Env } from "../env";
import { type Caller, sharedIdOf } from "../ledger/stored-ledger";

export type Identity = Omit<Caller, "node"> & { node?: string };

const encoder = new TextEncoder();

const ISSUER = "portledger";
/** Another issuer, so that a ticket never passes for a token. */
const TICKET_ISSUER = "portledger watch";

const INVITATION_ISSUER = "portledger invitation";

const claimsSchema = z.object({
  role: roleSchema,
  jti: z.string().optional(),
  sub: z.string().optional(),
  ns: z.string().optional(),
  epoch: z.number().optional(),
  exp: z.number().optional(),
  /** In a ticket: when the token that made it expires. */
  until: z.number().optional(),
  /** In an invitation. */
  labels: z.record(z.string(), z.string()).optional(),
});

/** It ends in a checksum, since an id that is not listed can be revoked, and a mistyped one must not be. */
export function newTokenId(): string {
  return withChecksum(crypto.randomUUID().slice(-12));
}

export function isTokenId(id: string): boolean {
  return id === withChecksum(id.slice(0, 12));
}

function withChecksum(random: string): string {
  return random + digest(random).slice(0, 4);
}

/** The current one first. */
export function secretsOf(env: Env): [string, ...string[]] {
  const current = env.PORTLEDGER_ADMIN_TOKEN?.trim();
  const previous = env.PORTLEDGER_PREVIOUS_ADMIN_TOKEN?.trim();
  const fault = current && !env.PORTLEDGER_TESTING && adminTokenFault(current);
  if (fault) throw unavailable(`the secret PORTLEDGER_ADMIN_TOKEN ${fault}`);
  if (current) return previous ? [current, previous] : [current];
  throw unavailable(
    "no admin token is set: set the secret PORTLEDGER_ADMIN_TOKEN " +
      "(wrangler secret put on Cloudflare, .dev.vars for wrangler dev)",
  );
}

export function sign(
  env: Env,
  { role, node, namespace, epoch, expiresAt, tokenId }: Identity,
): Promise<string> {
  const exp = expiresAt && expiresAt / 1000;
  return new SignJWT({ role, jti: tokenId, sub: node, ns: namespace, epoch, exp })
    .setProtectedHeader({ alg: "HS256" })
    .setIssuer(ISSUER)
    .setIssuedAt()
    .sign(keyOf(secretsOf(env)[0]));
}

export function signTicket(
  env: Env,
  { node, namespace, epoch, expiresAt, tokenId }: Caller,
  until: number,
): Promise<string> {
  return new SignJWT({
    role: "node",
    jti: tokenId,
    sub: node,
    ns: namespace,
    epoch,
    until: expiresAt,
    exp: Math.floor(until / 1000),
  })
    .setProtectedHeader({ alg: "HS256" })
    .setIssuer(TICKET_ISSUER)
    .sign(keyOf(secretsOf(env)[0]));
}

interface Invited {
  id: string;
  node?: string;
  labels?: Record<string, string>;
}

export function signInvitation(
  env: Env,
  { id, node, labels }: Invited,
  until: number,
): Promise<string> {
  return new SignJWT({ role: "node", jti: id, sub: node, labels, exp: Math.floor(until / 1000) })
    .setProtectedHeader({ alg: "HS256" })
    .setIssuer(INVITATION_ISSUER)
    .sign(keyOf(secretsOf(env)[0]));
}

export async function readInvitation(env: Env, token: string): Promise<Invited> {
  const {
    jti = "",
    sub,
    labels,
  } = await verify(secretsOf(env), token, INVITATION_ISSUER, "invitation");
  return { id: jti, node: sub, labels };
}

/** A signature that held will hold again under the same secrets. Revocation is looked at each time. */
const verified = new Map<string, Identity>();
const MOST_VERIFIED = 10_000;

export async function identify(secrets: readonly string[], token: string): Promise<Identity> {
  if (secrets.some((secret) => sameSecret(token, secret))) return { role: "admin" };
  const key = `${secrets.join("\n")}\n${token}`;
  const known = verified.get(key);
  if (known && Date.now() < (known.expiresAt ?? Number.POSITIVE_INFINITY)) return known;
  const { role, jti, sub, ns, epoch, exp } = await verify(secrets, token, ISSUER, "token");
  const tokenId = jti ?? sharedIdOf(role);
  const identity = { role, tokenId, node: sub, namespace: ns, epoch, expiresAt: exp && exp * 1000 };
  if (verified.size >= MOST_VERIFIED) verified.clear();
  verified.set(key, identity);
  return identity;
}

/** Its holder may watch one node, as if with that node's token. */
export async function identifyTicket(
  secrets: readonly string[],
  ticket: string,
): Promise<Identity> {
  const { role, jti, sub, ns, epoch, until } = await verify(
    secrets,
    ticket,
    TICKET_ISSUER,
    "ticket",
  );
  return { role, tokenId: jti, node: sub, namespace: ns, epoch, expiresAt: until };
}

async function verify(
  secrets: readonly string[],
  text: string,
  issuer: string,
  what: string,
): Promise<z.output<typeof claimsSchema>> {
  for (const secret of secrets) {
    try {
      const { payload } = await jwtVerify(text, keyOf(secret), { algorithms: ["HS256"], issuer });
      return claimsSchema.parse(payload);
    } catch (error) {
      if (error instanceof errors.JWTExpired)
        throw new StatusError("Unauthorized", `the ${what} has expired`);
    }
  }
  throw new StatusError("Unauthorized", `the ${what} is not valid`);
}

function keyOf(secret: string): Uint8Array {
  return encoder.encode(`portledger role tokens\n${secret}`);
}

/** Takes as long whatever `a` is, so it gives away neither content nor length. */
function sameSecret(a: string, b: string): boolean {
  const [given, secret] = [encoder.encode(a), encoder.encode(b)];
  const sameLength = given.length === secret.length;
  return crypto.subtle.timingSafeEqual(sameLength ? given : secret, secret) && sameLength;
}
