import { collect, type Role } from "../client";
import { compareText, printable } from "../core/text";
import { connect } from "../host/connect";
import { EXIT, UsageError } from "../host/errors";
import { print, printJson, printTable } from "../host/terminal";
import type { TokenRecord } from "../protocol/schemas";
import { ago, type Column, toRows } from "./columns";

export async function createToken(flags: {
  role: Role;
  name?: string;
  node?: string;
  namespace?: string;
  ttl?: number;
  output: string;
}): Promise<number> {
  if ((flags.role === "node") !== (flags.node !== undefined))
    throw new UsageError(
      flags.node ? "--node confines only --role node" : "--role node needs --node NAME",
    );
  const { role, name, node, namespace, ttl } = flags;
  if (namespace !== undefined && role !== "ports")
    throw new UsageError("--namespace confines only --role ports");
  const made = await connect().createToken({ role, name, node, namespace, ttlSeconds: ttl });
  if (flags.output === "json") printJson(made);
  else print(made.token);
  return EXIT.fine;
}

const COLUMNS: Column<TokenRecord>[] = [
  ["ID", ({ id }) => id],
  ["NAME", ({ name }) => name],
  ["ROLE", ({ role }) => role],
  ["NODE", ({ node }) => node],
  ["NAMESPACE", ({ namespace }) => namespace],
  ["STATUS", ({ revokedAt }) => (revokedAt ? "Revoked" : "Valid")],
  ["EXPIRES", ({ expiresAt }) => expiresAt],
  ["AGE", ({ createdAt }) => ago(createdAt)],
];

export async function listTokens({ output }: { output: string }): Promise<number> {
  const items = await collect(connect().tokens());
  items.sort((a, b) => compareText(a.createdAt ?? "", b.createdAt ?? ""));
  if (output === "json") printJson({ apiVersion: "v1", kind: "TokenList", metadata: {}, items });
  else printTable(toRows(COLUMNS, items));
  return EXIT.fine;
}

export async function revokeTokens(
  id: string | undefined,
  { node, role }: { node?: string; role?: Role },
): Promise<number> {
  if ([id, node, role].filter((each) => each !== undefined).length !== 1)
    throw new UsageError("name one token by its id, or else pass --node or --role");
  // An id goes into a path, and so into the log.
  if (id?.includes("."))
    throw new UsageError("that is a token, and not its id; portledger token list shows the ids");
  const client = connect();
  const revoked = role
    ? client.revokeRole(role)
    : node
      ? client.revokeTokens(node)
      : client.revokeToken(`${id}`);
  print(printable((await revoked).message));
  return EXIT.fine;
}
