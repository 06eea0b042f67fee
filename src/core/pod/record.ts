import type { Claim } from "../values";
import { askedPorts } from "./demand";
import type { Attempt, PodRecord } from "./schema";

export interface PodName {
  namespace: string;
  name: string;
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

export function podName(written: string, namespace: string): PodName {
  const slash = written.indexOf("/");
  return {
    namespace: slash < 0 ? namespace : written.slice(0, slash),
    name: written.slice(slash + 1),
  };
}
