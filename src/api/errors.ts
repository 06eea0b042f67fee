import type { Context } from "hono";
import type * as z from "zod";
import { StatusError } from "../core/errors";
import { quote } from "../core/text";
import { log } from "../objects/log";
import { EXTENDER, sendsBasic } from "./auth";
import type { App, AppEnv } from "./shared";

export function onError(thrown: Error, c: Context<AppEnv>): Response {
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
  // After any other status, a scheduler copies its URL, password and all, into the pod's status.
  const turnedAway = error.reason === "Unauthorized" || error.reason === "Forbidden";
  if (c.req.path === EXTENDER && (sendsBasic(c) || !turnedAway))
    return Response.json({ Error: `${error.reason}: ${error.message}` });
  return respond(error);
}

export function onNotFound(app: App, c: Context<AppEnv>): Response {
  const allowed = ["GET", "POST", "PUT", "PATCH", "DELETE"].filter((method) =>
    app.router.match(method, c.req.path)[0].some(([[, route]]) => route.method === method),
  );
  if (allowed.length === 0)
    return respond(new StatusError("NotFound", `no route ${quote(c.req.path)}`));
  const error = new StatusError(
    "MethodNotAllowed",
    `${quote(c.req.path)} takes ${allowed.join(", ")}`,
  );
  return respond(error, { Allow: allowed.join(", ") });
}

/** Turns a failed check of the path or the query into a 400. */
export function badOptions(
  result: { success: true } | { success: false; error: z.ZodError },
): void {
  if (result.success) return;
  const causes = result.error.issues.slice(0, 10).map((issue) => {
    const unknown = issue.code === "unrecognized_keys" ? issue.keys[0] : undefined;
    const field = (unknown ?? issue.path.join(".")).slice(0, 80);
    return {
      reason: "FieldValueInvalid",
      field,
      message: unknown === undefined ? issue.message : "is not an option of this route",
    };
  });
  throw new StatusError(
    "BadRequest",
    causes.map(({ field, message }) => `${quote(field)} ${message}`).join("; "),
    causes,
  );
}

function respond(error: StatusError, headers: Record<string, string> = {}): Response {
  const status = error.toStatus();
  if (error.reason === "ServiceUnavailable") headers["Retry-After"] = "1";
  if (error.reason === "Unauthorized") headers["WWW-Authenticate"] = "Bearer";
  return Response.json(status, { status: status.code, headers });
}
