import { readFileSync } from "node:fs";
import type { WebSocket } from "ws";
import { Client, type ClientOptions } from "../client";
import { UsageError } from "./errors";
import { fetchTrusting } from "./fetch";
import { type LocalService, localServices } from "./local-service";
import { complain } from "./terminal";

/** PORTLEDGER_URL and PORTLEDGER_TOKEN, or else those of a local `serve`. */
export function connection(): Pick<ClientOptions, "url" | "token" | "fetch"> {
  const { PORTLEDGER_TOKEN, PORTLEDGER_ADMIN_TOKEN } = process.env;
  const given = givenUrl();
  const [local, another] = candidates();
  const url = given || local?.url;
  if (!url)
    throw new UsageError(
      "no service found: set PORTLEDGER_URL and PORTLEDGER_TOKEN, or start `portledger serve`",
    );
  if (another)
    complain(
      "warning",
      `several services are running; using ${url} (set PORTLEDGER_URL to choose)`,
    );
  const token =
    (!given && local?.release ? undefined : PORTLEDGER_TOKEN) ||
    (local?.tokenFile ? readFileSync(local.tokenFile, "utf8") : local && PORTLEDGER_ADMIN_TOKEN);
  if (!token) throw new UsageError(`set PORTLEDGER_TOKEN to a token for ${url}`);
  return {
    url,
    token,
    fetch: fetchTrusting(local?.authority ? readFileSync(local.authority) : undefined),
  };
}

function givenUrl(): string | undefined {
  return process.env.PORTLEDGER_URL?.replace(/\/+$/, "");
}

/** A local token or authority goes only with the service that it belongs to. */
function candidates(): LocalService[] {
  const given = givenUrl();
  return localServices().filter(({ url }) => !given || url === given);
}

/** Of the service of `connection`, if that runs here and has its own. */
export function localAuthority(): Buffer | undefined {
  const authority = candidates()[0]?.authority;
  return authority ? readFileSync(authority) : undefined;
}

/** For watching the service of `connection`. */
export async function webSocketClass(): Promise<
  new (
    url: string,
    protocols: string[],
    options?: object,
  ) => WebSocket
> {
  const ws = await import("ws");
  const ca = localAuthority();
  return class extends ws.WebSocket {
    constructor(url: string, protocols: string[], options?: object) {
      super(url, protocols, { ...options, ca });
    }
  };
}

export function connect(options: Partial<ClientOptions> = {}): Client {
  return new Client({ ...connection(), ...options });
}
