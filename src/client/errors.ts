// How a call to the service fails, and what each failure means.

import type { Status } from "../core/values";

/** As Node's `fetch` throws it. */
export type FetchFailure = Error & { cause?: Error & { code?: string } };

/** The service answered with an error. */
export class ApiError extends Error {
  override readonly name = "ApiError";

  constructor(
    readonly status: Status,
    /** An earlier attempt went unanswered, and may have taken effect. */
    readonly afterRetry = false,
  ) {
    super(status.message);
  }
}

/** No usable answer came, so a write may or may not have taken effect. */
export class NoAnswerError extends Error {
  override readonly name = "NoAnswerError";

  /** The system's code for why, such as `ECONNREFUSED`, if it gave one. */
  get code(): string | undefined {
    return (this.cause as FetchFailure | undefined)?.cause?.code;
  }
}

/** Whether the version that a call named no longer exists, or has given way to a successor. */
export function isGone(error: unknown): error is ApiError {
  return error instanceof ApiError && (error.status.code === 404 || error.status.code === 409);
}

/** Whether another try may do better. */
export function isPassing(error: unknown): boolean {
  const isAway = error instanceof ApiError && error.status.code === 503;
  return error instanceof NoAnswerError || isAway || isShed(error);
}

/** The service was overloaded, and has changed nothing. */
export function isShed(error: unknown): error is ApiError {
  return causeOf(error) === "Shed";
}

/** How long the service has asked to be left alone. */
export function retryAfterMs(error: unknown): number {
  return error instanceof ApiError ? 1000 * (error.status.details?.retryAfterSeconds ?? 0) : 0;
}

/** The first cause of an error that the service has answered with. */
export function causeOf(error: unknown): string | undefined {
  return error instanceof ApiError ? error.status.details?.causes[0]?.reason : undefined;
}

export function unlessMissing(error: unknown): undefined {
  if (error instanceof ApiError && error.status.code === 404) return undefined;
  throw error;
}

export function isBadNode(error: unknown): error is ApiError {
  return ["LedgerLost", "ObjectFailed", "DiskFull", "Takeover"].includes(`${causeOf(error)}`);
}
