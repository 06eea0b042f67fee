// The steps of a pod's life that several commands share.

import { digest } from "../digest";
import { addAmounts, type Occupancy } from "../occupancy";
import type { StatusUpdate } from "../pod/observed";
import { URL_SOURCE } from "../pod/origin";
import {
  claimsOf,
  holdsPorts,
  isLive,
  isWanted,
  keyOf,
  type PodName,
  type PodRecord,
  portsOf,
} from "../pod/record";
import { describeClaims } from "../ports/claim";
import type { Claim } from "../values";
import type { Draft } from "./draft";
import { noteRejection } from "./health";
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
  draft.count("Granted");
}

export interface Departure {
  /** Completes "pod default/web ...". */
  because: string;
  reason?: string;
  force?: boolean;
}

/** The pod is no longer wanted. It keeps its ports for as long as its host has it. */
export function withdraw(draft: Draft, pod: PodRecord, cause: Departure): PodRecord {
  const ports = portsOf(pod);
  const what = `pod ${keyOf(pod)} ${cause.because}`;
  if (pod.state === "Terminating" && !cause.force) return pod;
  if (pod.state === "Running" && !cause.force) {
    const deletedAt = draft.context.now;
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

/** The host says that the pod has ended. */
export function finish(draft: Draft, pod: PodRecord, status: StatusUpdate, keep = true): PodRecord {
  if (pod.state === "Terminating")
    return withdraw(draft, pod, { because: "has stopped", force: true });
  const { rejection } = status;
  const fields = { state: "Ended", expiresAt: undefined, presentIn: undefined, rejection } as const;
  const ended = keep ? draft.update(pod, fields, { status: status.json }) : draft.remove(pod);
  const ports = claimsOf(pod);
  const why = status.summary ? ` (${status.summary})` : "";
  draft.note(pod, {
    type: status.phase === "Failed" ? "Warning" : "Normal",
    reason: status.phase,
    message: `pod ${keyOf(pod)} ${status.phase.toLowerCase()}${why}, and released ${describeClaims(ports)}`,
    ports,
  });
  if (rejection && isWanted(pod)) noteRejection(draft);
  return ended;
}

/** The host says that it has the pod. Changes nothing if that is no news. */
export function confirm(
  draft: Draft,
  pod: PodRecord,
  reporter: string,
  status: StatusUpdate,
): PodRecord {
  const known = pod.presentIn ?? [];
  // Two reporters word one status differently; if both were heard, every report would be a change.
  const speaks = reporter === STATUS_WRITER || (known.find(isReporter) ?? reporter) === reporter;
  const news = speaks && digest(status.json) !== pod.statusDigest;
  if (known.includes(reporter) && !news) return pod;
  const presentIn = known.includes(reporter) ? known : [...known, reporter];
  const state = pod.state === "Terminating" ? pod.state : "Running";
  return draft.update(pod, { state, presentIn }, news ? { status: status.json } : {});
}

/** Stands in `presentIn` for the status subresource. No reporter can have this name. */
export const STATUS_WRITER = "(status)";

export function isReporter(name: string): boolean {
  return name !== STATUS_WRITER;
}

/**
 * Its own earlier versions that the host still has: those that are stopping, and those that only
 * reports know, if they came the same way or the caller says that they are its own.
 */
export function predecessorsOf(
  ledger: Ledger,
  pod: PodName & { source: string; adopt?: boolean },
): PodRecord[] {
  return versionsOf(ledger, pod).filter(({ state, source, reported }) =>
    reported
      ? pod.adopt || source === pod.source || source === URL_SOURCE
      : state === "Terminating" && source === pod.source,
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
