import { finishes, spend } from "../budget";
import { find } from "../ports/interval-tree";
import type { Draft } from "./draft";
import { checkHealth, nextHealthCheck } from "./health";
import { stepsToStore, withdraw } from "./life";
import { resumeQueue } from "./serve-queue";
import type { Ledger } from "./state";

export function nextTimer({ leases, meta }: Ledger): number {
  return Math.min(leases?.first ?? Number.POSITIVE_INFINITY, nextHealthCheck(meta));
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
  if (!lapsed) draft.setMeta({ backlog: { from: 0 } });
  else if (draft.ledger.meta.backlog) resumeQueue(draft);
}
