import type { Context, Hono } from "hono";
import { notFound, StatusError } from "../core/errors";
import { quote } from "../core/text";
import type { Env } from "../objects/env";
import { log } from "../objects/log";

export function onError(
  thrown: Error,
  c: Context,
  reword?: (error: StatusError, request: Request) => Response | undefined,
): Response {
  const error =
    thrown instanceof StatusError
      ? thrown
      : new StatusError("InternalError", "something broke; the service's log has the details");
  const { code, reason } = error.toStatus();
  const message = error === thrown ? error.message : thrown.stack;
  log(code >= 500 ? "error" : "warning", "error", {
    method: c.req.method,
    path: c.req.path,
    code,
    reason,
    message,
  });
  return reword?.(error, c.req.raw) ?? respond(error);
}

export function onNotFound(app: Hono<{ Bindings: Env }>, c: Context): Response {
  const allowed = ["GET", "POST", "PUT", "PATCH", "DELETE"].filter((method) =>
    app.router.match(method, c.req.path)[0].some(([[, route]]) => route.method === method),
  );
  if (allowed.length === 0) return respond(notFound(`no route ${quote(c.req.path)}`));
  const error = new StatusError(
    "MethodNotAllowed",
    `${quote(c.req.path)} takes ${allowed.join(", ")}`,
  );
  return respond(error, { Allow: allowed.join(", ") });
}

function respond(error: StatusError, headers: Record<string, string> = {}): Response {
  const status = error.toStatus();
  if (error.reason === "ServiceUnavailable") headers["Retry-After"] = "1";
  if (error.reason === "Unauthorized") headers["WWW-Authenticate"] = "Bearer";
  return Response.json(status, { status: status.code, headers });
}
