import type { MiddlewareHandler } from "hono";
import { digest } from "../core/digest";
import { StatusError } from "../core/errors";
import type { AppEnv } from "./shared";

export const requireToken: MiddlewareHandler<AppEnv> = (c, next) => {
  const current = c.env.PORTLEDGER_ADMIN_TOKEN?.trim();
  if (!current) {
    throw new StatusError(
      "ServiceUnavailable",
      "no admin token is set: set the secret PORTLEDGER_ADMIN_TOKEN " +
        "(wrangler secret put on Cloudflare, .dev.vars for wrangler dev)",
    );
  }
  const presented = /^Bearer +(.+)$/i.exec(c.req.header("Authorization") ?? "")?.[1];
  if (!presented)
    throw new StatusError("Unauthorized", "send a token: Authorization: Bearer TOKEN");
  const secrets = [current, c.env.PORTLEDGER_PREVIOUS_ADMIN_TOKEN?.trim()];
  if (!secrets.some((secret) => secret && sameSecret(presented, secret))) {
    throw new StatusError("Unauthorized", "the token is not valid");
  }
  return next();
};

/** Digests have one length, so the comparison gives away neither content nor length. */
function sameSecret(a: string, b: string): boolean {
  const encoder = new TextEncoder();
  return crypto.subtle.timingSafeEqual(encoder.encode(digest(a)), encoder.encode(digest(b)));
}
