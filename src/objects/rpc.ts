import { StatusError } from "../core/errors";
import type { Answer } from "./answer";
import { log } from "./log";

const RETRY_DELAYS_MS = [50, 200];

/**
 * Calls an object. `invoke` must take a fresh stub, since one that has thrown may stay broken.
 * A failed call may still have taken effect, so only a `repeatable` one is ever sent again.
 */
export async function call<T>(
  what: string,
  invoke: () => PromiseLike<Answer<T>>,
  repeatable = false,
): Promise<T> {
  for (let attempt = 0; ; attempt++) {
    let answer: Answer<T>;
    try {
      answer = await invoke();
    } catch (error) {
      const { retryable, overloaded } = Object(error);
      const delayMs = RETRY_DELAYS_MS[attempt];
      if (repeatable && retryable && !overloaded && delayMs !== undefined) {
        await scheduler.wait(delayMs * (0.5 + Math.random()));
        continue;
      }
      log("error", "fault", { object: what, message: String(error) });
      const outcome = repeatable ? "" : "; the request may or may not have taken effect";
      throw new StatusError(
        "ServiceUnavailable",
        `${what} is ${overloaded ? "overloaded" : "unavailable"}${outcome}`,
      );
    }
    if (answer.ok) return answer.value;
    throw new StatusError(answer.reason, answer.message, answer.causes);
  }
}

type Unwrapped<T> =
  Extract<Awaited<T>, { ok: true }> extends { value: infer Value } ? Value : never;

/** An object's methods as its callers see them: `First` filled in, and errors thrown again. */
export type Remote<T, First extends unknown[] = []> = {
  [Name in keyof T]: T[Name] extends (...args: [...First, ...infer Args]) => infer Returned
    ? (...args: Args) => Promise<Unwrapped<Returned>>
    : never;
};

/** Methods named `get...` and `list...` only read, and so are always repeatable. */
export function remote<T, First extends unknown[] = []>(
  what: string,
  newStub: () => object,
  first: First,
  repeatable = false,
): Remote<T, First> {
  return new Proxy({} as Remote<T, First>, {
    get:
      (_, method: string) =>
      (...args: unknown[]) =>
        call(
          what,
          () => Object(newStub())[method](...first, ...args),
          repeatable || /^(get|list)/.test(method),
        ),
  });
}
