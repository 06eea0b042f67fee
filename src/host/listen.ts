// The socket is bound here and handed to workerd, so that a failure has a cause that can be told.

import { once } from "node:events";
import { type AddressInfo, createServer, type Server } from "node:net";
import { isWildcard } from "../core/ports/claim";
import { codeOf, reasonOf, UsageError } from "./errors";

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

export function authorityOf(host: string, port: number): string {
  return `${host.includes(":") ? `[${host}]` : host}:${port}`;
}

/** Where this machine reaches a socket of its own. */
export function localAuthorityOf({ address, port }: AddressInfo): string {
  return authorityOf(isWildcard(address) ? "127.0.0.1" : address, port);
}

/** Without a host, every address. */
export interface HostPort {
  host?: string;
  port: number;
}
