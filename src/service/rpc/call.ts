import { StatusError, type StatusReason, unavailable, withCause } from "../../core/errors";
import type { Cause } from "../../core/values";
import type { Remote } from "../../placement/fleet";
import { logFault } from "../log";
import { diskFull } from "../storage/disk";
import { hasLatelyFailed, noteFailure, Silence, whileAlive, whileUnderWay } from "./liveness";

/** Expected errors cross RPC as values, so that an exception always means a fault. */
export type Answer<T> =
  { ok: true; value: T } | { ok: false; reason: StatusReason; message: string; causes: Cause[] };

/** A method of the service that an object runs, and its arguments. With an `id`, see `IdempotencyStore`. */
export type Invocation = [method: string, args: unknown[], id?: string];

/** `work` starts at once, and so decides before anything is awaited. */
export function answer<T>(
  tryId: string | undefined,
  work: () => T | Promise<T>,
): Promise<Answer<T>> {
  return whileUnderWay(tryId, outcomeOf(work));
}

async function outcomeOf<T>(work: () => T | Promise<T>): Promise<Answer<T>> {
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

export interface Callee<Stub> {
  what: string;
  /** What to do if it goes on failing. */
  advice(): string;
  lacksRoom(): Promise<boolean>;
  /** A fresh one each time, since one that has thrown may stay broken. */
  stub(): Stub;
  /** Its instance may hang, or be gone. */
  inCluster: boolean;
}

export interface CallTerms {
  /** Doing it twice does what doing it once does. */
  repeatable: boolean;
  readOnly?: boolean;
  /** Its caller can do without the answer, and would rather not wait for a takeover. */
  optional?: boolean;
}

type Pingable = { ping(tryId: string): PromiseLike<boolean> };

const RETRY_DELAYS_MS = [20, 80, 250];

/** A failed call may still have taken effect, so only a repeatable one is ever sent again. */
export async function call<T, Stub extends Pingable>(
  callee: Callee<Stub>,
  send: (stub: Stub, tryId: string | undefined) => PromiseLike<Answer<T>>,
  { repeatable, readOnly, optional }: CallTerms,
): Promise<T> {
  if (optional && hasLatelyFailed(callee.what)) throw takeover(callee.what, "");
  for (let attempt = 0; ; attempt++) {
    let answer: Answer<T>;
    try {
      const tryId = callee.inCluster ? crypto.randomUUID() : undefined;
      const sent = send(callee.stub(), tryId);
      answer = await (tryId
        ? whileAlive(sent, optional ? undefined : () => callee.stub().ping(tryId))
        : sent);
    } catch (error) {
      const { retryable, overloaded } = Object(error);
      const delayMs = RETRY_DELAYS_MS[attempt];
      if (repeatable && retryable && !overloaded && delayMs !== undefined) {
        await scheduler.wait(delayMs * (0.5 + Math.random()));
        continue;
      }
      logFault(callee.what, error);
      const outcome = readOnly ? "" : "; the request may or may not have taken effect";
      if (overloaded) throw unavailable(`${callee.what} is overloaded${outcome}`);
      if (callee.inCluster && (retryable || error instanceof Silence)) {
        noteFailure(callee.what);
        throw takeover(callee.what, outcome);
      }
      if (await callee.lacksRoom()) throw diskFull();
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

function takeover(what: string, outcome: string): StatusError {
  return withCause(
    "ServiceUnavailable",
    "Takeover",
    `${what} does not answer${outcome}. Its instance or the bucket is away; another instance takes over in about 20 s`,
  );
}

/** The service in an object, as its callers see it. */
export function remote<Service>(
  send: (invocation: Invocation) => Promise<unknown>,
): Remote<Service> {
  return new Proxy({} as Remote<Service>, {
    get:
      (_, method: string) =>
      (...args: unknown[]) =>
        send([method, args]),
  });
}
