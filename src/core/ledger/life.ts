// The steps of a pod's life that several commands share.
import type { Claim } from "../answers";
import { addAmounts, type Occupancy } from "../occupancy";
import { claimsOf, holdsPorts, isLive, keyOf, type PodName, type PodRecord, portsOf } from "../pod";
import { describeClaims } from "../ports/claim";
import type { Draft } from "./draft";
import { type Ledger, versionsOf } from "./state";

type Grant = Pick<PodRecord, "state" | "since" | "picked" | "expiresAt">;

/** A lease starts with the grant, however long the pod has waited. */
export function grantFields(now: number, picked: Claim[], ttlSeconds: number | undefined): Grant {
  const expiresAt = ttlSeconds === undefined ? undefined : now + ttlSeconds * 1000;
  return { state: "Granted", since: now, picked, expiresAt };
}

export function noteGrant(draft: Draft, pod: PodRecord): void {
  const ports = claimsOf(pod);
  const message = `pod ${keyOf(pod)} (source ${pod.source}) was granted ${describeClaims(ports)}`;
  draft.note(pod, { reason: "Granted", message, ports });
}

export interface Cause {
  /** Completes "pod default/web ...". */
  because: string;
  reason?: string;
  force?: boolean;
}

/** The pod is no longer wanted. It keeps its ports for as long as its host has it. */
export function withdraw(draft: Draft, pod: PodRecord, cause: Cause): PodRecord {
  const ports = portsOf(pod);
  const what = `pod ${keyOf(pod)} ${cause.because}`;
  if (pod.state === "Terminating" && !cause.force) return pod;
  if (pod.state === "Running" && !cause.force) {
    const deletedAt = draft.moment.now;
    const stopping = draft.update(pod, { state: "Terminating", deletedAt, expiresAt: undefined });
    const message = `${what}, and keeps ${describeClaims(ports)} until its host has stopped it`;
    draft.note(pod, { reason: cause.reason ?? "Terminating", message, ports });
    return stopping;
  }
  const gone = draft.remove(pod);
  if (holdsPorts(pod)) {
    const message = `${what}, and released ${describeClaims(ports)}`;
    draft.note(pod, { reason: cause.reason ?? "Released", message, ports });
  } else if (isLive(pod)) {
    draft.note(pod, { reason: "LeftQueue", message: `${what} while it waited`, ports });
  }
  return gone;
}

/** Its own earlier versions that are still stopping. */
export function predecessorsOf(ledger: Ledger, pod: PodName & { source: string }): PodRecord[] {
  return versionsOf(ledger, pod).filter(
    ({ state, source }) => state === "Terminating" && source === pod.source,
  );
}

/** The node as a successor sees it: what `stopping` pods use is as good as free. */
export function afterHandover(occupancy: Occupancy, stopping: readonly PodRecord[]): Occupancy {
  if (stopping.length === 0) return occupancy;
  const used = stopping.reduce(
    (sum, pod) => addAmounts(sum, pod.demand.resources, -1),
    occupancy.used,
  );
  return { ...occupancy, used };
}
