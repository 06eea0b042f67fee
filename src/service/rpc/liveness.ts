// In a cluster, a call to an instance that has lost its network or its bucket hangs. A fixed deadline
// would also end calls that merely have much to do, so a slow call's object is pinged instead.

import { TIMINGS } from "../../core/timings";

export class Silence extends Error {}

/** The tries that objects in this isolate are working on. */
const underWay = new Set<string>();

export function whileUnderWay<T>(tryId: string | undefined, work: Promise<T>): Promise<T> {
  if (tryId === undefined) return work;
  underWay.add(tryId);
  return work.finally(() => underWay.delete(tryId));
}

export function isUnderWay(tryId: string): boolean {
  return underWay.has(tryId);
}

/** `ping` asks the object whether it has the call. Without it, the call gets one short deadline. */
export async function whileAlive<T>(
  call: PromiseLike<T>,
  ping?: () => PromiseLike<boolean>,
): Promise<T> {
  const answer = Promise.resolve(call);
  for (
    let known = true;
    !(await settlesWithin(ping ? TIMINGS.pingAfter : TIMINGS.optionalCall, answer));
  ) {
    // Another instance has taken the object over, and the call is stuck with the old one.
    if (!known) throw Object.assign(new Error("the object has moved"), { retryable: true });
    const pong = ping && Promise.race([answer.then(() => true), ping()]);
    if (!pong || !(await settlesWithin(TIMINGS.pong, pong))) throw new Silence("no answer in time");
    known = await pong;
  }
  return answer;
}

export async function within<T>(ms: number, call: PromiseLike<T>): Promise<T> {
  if (await settlesWithin(ms, Promise.resolve(call))) return call;
  throw new Silence("no answer in time");
}

/** Rejects if `work` does. */
export function settlesWithin(ms: number, work: Promise<unknown>): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => resolve(false), ms);
    work.then(() => resolve(true), reject).finally(() => clearTimeout(timer));
  });
}

const failures = new Map<string, number>();

export function noteFailure(object: string): void {
  for (const each of failures.keys())
    if (!hasLatelyFailed(each)) failures.delete(each);
    else break;
  failures.delete(object);
  failures.set(object, Date.now());
}

export function hasLatelyFailed(object: string): boolean {
  return Math.abs(Date.now() - (failures.get(object) ?? 0)) < TIMINGS.reached;
}
