// The service's absence counts against nobody. When it is back, every lease has its time again,
// and the host has its 90 seconds.

import { TIMINGS } from "../timings";
import type { LedgerMeta } from "./schema";
import type { Ledger } from "./state";
import { nextTimer } from "./timers";

/** One life of the process that runs a ledger. Cloudflare has no such thing to tell. */
export interface Run {
  startedAt: number;
  /** Other instances share the data, so a ledger may come to this one at any time. */
  inCluster: boolean;
}

/** What changes if the service has been away since the ledger was last looked at. */
export function afterAbsence(
  ledger: Ledger,
  run: Run | undefined,
  now: number,
): LedgerMeta | undefined {
  const { meta } = ledger;
  // An alarm rings on time, unless there was nobody to ring it.
  const wasStalled = !meta.backlog && nextTimer(ledger) + TIMINGS.lateAlarm < now;
  if (!run || meta.run === run.startedAt) return wasStalled ? resumed(meta, now) : undefined;
  const at = run.inCluster || wasStalled ? now : Math.min(now, run.startedAt + TIMINGS.startUp);
  // A folder may have been put back. A bucket has not, just because an instance has changed.
  return { ...resumed(meta, at), run: run.startedAt, ...(!run.inCluster && doubtsOf(meta, at)) };
}

function doubtsOf({ podReporters, tokenIssued, hasServed }: LedgerMeta, at: number): LedgerMeta {
  if (podReporters?.length) return { awaitsReport: true };
  return tokenIssued && !hasServed ? { mayHaveAgentUntil: at + TIMINGS.silence } : {};
}

export function resumed({ heardAt, silent }: LedgerMeta, at: number): LedgerMeta {
  return {
    resumedAt: at,
    heardAt: heardAt === undefined || silent ? heardAt : Math.max(heardAt, at),
  };
}
