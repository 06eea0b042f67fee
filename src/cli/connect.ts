import { readFileSync } from "node:fs";
import { Client, type ClientOptions } from "../client";
import { localServices } from "./local-service";
import { complain, UsageError } from "./terminal";

/** PORTLEDGER_URL and PORTLEDGER_TOKEN, or else those of a local `serve`. */
export function connection(): Pick<ClientOptions, "url" | "token"> {
  const { PORTLEDGER_URL, PORTLEDGER_TOKEN, PORTLEDGER_ADMIN_TOKEN } = process.env;
  const given = PORTLEDGER_URL?.replace(/\/+$/, "");
  // A local token goes only to the service that it belongs to.
  const [local, another] = localServices().filter(({ url }) => !given || url === given);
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
    PORTLEDGER_TOKEN ||
    (local?.tokenFile ? readFileSync(local.tokenFile, "utf8") : local && PORTLEDGER_ADMIN_TOKEN);
  if (!token) throw new UsageError(`set PORTLEDGER_TOKEN to a token for ${url}`);
  return { url, token };
}

export function connect(options: Partial<ClientOptions> = {}): Client {
  return new Client({ ...connection(), ...options });
}
