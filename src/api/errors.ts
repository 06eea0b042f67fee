import type { Context } from "hono";
import type * as z from "zod";
import { StatusError } from "../core/errors";
import { quote } from "../core/text";
import type { App, AppEnv } from "./shared";

export function onError(error: Error, c: Context<AppEnv>): Response {
  if (error instanceof StatusError) return respond(error);
  console.error(
    JSON.stringify({ level: "error", method: c.req.method, path: c.req.path, error: error.stack }),
  );
  return respond(
    new StatusError("InternalError", "something broke; the service's log has the details"),
  );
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
