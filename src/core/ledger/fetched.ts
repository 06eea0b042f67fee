// A kubelet may start a pod as soon as it has fetched it, before any report can say so.

import { isReporter } from "../pod/record";
import type { PodRecord } from "../pod/schema";
import { TIMINGS } from "../timings";
import { isInManifest } from "./bisect-manifest";
import type { Draft } from "./draft";
import type { Ledger } from "./state";

/**
 * Writes only for a pod that its host has not listed, and for that at most three times. Anybody's
 * read may be on its way to a kubelet, but only a kubelet's own counts against a pod.
 */
export function noteFetch(draft: Draft, live: readonly PodRecord[], byKubelet: boolean): void {
  if (!draft.ledger.meta.podReporters?.length) return;
  const { now } = draft;
  draft.ledger = { ...draft.ledger, poll: { at: now } };
  for (const pod of live) {
    const { fetchedAt, droppedAt, offers = [] } = pod;
    if (pod.state === "Terminating") {
      const bySameReader = byKubelet || offers.length === 0;
      if (fetchedAt !== undefined && droppedAt === undefined && bySameReader)
        draft.amend(pod, { droppedAt: now });
    } else if (isInManifest(pod) && !pod.presentIn?.some(isReporter)) {
      const counts =
        byKubelet && offers.length < 2 && offers.every((at) => now - at >= TIMINGS.secondOffer);
      if (counts) draft.amend(pod, { fetchedAt: fetchedAt ?? now, offers: [...offers, now] });
      else if (fetchedAt === undefined) draft.amend(pod, { fetchedAt: now });
    }
  }
}

/** When the kubelet last fetched a pod that its host has not listed since. */
export function lastFetch({ meta, poll }: Ledger, pod: PodRecord): number | undefined {
  if (pod.fetchedAt === undefined || !meta.podReporters?.length) return undefined;
  return Math.max(pod.fetchedAt, poll.at);
}

/** If the kubelet may yet start the pod: the time from which a report that lacks it says that it will not. */
export function unansweredFetch(ledger: Ledger, pod: PodRecord): number | undefined {
  const last = lastFetch(ledger, pod);
  if (last === undefined) return undefined;
  // A slow kubelet has it until it fetches a list without it, which one that has stopped polling never does.
  if (pod.state === "Terminating")
    return pod.droppedAt ?? (pod.fetchedAt ?? last) + TIMINGS.slowKubelet;
  return ledger.poll.answered ? undefined : last;
}
