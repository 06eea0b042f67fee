// Each isolate keeps the revoked tokens, and asks for them again every few seconds. So a request
// costs no call of its own, and a revocation holds everywhere within ten seconds.

import pMap from "p-map";
import { StatusError } from "../../core/errors";
import { TIMINGS } from "../../core/timings";
import type { TokenRecord } from "../../protocol/schemas";
import type { Env } from "../env";
import { closeWatches, OPTIONAL, tokensOf } from "../rpc/stubs";

/** It only grows, so an answer that was overtaken undoes nothing. */
const revoked = new Set<string>();
const copy = { askedAt: 0, readAt: 0 };

/** A clock may go back. */
const isWithin = (since: number, ms: number): boolean => Math.abs(Date.now() - since) < ms;

export async function revoke(env: Env, id: string): Promise<TokenRecord> {
  const { token, watched } = await tokensOf(env).revokeToken(id);
  revoked.add(id);
  // A ledger that fails has lost its sockets with it.
  const close = (node: string): Promise<void> => closeWatches(env, node, id).catch(() => {});
  await pMap(watched, close, { concurrency: 16 });
  return token;
}

/** The node's ledger refuses its tokens already, so nothing rests on this. */
export function unlistTokens(env: Env, node: string): Promise<void> {
  return tokensOf(env, OPTIONAL)
    .forgetNode(node)
    .catch(() => {});
}

export function revokedError(): StatusError {
  return new StatusError("Unauthorized", "the token has been revoked");
}

export async function requireUnrevoked(env: Env, id: string): Promise<void> {
  const period = TIMINGS.revocations;
  // One request asks. The others go by the copy meanwhile, unless it is too old for the promise.
  if (!isWithin(copy.askedAt, period) || !isWithin(copy.readAt, 2 * period)) await refresh(env);
  if (revoked.has(id)) throw revokedError();
}

async function refresh(env: Env): Promise<void> {
  const askedAt = Date.now();
  // While the list is away it takes no revocation either, so a recent copy outlasts a takeover.
  const canDoWithout = isWithin(copy.readAt, TIMINGS.revocationsAway);
  copy.askedAt = askedAt;
  try {
    for (const id of await tokensOf(env, { optional: canDoWithout }).listRevoked()) revoked.add(id);
    copy.readAt = askedAt;
  } catch (error) {
    if (!canDoWithout) throw error;
  }
}
