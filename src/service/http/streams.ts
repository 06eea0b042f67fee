import type { Stream } from "../ledger/watchers";
import { WATCH_PROTOCOL } from "../ledger/watchers";
import { closeWatches, streamOf, tokensOf } from "../rpc/stubs";
import { revokedError } from "./revocations";
import type { Call } from "./route";

const AS_TEXT = {
  "Content-Type": "text/plain; charset=utf-8",
  "X-Content-Type-Options": "nosniff",
  "Cache-Control": "no-store",
  // Or it would be compressed, and so held back until a block is full.
  "Content-Encoding": "identity",
};

/** An answer that goes on, and that ends with its token. */
export async function openStream(
  { env, identity, request }: Call,
  node: string,
  stream: Stream,
): Promise<Response> {
  const upgrade = request.headers.get("Upgrade")?.toLowerCase() === "websocket";
  const { webSocket, body } = await streamOf(env, { ...identity, node }, stream, upgrade);
  // After it is open, so that a revocation either finds it or is found here.
  const { tokenId } = identity;
  if (tokenId && !(await tokensOf(env).noteWatch(tokenId, node))) {
    await closeWatches(env, node, tokenId);
    throw revokedError();
  }
  if (!webSocket) return new Response(body, { headers: AS_TEXT });
  const offered = request.headers
    .get("Sec-WebSocket-Protocol")
    ?.split(/, */)
    .includes(WATCH_PROTOCOL);
  const headers = new Headers(offered ? { "Sec-WebSocket-Protocol": WATCH_PROTOCOL } : {});
  return new Response(null, { status: 101, webSocket, headers });
}
