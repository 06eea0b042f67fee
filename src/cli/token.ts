import type { Role } from "../client";
import { connect } from "./connect";
import { EXIT, print, printJson } from "./terminal";

export async function createToken(flags: {
  role: Role;
  node?: string;
  ttl?: number;
  output: string;
}): Promise<number> {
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
  await connect().revokeTokens(node);
  print(`revoked the tokens of node ${node}`);
  return EXIT.fine;
}
