// What travels between objects, beside a method's own arguments and result.

import type { StatusReason } from "../../core/errors";
import type { Cause } from "../../core/values";

/**
 * After a deploy an object may run the older code for some minutes, and would drop an argument or a
 * field that it does not know. So raise this whenever a method takes or returns anything new.
 */
export const RPC_VERSION = 5;

/** The first argument of every method. */
export interface Header {
  version: number;
  /** In a cluster, for `ping`. */
  tryId?: string;
  /** In a cluster, for a call that must not take effect twice. */
  idempotencyKey?: string;
}

/** Expected errors cross as values, so that an exception always means a fault. */
export type Answer<T> =
  { ok: true; value: T } | { ok: false; reason: StatusReason; message: string; causes: Cause[] };

/** A service's methods as its object has them. */
export type Exposed<Service, H extends Header = Header> = {
  [Name in keyof Service]: Service[Name] extends (...args: infer Args) => infer Returned
    ? (header: H, ...args: Args) => Promise<Answer<Awaited<Returned>>>
    : never;
};

/** What a second delivery of a call does. A failed call may have arrived, so `once` is not sent again. */
export type Effect = "read" | "idempotent" | "once";

/** Every method of a service, with its effect. */
export type MethodTable<Service> = {
  [Name in keyof Service]: Service[Name] extends (...args: infer Args) => unknown
    ? Effect | ((...args: Args) => Effect)
    : never;
};
