// One pod that a kubelet refuses voids its whole list, and our copy of its rules will never be whole.
// So when pods are fetched twice and still not listed, the culprit is sought among those that were
// fetched first: half of them are set aside at a time, and let back in once the list is taken.
// A pod that is left out keeps its ports.

import { claimsOf, isReporter, isServed, keyOf } from "../pod/record";
import type { PodRecord } from "../pod/schema";
import { timestamp } from "../text";
import { TIMINGS } from "../timings";
import { whyHeldBack } from "./behind";
import { awaitsConfig } from "./config";
import type { Draft } from "./draft";
import { livePods } from "./state";

export const VOIDED =
  "left out of the kubelet manifest: the kubelet did not take its list with this pod in it; its log says why";

export function isInManifest(pod: PodRecord): boolean {
  return isServed(pod) && !pod.withheld && !awaitsConfig(pod);
}

export function hasVoided(pod: PodRecord): boolean {
  return pod.withheld?.until !== undefined;
}

/** After a report of all the pods that the host had at `observedAt`. */
export function bisectManifest(draft: Draft, observedAt: number): void {
  // While the kubelet gets no list, no pod can be why it takes none.
  if (whyHeldBack(draft.ledger)) return;
  const unlisted = livePods(draft.ledger).filter(
    (pod) => isServed(pod) && !pod.presentIn?.some(isReporter),
  );
  const missing = unlisted.filter(isInManifest);
  const aside = unlisted.filter((pod) => pod.withheld && !hasVoided(pod));
  const firstOffer = missing.reduce(
    (first, { offers }) => Math.min(first, offers?.[0] ?? first),
    Number.POSITIVE_INFINITY,
  );
  const suspects = missing.filter(
    ({ offers: [first, second = Number.POSITIVE_INFINITY] = [] }) =>
      first === firstOffer && second <= observedAt,
  );
  const letIn = (pods: readonly PodRecord[]): void => {
    for (const pod of pods) draft.update(pod, { withheld: undefined });
  };

  if (missing.length === 0) {
    // The kubelet may have been at fault, so a culprit gets another try, ever more rarely.
    const due = unlisted.filter(
      ({ withheld }) => (withheld?.until ?? Number.POSITIVE_INFINITY) <= draft.now,
    );
    letIn(aside.length > 0 ? aside.slice(0, Math.ceil(aside.length / 2)) : due);
  }
  const [first, second] = suspects;
  if (!first) return;
  const leaving = new Set(suspects.slice(suspects.length >> 1));
  for (const pod of missing) {
    if (!leaving.has(pod)) draft.amend(pod, { offers: undefined });
    else if (second) draft.update(pod, { offers: undefined, withheld: {} });
  }
  if (second) return;
  leaveOut(draft, first);
  letIn(aside);
}

function leaveOut(draft: Draft, pod: PodRecord): void {
  const { voidings = 0 } = pod;
  const until =
    draft.now + Math.min(TIMINGS.firstWithholding * 2 ** voidings, TIMINGS.longestWithholding);
  draft.update(pod, { offers: undefined, withheld: { until }, voidings: voidings + 1 });
  draft.note(pod, {
    type: "Warning",
    reason: "Unservable",
    message: `pod ${keyOf(pod)} is ${VOIDED}; it is offered again at ${timestamp(until)}`,
    ports: claimsOf(pod),
    foldKey: `voided ${pod.uid}`,
  });
}
