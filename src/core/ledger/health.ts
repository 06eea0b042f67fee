import { timestamp } from "../text";
import { TIMINGS } from "../timings";
import type { Draft } from "./draft";
import type { LedgerMeta } from "./schema";

// Whether placement should use a node. None of this frees a port, or stops a post to the node.

const REJECTIONS_TO_QUARANTINE = 3;

export function noteHeartbeat(draft: Draft, observedAt: number): void {
  const { now } = draft;
  // A clock that is a little behind must not make its host look silent.
  const at = now - observedAt > TIMINGS.clockSkew ? observedAt : now;
  const before = draft.ledger.meta.heardAt ?? at;
  const [heardAt, since] = [Math.max(at, before), before + TIMINGS.overdue];
  draft.setMeta({ heardAt, ...(since < heardAt && { absence: { since, until: heardAt } }) });
  if (draft.ledger.meta.silent && now < heardAt + TIMINGS.silence) {
    draft.setMeta({ silent: undefined });
    draft.note(undefined, { reason: "Reporting", message: "the host reports again" });
  }
  checkHealth(draft);
}

/** The host has rejected a pod that the ledger admitted, so the ledger does not know it well. */
export function noteRejection(draft: Draft): void {
  const { now } = draft;
  const { rejections: earlier = [], until, last } = draft.ledger.meta.quarantine ?? {};
  if (until !== undefined) return;
  const rejections = [...earlier.filter((at) => at > now - TIMINGS.rejectionWindow), now];
  if (rejections.length < REJECTIONS_TO_QUARANTINE) {
    draft.setMeta({ quarantine: { rejections, last } });
    return;
  }
  const relapse = last && now - last.endedAt < TIMINGS.longestQuarantine;
  const lengthMs = relapse
    ? Math.min(2 * last.lengthMs, TIMINGS.longestQuarantine)
    : TIMINGS.firstQuarantine;
  const endedAt = now + lengthMs;
  draft.setMeta({ quarantine: { rejections: [], until: endedAt, last: { endedAt, lengthMs } } });
  const message = `the host rejected ${rejections.length} admitted pods; placement skips the node until ${timestamp(endedAt)}`;
  draft.note(undefined, { type: "Warning", reason: "Quarantined", message });
}

export function checkHealth(draft: Draft): void {
  const { now } = draft;
  const { meta } = draft.ledger;
  if (silentAt(meta) <= now) {
    draft.setMeta({ silent: true });
    const what = meta.podReporters?.length ? "report of the kubelet's pods" : "report";
    const message = `no ${what} since ${timestamp(meta.heardAt ?? now)}; placement skips the node, and its pods keep their ports`;
    draft.note(undefined, { type: "Warning", reason: "Silent", message });
  }
  if (meta.quarantine?.until !== undefined && meta.quarantine.until <= now) {
    draft.setMeta({ quarantine: { ...meta.quarantine, until: undefined } });
    draft.note(undefined, { reason: "QuarantineEnded", message: "placement uses the node again" });
  }
}

export function absenceOf({ heardAt, absence }: LedgerMeta, now: number): Absence | undefined {
  const since = (heardAt ?? now) + TIMINGS.overdue;
  return since <= now ? { since } : absence;
}

export function nextHealthCheck(meta: LedgerMeta): number {
  return Math.min(silentAt(meta), meta.quarantine?.until ?? Number.POSITIVE_INFINITY);
}

function silentAt({ heardAt, silent }: LedgerMeta): number {
  return heardAt === undefined || silent ? Number.POSITIVE_INFINITY : heardAt + TIMINGS.silence;
}

/** A time in which a host was overdue, or most hosts were. Without `until`, it goes on. */
export interface Absence {
  since: number;
  until?: number;
}
