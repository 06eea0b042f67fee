import type { Context, MiddlewareHandler } from "hono";
import { matchedRoutes } from "hono/route";
import { base64url } from "jose";
import { StatusError } from "../core/errors";
import { DEFAULT_SOURCE, requireMayUse } from "../core/pod/origin";
import { quote } from "../core/text";
import type { Role } from "../core/values";
import type { AppEnv } from "./shared";
import { identify, secretsOf } from "./tokens";

const NODE = "/v1/nodes/:node";
const POD = `${NODE}/pods/:namespace/:name`;

const UNTIED_POD = "/v1/pods/:namespace/:name";
export const EXTENDER = "/v1/kubernetes/extender/filter";

const READERS: Role[] = ["scheduler", "node", "viewer"];
const WRITERS: Role[] = ["scheduler", "node"];

/** Who may call what, beside `admin`. A route that is not here is for `admin` alone. */
const ALLOWED = new Map<string, readonly Role[]>([
  ["POST /v1/check", ["scheduler", "viewer"]],
  ["GET /v1/nodes", ["scheduler", "viewer", "kubernetes"]],
  ["GET /v1/metrics", ["scheduler", "viewer"]],
  ["GET /v1/ports", ["scheduler", "viewer"]],
  ["GET /v1/pods", ["scheduler", "viewer"]],
  ["POST /v1/pods", ["scheduler"]],
  ["POST /v1/placements", ["scheduler"]],
  [`GET ${UNTIED_POD}`, ["scheduler", "viewer"]],
  [`DELETE ${UNTIED_POD}`, ["scheduler"]],
  [`POST ${UNTIED_POD}/renew`, ["scheduler"]],
  [`POST ${UNTIED_POD}/binding`, ["scheduler"]],
  ["POST /v1/kubernetes/validate", ["kubernetes"]],
  ["POST /v1/kubernetes/pending", ["kubernetes"]],
  [`POST ${EXTENDER}`, ["extender"]],
  [`GET ${NODE}`, READERS],
  [`GET ${NODE}/pods`, READERS],
  [`GET ${NODE}/ports`, READERS],
  [`GET ${NODE}/events`, READERS],
  [`GET ${NODE}/watch`, READERS],
  [`GET ${NODE}/manifest`, WRITERS],
  [`POST ${NODE}/pods`, [...WRITERS, "kubernetes"]],
  [`PUT ${NODE}/sources/:source`, [...WRITERS, "kubernetes"]],
  [`PUT ${NODE}/reports/:reporter`, ["node", "kubernetes"]],
  [`GET ${POD}`, READERS],
  [`PUT ${POD}`, WRITERS],
  [`DELETE ${POD}`, WRITERS],
  [`POST ${POD}/renew`, WRITERS],
  [`PUT ${POD}/status`, ["node"]],
]);

export const authorize: MiddlewareHandler<AppEnv> = async (c, next) => {
  const identity = await identify(secretsOf(c.env), presentedToken(c));
  c.set("identity", identity);
  const { role, node } = identity;
  const route =
    role === "admin" ? undefined : matchedRoutes(c).find(({ method }) => method !== "ALL");
  if (!route) return next();

  const name = `${route.method} ${route.path}`;
  if (!ALLOWED.get(name)?.includes(role))
    throw new StatusError("Forbidden", `the role ${role} may not call ${name}`);
  const param = (key: string): string | undefined => paramOf(route.path, c.req.path, key);
  if (role === "node" && param("node")?.toLowerCase() !== node)
    throw new StatusError(
      "Forbidden",
      `this token is for node ${node} alone, not for ${quote(param("node"))}`,
    );
  const admits = name === `POST ${NODE}/pods` || name === `PUT ${POD}`;
  const source = admits ? (c.req.query("source") ?? DEFAULT_SOURCE) : param("source");
  const reporter = param("reporter");
  if (source !== undefined) requireMayUse(role, "source", source);
  if (reporter !== undefined) requireMayUse(role, "reporter", reporter);
  return next();
};

/** As the route will read it. A middleware has only its own pattern's parameters. */
function paramOf(pattern: string, path: string, key: string): string | undefined {
  const written = path.split("/")[pattern.split("/").indexOf(`:${key}`)];
  try {
    return written && decodeURIComponent(written);
  } catch {
    throw new StatusError("BadRequest", `the ${key} in the path is not a name`);
  }
}

export function sendsBasic(c: Context): boolean {
  return c.req.path === EXTENDER && /^Basic /i.test(c.req.header("Authorization") ?? "");
}

function presentedToken(c: Context): string {
  const bearer = /^Bearer +(.+)$/i.exec(c.req.header("Authorization") ?? "")?.[1];
  if (bearer) return bearer;
  // A browser can set no header on a WebSocket but this one, and a URL would end up in logs.
  const offered = /\bbearer\.([\w-]+)/.exec(c.req.header("Sec-WebSocket-Protocol") ?? "")?.[1];
  try {
    // A scheduler can only put it in its extender's URL.
    if (sendsBasic(c))
      return atob(c.req.header("Authorization")?.slice(6) ?? "").replace(/^[^:]*:/, "");
    if (offered) return new TextDecoder().decode(base64url.decode(offered));
  } catch {
    // As good as none.
  }
  throw new StatusError("Unauthorized", "send a token: Authorization: Bearer TOKEN");
}
