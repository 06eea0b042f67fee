import { StatusError, type StatusReason, unavailable, withCause } from "../core/errors";
import type { Cause } from "../core/values";
import type { Remote } from "../scheduling/fleet";
import { logFault } from "./log";

/** Expected errors cross RPC as values, so that an exception always means a fault. */
export type Answer<T> =
  { ok: true; value: T } | { ok: false; reason: StatusReason; message: string; causes: Cause[] };

/** A method of the service that an object runs, and its arguments. */
export type Invocation = [method: string, args: unknown[]];

/** `work` starts at once, and so decides before anything is awaited. */
export async function answer<T>(work: () => T | Promise<T>): Promise<Answer<T>> {
  try {
    return { ok: true, value: await work() };
  } catch (error) {
    if (!(error instanceof StatusError)) throw error;
    return { ok: false, reason: error.reason, message: error.message, causes: error.causes };
  }
}

export function invoke(service: object, [method, args]: Invocation): unknown {
  return Object(service)[method](...args);
}

export interface Callee {
  what: string;
  /** What to do if it goes on failing. */
  advice(): string;
}

const RETRY_DELAYS_MS = [50, 200];

/**
 * Calls an object. `send` must take a fresh stub, since one that has thrown may stay broken.
 * A failed call may still have taken effect, so only a `repeatable` one is ever sent again.
 */
export async function call<T>(
  callee: Callee,
  send: () => PromiseLike<Answer<T>>,
  repeatable: boolean,
): Promise<T> {
  for (let attempt = 0; ; attempt++) {
    let answer: Answer<T>;
    try {
      answer = await send();
    } catch (error) {
      const { retryable, overloaded } = Object(error);
      const delayMs = RETRY_DELAYS_MS[attempt];
      if (repeatable && retryable && !overloaded && delayMs !== undefined) {
        await scheduler.wait(delayMs * (0.5 + Math.random()));
        continue;
      }
      logFault(callee.what, error);
      const outcome = repeatable ? "" : "; the request may or may not have taken effect";
      if (overloaded) throw unavailable(`${callee.what} is overloaded${outcome}`);
      throw withCause(
        "ServiceUnavailable",
        "ObjectFailed",
        `${callee.what} is unavailable${outcome}. If this lasts, ${callee.advice()}`,
      );
    }
    if (answer.ok) return answer.value;
    throw new StatusError(answer.reason, answer.message, answer.causes);
  }
}

/** The service in an object, as its callers see it. */
export function remote<Service>(
  callee: Callee,
  repeatable: boolean,
  send: (invocation: Invocation) => PromiseLike<Answer<unknown>>,
): Remote<Service> {
  return new Proxy({} as Remote<Service>, {
    get:
      (_, method: string) =>
      (...args: unknown[]) =>
        call(callee, () => send([method, args]), repeatable),
  });
}
