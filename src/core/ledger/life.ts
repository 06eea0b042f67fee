// The steps of a pod's life that several commands share.

import { claimCount } from "../pod/demand";
import { originOf } from "../pod/origin";
import { claimsOf, holdsPorts, isLive, isWanted, keyOf, portsOf } from "../pod/record";
import type { PodRecord, StatusUpdate } from "../pod/schema";
import { describeClaims } from "../ports/claim";
import type { Draft } from "./draft";
import { lastFetch } from "./fetched";
import { noteRejection } from "./health";

export interface Departure {
  /** Completes "pod default/web ...". */
  because: string;
  reason?: string;
  force?: boolean;
}

/** The pod is no longer wanted. It keeps its ports for as long as its host may have it. */
export function withdraw(draft: Draft, pod: PodRecord, cause: Departure): PodRecord {
  const ports = portsOf(pod);
  const what = `pod ${keyOf(pod)} ${cause.because}`;
  if (pod.state === "Terminating" && !cause.force) return pod;
  const fetchedAt = lastFetch(draft.ledger, pod);
  if ((pod.state === "Running" || fetchedAt !== undefined) && !cause.force) {
    const deletedAt = draft.now;
    const stopping = draft.update(pod, {
      state: "Terminating",
      deletedAt,
      expiresAt: undefined,
      fetchedAt,
    });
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
export function finish(draft: Draft, pod: PodRecord, status: StatusUpdate): PodRecord {
  if (pod.state === "Terminating")
    return withdraw(draft, pod, { because: "has stopped", force: true });
  const { rejection } = status;
  const cleared = {
    expiresAt: undefined,
    presentIn: undefined,
    ending: undefined,
    fetchedAt: undefined,
    config: pod.config && {},
  };
  const fields = { ...cleared, state: "Ended", rejection } as const;
  // Some sources keep their finished pods themselves, and a stranger must not push out a namesake.
  const keep = !originOf(pod.source).ownNames && !(pod.reported && draft.pastOf(pod).length > 0);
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

/** For changes whose number the request does not bound. */
export function stepsToStore({ demand }: PodRecord): number {
  return 1_200 + 150 * claimCount(demand);
}
