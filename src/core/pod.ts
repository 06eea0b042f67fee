import type { Claim, Holder, PodState } from "./answers";
import { askedPorts, type Demand } from "./demand";
import type { Reservation } from "./node";
import { timestamp } from "./text";

export const DEFAULT_SOURCE = "api";

export interface PodName {
  namespace: string;
  name: string;
}

/** What a node remembers of one version of a pod. Its manifest and status stay in storage. */
export interface PodRecord extends PodName {
  uid: string;
  /** The revision that created it: unique on the node, and its place in the queue. */
  serial: number;
  revision: number;
  source: string;
  state: PodState;
  createdAt: number;
  /** When it got its ports, or else when it was queued or refused. */
  since: number;
  deletedAt?: number;
  demand: Demand;
  /** The numbers that its picks were given. */
  picked: Claim[];
  specDigest: string;
  metadataDigest: string;
  statusDigest?: string;
  statusBytes?: number;
  bytes: number;
  /** Whether it is meant for the node's kubelet. */
  served: boolean;
  /** Refused, and handed back to its caller. */
  unassigned?: boolean;
  ttlSeconds?: number;
  expiresAt?: number;
}

export type Owner = PodRecord | Reservation;

export function isPod(owner: Owner): owner is PodRecord {
  return "uid" in owner;
}

export function keyOf({ namespace, name }: PodName): string {
  return `${namespace}/${name}`;
}

export function holdsPorts({ state }: PodRecord): boolean {
  return state === "Granted" || state === "Running" || state === "Terminating";
}

/** Live pods are kept in memory, and never dropped by retention. */
export function isLive(pod: PodRecord): boolean {
  return holdsPorts(pod) || pod.state === "Waiting";
}

export function ownsName(pod: PodRecord): boolean {
  return isLive(pod) && pod.state !== "Terminating";
}

export function isFinished(phase: string | undefined): boolean {
  return phase === "Succeeded" || phase === "Failed";
}

export function claimsOf({ demand, picked }: PodRecord): Claim[] {
  return picked.length === 0 ? demand.claims : [...demand.claims, ...picked];
}

/** What a pod holds or held, or else what it asked for. */
export function portsOf(pod: PodRecord): Claim[] {
  return pod.picked.length > 0 ? claimsOf(pod) : askedPorts(pod.demand);
}

export function leaseEnd({ expiresAt }: PodRecord): string | undefined {
  return expiresAt === undefined ? undefined : new Date(expiresAt).toISOString();
}

export function holderOf(owner: Owner): Holder {
  if (!isPod(owner)) return { kind: "Reservation", name: owner.name };
  const { namespace, name, uid, source, state } = owner;
  return {
    kind: "Pod",
    namespace,
    name,
    uid: uid || undefined,
    source,
    state,
    since: timestamp(owner.since),
    expiresAt: leaseEnd(owner),
  };
}
