// Whoever has a port: a pod, a reservation or a process on the host.

import type { Reservation } from "../node";
import { timestamp } from "../text";
import type { Claim, Holder } from "../values";
import type { SourcedName } from "./origin";
import { leaseEnd } from "./record";
import type { PodRecord } from "./schema";

/** What judging needs of a pod that is on a node. A check's pods are no more than this. */
export type HoldingPod = Pick<PodRecord, keyof SourcedName | Tenure | Load> & { uid?: string };
type Tenure = "serial" | "state" | "since" | "expiresAt" | "reported";
type Load = "demand" | "picked" | "bytes" | "served" | "config";

/** A socket that is open on the host. */
export interface Listener {
  socket: Claim;
  process?: string;
}

export type Owner = HoldingPod | Reservation | Listener;

export function isPod(owner: Owner): owner is HoldingPod {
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
  const times = { since: timestamp(owner.since), expiresAt: leaseEnd(owner) };
  return { kind: "Pod", namespace, name, uid, source, state, ...times };
}

export function holderName({ kind, namespace, name }: Holder): string {
  return kind === "Pod" ? `${namespace}/${name}` : name;
}
