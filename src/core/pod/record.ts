import type { Claim, PodState } from "../values";
import { askedPorts, type Demand } from "./demand";

export interface PodName {
  namespace: string;
  name: string;
}

/** One try of a directory shard to bind some pods. Its numbers only ever rise. */
export interface Attempt {
  shard: number;
  number: number;
}

export interface Rejection {
  reason: string;
  message: string;
}

/** A pod as stored: what a node remembers of one version of it. Its manifest and status stay in storage. */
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
  /** Why it is not served after all: a kubelet would refuse it, and with it the whole list. */
  unservable?: string;
  /** The reporters whose latest word is that the host has it. */
  presentIn?: string[];
  /** Known from reports alone: nobody asked for it here. */
  reported?: boolean;
  /** The attempt of the pod directory that bound it. */
  attempt?: Attempt;
  /** Why its host would not start it. */
  rejection?: Rejection;
  /** A digest of why a sync refused it. */
  refusal?: string;
  /** The same for pods that wanted its name, by their source. */
  rivals?: Record<string, string>;
  /** Refused, and handed back to its caller. */
  unassigned?: boolean;
  ttlSeconds?: number;
  expiresAt?: number;
}

export function keyOf({ namespace, name }: PodName): string {
  return `${namespace}/${name}`;
}

export function holdsPorts({ state }: Pick<PodRecord, "state">): boolean {
  return state === "Granted" || state === "Running" || state === "Terminating";
}

/** Live pods are kept in memory, and never dropped by retention. */
export function isLive(pod: PodRecord): boolean {
  return holdsPorts(pod) || pod.state === "Waiting";
}

export function ownsName(pod: PodRecord): boolean {
  return isLive(pod) && pod.state !== "Terminating" && !pod.reported;
}

export function isWanted(pod: PodRecord): boolean {
  return holdsPorts(pod) && ownsName(pod);
}

export function isServed(pod: PodRecord): boolean {
  return pod.served && isWanted(pod);
}

export function isFinished(phase: string | undefined): boolean {
  return phase === "Succeeded" || phase === "Failed";
}

export function claimsOf({ demand, picked }: Pick<PodRecord, "demand" | "picked">): Claim[] {
  return picked.length === 0 ? demand.claims : [...demand.claims, ...picked];
}

/** What a pod holds or held, or else what it asked for. */
export function portsOf(pod: Pick<PodRecord, "demand" | "picked">): Claim[] {
  return pod.picked.length > 0 ? claimsOf(pod) : askedPorts(pod.demand);
}

export function leaseEnd({ expiresAt }: Pick<PodRecord, "expiresAt">): string | undefined {
  return expiresAt === undefined ? undefined : new Date(expiresAt).toISOString();
}
