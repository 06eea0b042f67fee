import { find } from "../ports/interval-tree";
import type { Draft } from "./draft";
import { checkHealth, nextHealthCheck } from "./health";
import { withdraw } from "./life";
import type { Ledger } from "./state";

export function nextTimer({ leases, meta }: Ledger): number {
  return Math.min(leases?.first ?? Number.POSITIVE_INFINITY, nextHealthCheck(meta));
}

/** Does all that is due. */
export function runTimers(draft: Draft): void {
  find(draft.ledger.leases, 0, draft.now, ({ pod }) => {
    withdraw(draft, pod, { because: "let its lease lapse", reason: "LeaseExpired" });
    return false;
  });
  checkHealth(draft);
}
