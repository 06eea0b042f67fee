// Role tokens are signed with a key made from the admin token, so checking one reads no storage.
import { errors, jwtVerify, SignJWT } from "jose";
import * as z from "zod";
import { StatusError, unavailable } from "../core/errors";
import { roleSchema } from "../core/values";
import type { Env } from "../objects/env";
import type { Caller } from "../objects/ledger/stored-ledger";

export type Identity = Omit<Caller, "node"> & { node?: string };

const encoder = new TextEncoder();

const ISSUER = "portledger";

const claimsSchema = z.object({
  role: roleSchema,
  sub: z.string().optional(),
  epoch: z.number().optional(),
  exp: z.number().optional(),
});

/** The current one first. */
export function secretsOf(env: Env): [string, ...string[]] {
  const current = env.PORTLEDGER_ADMIN_TOKEN?.trim();
  const previous = env.PORTLEDGER_PREVIOUS_ADMIN_TOKEN?.trim();
  if (current) return previous ? [current, previous] : [current];
  throw unavailable(
    "no admin token is set: set the secret PORTLEDGER_ADMIN_TOKEN " +
      "(wrangler secret put on Cloudflare, .dev.vars for wrangler dev)",
  );
}

export function sign(env: Env, { role, node, epoch, expiresAt }: Identity): Promise<string> {
  return new SignJWT({ role, sub: node, epoch, exp: expiresAt && expiresAt / 1000 })
    .setProtectedHeader({ alg: "HS256" })
    .setIssuer(ISSUER)
    .setIssuedAt()
    .sign(keyOf(secretsOf(env)[0]));
}

export async function identify(secrets: readonly string[], token: string): Promise<Identity> {
  if (secrets.some((secret) => sameSecret(token, secret))) return { role: "admin" };
  for (const secret of secrets) {
    try {
      const checks = { algorithms: ["HS256"], issuer: ISSUER };
      const { payload } = await jwtVerify(token, keyOf(secret), checks);
      const { role, sub, epoch, exp } = claimsSchema.parse(payload);
      return { role, node: sub, epoch, expiresAt: exp && exp * 1000 };
    } catch (error) {
      if (error instanceof errors.JWTExpired)
        throw new StatusError("Unauthorized", "the token has expired");
    }
  }
  throw new StatusError("Unauthorized", "the token is not valid");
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
