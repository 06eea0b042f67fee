import type { Cause, Status } from "./values";

const CODES = {
  BadRequest: 400,
  Unauthorized: 401,
  Forbidden: 403,
  NotFound: 404,
  MethodNotAllowed: 405,
  RequestTimeout: 408,
  Conflict: 409,
  Expired: 410,
  RequestEntityTooLarge: 413,
  Invalid: 422,
  TooManyRequests: 429,
  InternalError: 500,
  ServiceUnavailable: 503,
} as const;

export type StatusReason = keyof typeof CODES;

export interface FileLine {
  file?: string;
  line?: number;
}

/** A request that cannot be carried out. A refused pod is no error: it is a `Decision`. */
export class StatusError extends Error {
  retryAfterSeconds?: number;

  constructor(
    readonly reason: StatusReason,
    message: string,
    readonly causes: Cause[] = [],
    /** Where in the input, for programs. The message says so too. */
    readonly location: FileLine = {},
  ) {
    super(message);
  }

  toStatus(): Status {
    const { causes, retryAfterSeconds } = this;
    return {
      kind: "Status",
      apiVersion: "v1",
      metadata: {},
      status: "Failure",
      message: this.message,
      reason: this.reason,
      ...(causes.length > 0 && { details: { causes, retryAfterSeconds } }),
      code: CODES[this.reason],
    };
  }
}

export function invalid(field: string, message: string, where?: string): StatusError {
  return new StatusError("Invalid", `${where ? `${where}: ` : ""}${field}: ${message}`, [
    { reason: "FieldValueInvalid", field, message },
  ]);
}

export function requireWithin(what: string, value: number, limit: number): void {
  if (value > limit) throw tooLarge(what, value, limit);
}

export function tooLarge(
  what: string,
  value: number,
  limit: number,
  location?: FileLine,
): StatusError {
  return new StatusError(
    "RequestEntityTooLarge",
    `${what}: ${value}; the limit is ${limit}`,
    [],
    location,
  );
}

/** For what would take a node past a limit. */
export function requireAtMost(field: string, what: string, count: number, limit: number): void {
  if (count > limit)
    throw invalid(field, `the node would have ${count} ${what}; the limit is ${limit}`);
}

export const badRequest = (message: string): StatusError => new StatusError("BadRequest", message);
export const conflict = (message: string): StatusError => new StatusError("Conflict", message);
export const notFound = (what: string): StatusError => new StatusError("NotFound", what);
export const unavailable = (why: string): StatusError => new StatusError("ServiceUnavailable", why);

/** Causes that code acts on. */
type KnownCause =
  | "OverBudget"
  | "HeldBack"
  | "NoAgent"
  | "NoneReady"
  | "DiskFull"
  | "QueueFirst"
  | "ReleaseExpected"
  | "NodeUnreported"
  | "VersionSkew"
  | "LedgerLost"
  | "ObjectFailed"
  | "Overloaded"
  | "Shed"
  | "Takeover";

export function withCause(reason: StatusReason, cause: KnownCause, message: string): StatusError {
  return new StatusError(reason, message, [{ reason: cause, field: "", message }]);
}

export function hasCause(error: unknown, cause: KnownCause): boolean {
  return error instanceof StatusError && error.causes[0]?.reason === cause;
}
