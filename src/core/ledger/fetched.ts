// A kubelet may start a pod as soon as it has fetched it, before any report can say so.

import { isReporter, type PodRecord } from "../pod/record";
import { TIMINGS } from "../timings";
import type { Draft } from "./draft";
import type { Ledger } from "./state";

/** Writes only for a pod that its host has not listed, and for that at most twice. */
export function noteFetch(draft: Draft, served: readonly PodRecord[]): void {
  if (!draft.ledger.meta.podReporters?.length) return;
  const { now } = draft;
  draft.ledger = { ...draft.ledger, poll: { at: now } };
  for (const pod of served) {
    const { fetchedAt = now, offers = [] } = pod;
    const counts = offers.length < 2 && offers.every((at) => now - at >= TIMINGS.secondOffer);
    if (counts && !pod.presentIn?.some(isReporter))
      draft.amend(pod, { fetchedAt, offers: [...offers, now] });
  }
}

/** When the kubelet last fetched the pod, unless a report from after that has told of the pods. */
export function unansweredFetch({ meta, poll }: Ledger, pod: PodRecord): number | undefined {
  if (pod.fetchedAt === undefined || !meta.podReporters?.length) return undefined;
  // Later polls no longer have it.
  if (pod.state === "Terminating") return pod.fetchedAt;
  return poll.answered ? undefined : Math.max(pod.fetchedAt, poll.at);
}
