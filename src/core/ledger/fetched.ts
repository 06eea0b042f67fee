// A kubelet may start a pod as soon as it has fetched it, before any report can say so.

import { isReporter, type PodRecord } from "../pod/record";
import type { Draft } from "./draft";
import type { Ledger } from "./state";

/** Writes only for a pod that is fetched for the first time. */
export function noteFetch(draft: Draft, served: readonly PodRecord[]): void {
  if (!draft.ledger.meta.podReporters?.length) return;
  const { now } = draft;
  draft.ledger = { ...draft.ledger, poll: { at: now } };
  for (const pod of served) {
    if (pod.fetchedAt === undefined && !pod.presentIn?.some(isReporter))
      draft.amend(pod, { fetchedAt: now });
  }
}

/** When the kubelet last fetched the pod, unless a report from after that has told of the pods. */
export function unansweredFetch({ meta, poll }: Ledger, pod: PodRecord): number | undefined {
  if (pod.fetchedAt === undefined || !meta.podReporters?.length) return undefined;
  // Later polls no longer have it.
  if (pod.state === "Terminating") return pod.fetchedAt;
  return poll.answered ? undefined : Math.max(pod.fetchedAt, poll.at);
}
