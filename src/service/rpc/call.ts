// The caller's side of a call.

import { StatusError, withCause } from "../../core/errors";
import { TIMINGS } from "../../core/timings";
import type { Remote } from "../../placement/fleet";
import { logFault } from "../log";
import { diskFull } from "../storage/disk";
import { newIdempotencyKey } from "../storage/idempotency";
import { versionSkew } from "./expose";
import { hasLatelyFailed, noteFailure, Silence, whileAlive, within } from "./liveness";
import {
  type Answer,
  type Effect,
  type Exposed,
  type Header,
  type MethodTable,
  RPC_VERSION,
} from "./message";

type Pingable = { ping(tryId: string): PromiseLike<boolean> };

export interface Callee<Stub> {
  what: string;
  /** What to do if it goes on failing. */
  advice(): string;
  lacksRoom(): Promise<boolean>;
  /** A fresh one each time, since one that has thrown may stay broken. */
  stub(): Stub & Pingable;
  /** Its instance may hang, or be gone. */
  inCluster: boolean;
  /** It stores an answer in the commit of the write, so at no cost. */
  keepsEveryAnswer?: boolean;
  /** Its caller can do without the answer, and would rather not wait for a takeover. */
  optional?: boolean;
  /** No request waits for it, and so nothing else would end a call that hangs. */
  inBackground?: boolean;
}

/** An error as the platform throws it. */
type Fault = Error & { retryable?: boolean; overloaded?: boolean };

const RETRY_DELAYS_MS = [20, 80, 250];

/** A service's methods as its callers have them. `context` goes into each call's header. */
export function remote<Service, Context extends object>(
  methods: MethodTable<Service>,
  callee: Callee<NoInfer<Exposed<Service, Header & Context>>>,
  context: Context,
): Remote<Service> {
  const service = {} as Record<keyof Service, unknown>;
  for (const name in methods) {
    const effect = methods[name] as Effect | ((...args: unknown[]) => Effect);
    service[name] = (...args: unknown[]) =>
      call(callee, typeof effect === "function" ? effect(...args) : effect, (stub, header) =>
        stub[name]({ ...header, ...context }, ...args),
      );
  }
  return service as Remote<Service>;
}

export async function call<T, Stub>(
  callee: Callee<Stub>,
  effect: Effect,
  send: (stub: Stub, header: Header) => PromiseLike<Answer<T>>,
): Promise<T> {
  const { what, inCluster, optional, inBackground } = callee;
  if (optional && hasLatelyFailed(what)) throw takeover(what, "");
  const needsKey = effect === "once" || (effect !== "read" && callee.keepsEveryAnswer);
  const idempotencyKey = inCluster && needsKey ? newIdempotencyKey() : undefined;
  for (let attempt = 0; ; attempt++) {
    let answer: Answer<T>;
    try {
      const tryId = inCluster ? crypto.randomUUID() : undefined;
      const sent = send(callee.stub(), { version: RPC_VERSION, tryId, idempotencyKey });
      const answered = tryId
        ? whileAlive(sent, optional ? undefined : () => callee.stub().ping(tryId))
        : sent;
      answer = await (inBackground ? within(TIMINGS.backgroundCall, answered) : answered);
    } catch (error) {
      const fault = error as Fault;
      const delayMs = RETRY_DELAYS_MS[attempt];
      const isSafe = effect !== "once" || idempotencyKey !== undefined;
      if (!isSafe || !fault.retryable || fault.overloaded || delayMs === undefined)
        throw await explain(fault, callee, effect);
      await scheduler.wait(delayMs * (0.5 + Math.random()));
      continue;
    }
    if (answer.ok) return answer.value;
    throw new StatusError(answer.reason, answer.message, answer.causes);
  }
}

async function explain(fault: Fault, callee: Callee<unknown>, effect: Effect): Promise<Error> {
  const { what } = callee;
  logFault(what, fault);
  // Taken for damage, it would get advice that deletes a healthy node.
  if (fault.message.includes("does not implement")) return versionSkew(what);
  const outcome = effect === "read" ? "" : "; the request may or may not have taken effect";
  if (fault.overloaded)
    return withCause("ServiceUnavailable", "Overloaded", `${what} is overloaded${outcome}`);
  if (callee.inCluster && (fault.retryable || fault instanceof Silence)) {
    noteFailure(what);
    return takeover(what, outcome);
  }
  if (await callee.lacksRoom()) return diskFull();
  const message = `${what} is unavailable${outcome}. If this lasts, ${callee.advice()}`;
  return withCause("ServiceUnavailable", "ObjectFailed", message);
}

function takeover(what: string, outcome: string): StatusError {
  return withCause(
    "ServiceUnavailable",
    "Takeover",
    `${what} does not answer${outcome}. Its instance or the bucket is away; another instance takes over in about 20 s`,
  );
}
