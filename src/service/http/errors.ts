import type { Context, Hono } from "hono";
import { hasCause, notFound, StatusError } from "../../core/errors";
import { quote } from "../../core/text";
import type { Env } from "../env";
import { describeFault, log } from "../log";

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
  // Shed requests are counted, and a node may be polled for long before it has a pod.
  const isRoutine = hasCause(error, "Shed") || (code === 404 && POLLS.test(c.req.path));
  if (isRoutine) return reword?.(error, c.req.raw) ?? respond(error);
  // A kubelet meets this at each poll, and after every start.
  log(code >= 500 && !hasCause(error, "HeldBack") ? "error" : "warning", "error", {
    method: c.req.method,
    path: c.req.path,
    code,
    reason,
    field: knownPartOf(error.causes[0]?.field),
    // The message of a 4xx may quote the body, which may be a secret that was posted by mistake.
    message: code < 500 ? undefined : error === thrown ? error.message : describeFault(thrown),
  });
  return reword?.(error, c.req.raw) ?? respond(error);
}

const POLLS = /\/nodes\/[^/]+\/(manifest|feed)$/;

const KNOWN_KEY = new RegExp(
  `^(?:${[
    "kind apiVersion metadata spec status items name namespace uid labels annotations template replicas",
    "containers initContainers image env resources requests limits nodeName nodeSelector affinity tolerations",
    "ports hostPort containerPort hostIP hostNetwork protocol protocols pool count services version phase",
    "taints reservedPorts portPools allocatable observedAt pods listeners role node source ttlSeconds",
  ]
    .join(" ")
    .replaceAll(" ", "|")})(?:\\[\\d{1,6}\\])?$`,
);

/** A field's path may hold keys that the sender made up, so it ends at the first that is not ours. */
function knownPartOf(field = ""): string | undefined {
  const keys = field.split(/\.|(?=\[\D)/);
  const end = keys.findIndex((key) => !KNOWN_KEY.test(key));
  return keys.slice(0, end < 0 ? undefined : end).join(".") || undefined;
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

export function respond(error: StatusError, headers: Record<string, string> = {}): Response {
  const status = error.toStatus();
  if (status.code === 503 || status.code === 429)
    headers["Retry-After"] = `${error.retryAfterSeconds ?? 1}`;
  if (error.reason === "Unauthorized") headers["WWW-Authenticate"] = "Bearer";
  return Response.json(status, { status: status.code, headers });
}
