import type { Role } from "../client";
import { connect } from "./connect";
import { EXIT, print, printable, printJson, UsageError } from "./terminal";

export async function createToken(flags: {
  role: Role;
  node?: string;
  ttl?: number;
  output: string;
}): Promise<number> {
  if ((flags.role === "node") !== (flags.node !== undefined))
    throw new UsageError(
      flags.node ? "--node confines only --role node" : "--role node needs --node NAME",
    );
  const made = await connect().createToken({
    role: flags.role,
    node: flags.node,
    ttlSeconds: flags.ttl,
  });
  if (flags.output === "json") printJson(made);
  else print(made.token);
  return EXIT.fine;
}

export async function revokeTokens({ node }: { node: string }): Promise<number> {
  print(printable((await connect().revokeTokens(node)).message));
  return EXIT.fine;
}
