// The socket is bound here and handed to workerd, so that a failure has a cause that can be told.

import { once } from "node:events";
import { createServer as createHttpServer, type RequestListener } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import { type AddressInfo, createServer, type Server } from "node:net";
import { withCause } from "../core/errors";
import { isWildcard } from "../core/ports/claim";
import { codeOf, reasonOf, UsageError } from "./terminal";
import { readPem, type TlsFiles } from "./tls";

export async function listen(
  host: string,
  port: number,
  flag = "--port",
  server: Server = createServer(),
): Promise<Server> {
  if (!host.trim()) throw new UsageError("--host is empty; use 0.0.0.0 to listen on every address");
  try {
    await once(server.listen({ host, port, backlog: 4096 }), "listening");
    return server.unref();
  } catch (error) {
    if (codeOf(error) === "EADDRINUSE")
      throw new UsageError(
        `port ${port} on ${host} is already in use; choose another with ${flag}`,
      );
    throw new UsageError(`cannot listen on ${host} port ${port} (${flag}): ${reasonOf(error)}`);
  }
}

/** Answers for an instance until it has joined its cluster. */
export function notReadyServer(tls: TlsFiles | undefined): Server {
  const status = withCause(
    "ServiceUnavailable",
    "Takeover",
    "this instance has yet to join its cluster; if that lasts, its log says why",
  ).toStatus();
  const answer: RequestListener = (request, response) => {
    const alive = request.url === "/healthz";
    request.resume().on("end", () =>
      response
        .writeHead(alive ? 200 : 503, {
          "Content-Type": "application/json",
          "Retry-After": "1",
          Connection: "close",
        })
        .end(JSON.stringify(alive ? { status: "ok" } : status)),
    );
  };
  return tls ? createHttpsServer(readPem(tls), answer) : createHttpServer(answer);
}

export function authorityOf(host: string, port: number): string {
  return `${host.includes(":") ? `[${host}]` : host}:${port}`;
}

/** Where this machine reaches a socket of its own. */
export function localAuthorityOf({ address, port }: AddressInfo): string {
  return authorityOf(isWildcard(address) ? "127.0.0.1" : address, port);
}
