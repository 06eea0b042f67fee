// Whoever has a port: a pod, a reservation or a process on the host.

import type { Reservation } from "../node";
import { timestamp } from "../text";
import type { Claim, Holder } from "../values";
import type { PodRecord } from "./record";
import { leaseEnd } from "./record";

/** What judging needs of a pod that is on a node. A check's pods are no more than this. */
export type Tenant = Pick<
  PodRecord,
  | "namespace"
  | "name"
  | "source"
  | "serial"
  | "state"
  | "since"
  | "expiresAt"
  | "demand"
  | "picked"
  | "bytes"
  | "served"
  | "reported"
> & { uid?: string };

/** A socket that is open on the host. */
export interface Listener {
  socket: Claim;
  process?: string;
}

export type Owner = Tenant | Reservation | Listener;

export function isPod(owner: Owner): owner is Tenant {
  return "demand" in owner;
}

export function isListener(owner: Owner): owner is Listener {
  return "socket" in owner;
}

export function holderOf(owner: Owner): Holder {
  if (isListener(owner))
    return { kind: "Listener", name: owner.process ?? "unknown", process: owner.process };
  if (!isPod(owner)) return { kind: "Reservation", name: owner.name };
  const { namespace, name, uid, source, state } = owner;
  return {
    kind: "Pod",
    namespace,
    name,
    uid,
    source,
    state,
    since: timestamp(owner.since),
    expiresAt: leaseEnd(owner),
  };
}
