import { finishes, spend } from "../budget";
import type { PodRecord } from "../pod/schema";
import { find } from "../ports/interval-tree";
import type { Draft } from "./draft";
import { checkHealth, nextHealthCheck } from "./health";
import { stepsToStore, withdraw } from "./life";
import { resumeQueue } from "./serve-queue";
import { type Ledger, livePods } from "./state";

export function nextTimer({ leases, meta }: Ledger): number {
  const never = Number.POSITIVE_INFINITY;
  return Math.min(leases?.first ?? never, meta.calmAt ?? never, nextHealthCheck(meta));
}

export function watchCrashLoops(draft: Draft, pods: readonly PodRecord[]): void {
  for (const { health } of pods) {
    const { until } = health?.crashLoop ?? {};
    if (until && until < (draft.ledger.meta.calmAt ?? Number.POSITIVE_INFINITY))
      draft.setMeta({ calmAt: until });
  }
}

function endCrashLoops(draft: Draft): void {
  const { calmAt = Number.POSITIVE_INFINITY } = draft.ledger.meta;
  if (calmAt > draft.now) return;
  draft.setMeta({ calmAt: undefined });
  for (const pod of livePods(draft.ledger)) {
    const { health } = pod;
    if (health?.crashLoop?.until && health.crashLoop.until <= draft.now)
      draft.update(pod, { health: { ...health, crashLoop: undefined } });
    else watchCrashLoops(draft, [pod]);
  }
}

/** Does what is due, as far as one budget goes. The queue waits until all leases have lapsed. */
export function runTimers(draft: Draft): void {
  const lapsed = finishes(() => {
    find(draft.ledger.leases, 0, draft.now, ({ pod }) => {
      spend(stepsToStore(pod));
      // Only now, so that coming back from an absence writes no pod.
      const expiresAt = (draft.ledger.meta.resumedAt ?? 0) + 1000 * (pod.ttlSeconds ?? 0);
      if (expiresAt > draft.now) draft.update(pod, { expiresAt });
      else withdraw(draft, pod, { because: "let its lease lapse", reason: "LeaseExpired" });
      return false;
    });
  });
  checkHealth(draft);
  endCrashLoops(draft);
  if (!lapsed) draft.setMeta({ backlog: { from: 0 } });
  else if (draft.ledger.meta.backlog) resumeQueue(draft);
}
