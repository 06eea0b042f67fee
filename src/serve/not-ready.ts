import { createServer as createHttpServer, type RequestListener } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import type { Server } from "node:net";
import { withCause } from "../core/errors";
import { readPem, type TlsFiles } from "../host/tls";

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
