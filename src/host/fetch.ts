// As much of `fetch` as the client needs, on Node's own HTTP. The real one takes a quarter of a
// command's time to load, takes no authority but from a variable, and ends a log that is quiet.

import type { Agent } from "node:http";
import type { LookupFunction } from "node:net";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import type { Fetch } from "../client/transport";

/** workerd closes a connection after 5 seconds, and a request that crosses that is lost. */
const IDLE_MS = 3_000;

/** For one service. With `ca`, it trusts no other authority. */
export function fetchTrusting(
  ca?: string | Buffer | (string | Buffer)[],
  lookup?: LookupFunction,
): Fetch {
  let agent: Agent | undefined;
  return async (url, { method, headers, body, signal }) => {
    const http = await (url.startsWith("https:") ? import("node:https") : import("node:http"));
    agent ??= new http.Agent({ keepAlive: true, timeout: IDLE_MS, ca, lookup });
    const options = {
      method,
      agent,
      headers: headers as Record<string, string>,
      signal: signal ?? undefined,
    };
    return new Promise((resolve, reject) => {
      const fail = (cause: unknown): void =>
        reject(signal?.aborted ? signal.reason : new Error("fetch failed", { cause }));
      const sent = http.request(url, options, (answer) => {
        const { statusCode: status = 0 } = answer;
        resolve({
          status,
          ok: status >= 200 && status < 300,
          headers: { get: (name) => answer.headers[name.toLowerCase()]?.toString() ?? null },
          text: () => text(answer),
          get body() {
            return Readable.toWeb(answer) as Response["body"];
          },
        });
      });
      sent.on("error", fail).end(body as string | undefined);
    });
  };
}
