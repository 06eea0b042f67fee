// An object's side of a call.

import { StatusError, withCause } from "../../core/errors";
import { whileUnderWay } from "./liveness";
import { type Answer, type Header, type MethodTable, RPC_VERSION } from "./message";

export function versionSkew(what: string): StatusError {
  const message = `${what} runs another release of Portledger, as it may for some minutes during an upgrade; try again`;
  return withCause("ServiceUnavailable", "VersionSkew", message);
}

export function answer<T>(header: Header, work: () => T | Promise<T>): Promise<Answer<T>> {
  const outcome = async (): Promise<Answer<T>> => {
    try {
      if (header.version !== RPC_VERSION) throw versionSkew("a part of the service");
      return { ok: true, value: await work() };
    } catch (error) {
      if (!(error instanceof StatusError)) throw error;
      return { ok: false, reason: error.reason, message: error.message, causes: error.causes };
    }
  };
  return whileUnderWay(header.tryId, outcome());
}

/**
 * Gives an object's class a method for each of a service's, unless it has written that one itself.
 * `serve` opens the object, and hands the service to `run`.
 */
export function expose<Host extends object, Service, H extends Header>(
  { prototype }: { prototype: Host },
  methods: MethodTable<Service>,
  serve: (host: Host, run: (service: Service) => unknown, header: H) => unknown,
): void {
  for (const name of Object.keys(methods) as (keyof Service)[]) {
    if (Object.hasOwn(prototype, name)) continue;
    function method(this: Host, header: H, ...args: unknown[]): Promise<Answer<unknown>> {
      const run = (service: Service): unknown =>
        (service[name] as (...args: unknown[]) => unknown)(...args);
      return answer(header, () => serve(this, run, header));
    }
    Object.assign(prototype, { [name]: method });
  }
}
