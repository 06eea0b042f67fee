import type { Claim, PodState } from "../values";
import { askedPorts, type Demand } from "./demand";
import type { Health } from "./health";

export interface PodName {
  namespace: string;
  name: string;
}

/** One try of a directory shard to bind some pods. Its numbers only ever rise. */
export interface Attempt {
  shard: number;
  number: number;
  /** On a pod that has replaced the bound one: the uid that the directory knows. */
  uid?: string;
}

export interface Rejection {
  reason: string;
  message: string;
}

export interface StatusUpdate {
  phase: string;
  /** The whole status, as JSON. */
  json: string;
  /** Why the pod ended, for its event. */
  summary?: string;
  /** Present if the host never started the pod. */
  rejection?: Rejection;
}

/** Ties a replica to the workload of its namespace that keeps it. */
export interface Membership {
  kind: string;
  name: string;
  /** Of the template. */
  version: string;
  /** The directory shard that has the workload. */
  shard: number;
}

/** What a pod is admitted on. They are stored with it, so that a waiter is granted on them too. */
export interface Terms {
  source: string;
  ttlSeconds?: number;
  /** It runs there already: listeners on its ports, and a reported pod of its name, are its own. */
  adopt?: boolean;
  /** A scheduler chose its node. A pod that is pinned to one passes cordons. */
  scheduled?: boolean;
  /** Its source lists it again and again, for as long as it wants it. */
  synced?: boolean;
  /** The attempt of the pod directory that bound it. */
  attempt?: Attempt;
  workload?: Membership;
}

/** A pod as stored: what a node remembers of one version of it. Its manifest and status stay in storage. */
export interface PodRecord extends PodName, Terms {
  uid: string;
  /** The revision that created it: unique on the node, and its place in the queue. */
  serial: number;
  revision: number;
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
  /** A reporter's word that it has ended, which holds once no other has it any more. */
  ending?: { reporter: string; status: StatusUpdate };
  /** When its kubelet fetched it, if no reporter has listed it since. */
  fetchedAt?: number;
  /** When its kubelet first fetched a list without it, after that. */
  droppedAt?: number;
  /** The first two fetches that had it, for as long as its kubelet has not listed it. */
  offers?: number[];
  /** Left out of the manifest, since it may have voided it. With `until`, it is known to have. */
  withheld?: { until?: number };
  /** How often it was found to void the manifest. */
  voidings?: number;
  /** Only of a replica, whose controller must not have to read its status. */
  health?: Omit<Health, "ready"> & { readySince?: number };
  /** See `Submission`. */
  author?: "node" | "ports";
  /** Known from reports alone: nobody asked for it here. */
  reported?: boolean;
  /** Of such a pod: this ledger did issue it, and has let it go since. */
  released?: boolean;
  /** Why its host would not start it. */
  rejection?: Rejection;
  /** A digest of why a sync refused it. */
  refusal?: string;
  /** The same for pods that wanted its name, by their source. */
  rivals?: Record<string, string>;
  /** Refused, and handed back to its caller. */
  unassigned?: boolean;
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

/** A sync would start it again if it were forgotten. */
export function mustStayFinished(pod: PodRecord): boolean {
  return pod.state === "Ended" && pod.synced === true && !pod.reported;
}

/** Stands in `presentIn` for the status subresource. No reporter can have this name. */
export const STATUS_WRITER = "(status)";

export function isReporter(name: string): boolean {
  return name !== STATUS_WRITER;
}

/** The pod directory has put it on this node, and may put it on no other. */
export function isBound(pod: PodRecord): pod is PodRecord & { attempt: Attempt } {
  return pod.attempt !== undefined && !pod.reported && holdsPorts(pod);
}
