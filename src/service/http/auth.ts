import type { Context } from "hono";
import { auth as basicCredentials } from "hono/utils/basic-auth";
import { StatusError } from "../../core/errors";
import { quote } from "../../core/text";
import type { Role } from "../../core/values";
import type { Env } from "../env";
import { requireUnrevoked } from "./revocations";
import { type Identity, identify, identifyTicket, secretsOf } from "./tokens";

export interface Access {
  /** Beside `admin`. A `node` token may call a route on its own node alone. */
  roles: readonly Role[] | "anyone";
  /** The token may be the password of Basic authentication, for callers that take only a URL. */
  basic?: boolean;
  /** A ticket will do for a token. */
  ticket?: boolean;
}

export const FLEET_READERS: readonly Role[] = ["scheduler", "ports", "viewer"];
export const READERS: readonly Role[] = [...FLEET_READERS, "node"];
export const WRITERS: readonly Role[] = ["scheduler", "node"];
/** The route has to keep the role `ports` to PortClaims. */
export const CLAIMERS: readonly Role[] = [...WRITERS, "ports"];

export function authenticate(c: Context<{ Bindings: Env }>, basic = false): Promise<Identity> {
  return identify(secretsOf(c.env), presentedToken(c.req.raw, basic));
}

export async function authorize(
  c: Context<{ Bindings: Env }>,
  route: string,
  { roles, basic, ticket }: Access,
): Promise<Identity> {
  if (roles === "anyone") return { role: "viewer" };
  const offered =
    ticket && /\bticket\.([\w.-]+)/.exec(c.req.header("Sec-WebSocket-Protocol") ?? "")?.[1];
  const identity = await (offered
    ? identifyTicket(secretsOf(c.env), offered)
    : authenticate(c, basic));
  const { role, node, tokenId } = identity;
  if (tokenId) await requireUnrevoked(c.env, tokenId);
  const asked = c.req.param("node") ?? c.req.query("node");
  const forbidden = (message: string, ofNode: boolean): StatusError =>
    new StatusError(
      "Forbidden",
      message,
      ofNode ? [{ reason: "OwnNodeOnly", field: "node", message }] : [],
    );
  if (role !== "admin" && !roles.includes(role))
    throw forbidden(
      `the role ${role} may not call ${route}`,
      role === "node" && c.req.method === "GET",
    );
  if (role === "node" && (asked ?? node)?.toLowerCase() !== node)
    throw forbidden(`this token is for node ${node} alone, not for ${quote(asked)}`, true);
  return identity;
}

function presentedToken(request: Request, basic: boolean): string {
  const token =
    /^Bearer +(.+)$/i.exec(request.headers.get("Authorization") ?? "")?.[1] ??
    (basic ? basicCredentials(request)?.password : undefined);
  if (token) return token;
  throw new StatusError("Unauthorized", "send a token: Authorization: Bearer TOKEN");
}
