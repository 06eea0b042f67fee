import { StatusError, type StatusReason } from "../core/errors";
import type { Cause } from "../core/values";

/** Expected errors cross RPC as values, so that an exception always means a fault. */
export type Answer<T> =
  { ok: true; value: T } | { ok: false; reason: StatusReason; message: string; causes: Cause[] };

export function answer<T>(work: () => T): Answer<T> {
  try {
    return { ok: true, value: work() };
  } catch (error) {
    return failure(error);
  }
}

export async function answerLater<T>(work: () => Promise<T>): Promise<Answer<T>> {
  try {
    return { ok: true, value: await work() };
  } catch (error) {
    return failure(error);
  }
}

function failure(error: unknown): Answer<never> {
  if (!(error instanceof StatusError)) throw error;
  return { ok: false, reason: error.reason, message: error.message, causes: error.causes };
}
