// Whether placement should use a node. None of this frees a port, or stops a post to the node.
import { timestamp } from "../text";
import { TIMINGS } from "../timings";
import type { Draft } from "./draft";
import type { Marks } from "./state";

const REJECTIONS_TO_QUARANTINE = 3;

export function noteHeard(draft: Draft, observedAt: number): void {
  const { now } = draft.moment;
  // A clock that is a little behind must not make its host look silent.
  const at = now - observedAt > TIMINGS.clockSkew ? observedAt : now;
  const heardAt = Math.max(at, draft.ledger.marks.heardAt ?? at);
  draft.mark({ heardAt });
  if (draft.ledger.marks.silent && now < heardAt + TIMINGS.silence) {
    draft.mark({ silent: undefined });
    draft.note(undefined, { reason: "Reporting", message: "the host reports again" });
  }
  checkHealth(draft);
}

/** The host has rejected a pod that the ledger admitted, so the ledger does not know it well. */
export function noteRejection(draft: Draft): void {
  const { now } = draft.moment;
  const { rejections: earlier = [], until, last } = draft.ledger.marks.quarantine ?? {};
  if (until !== undefined) return;
  const rejections = [...earlier.filter((at) => at > now - TIMINGS.rejectionWindow), now];
  if (rejections.length < REJECTIONS_TO_QUARANTINE) {
    draft.mark({ quarantine: { rejections, last } });
    return;
  }
  const relapse = last && now - last.endedAt < TIMINGS.longestQuarantine;
  const lengthMs = relapse
    ? Math.min(2 * last.lengthMs, TIMINGS.longestQuarantine)
    : TIMINGS.firstQuarantine;
  const endedAt = now + lengthMs;
  draft.mark({ quarantine: { rejections: [], until: endedAt, last: { endedAt, lengthMs } } });
  const message = `the host rejected ${rejections.length} admitted pods; placement skips the node until ${timestamp(endedAt)}`;
  draft.note(undefined, { type: "Warning", reason: "Quarantined", message });
}

export function checkHealth(draft: Draft): void {
  const { now } = draft.moment;
  const { marks } = draft.ledger;
  if (silentAt(marks) <= now) {
    draft.mark({ silent: true });
    const message = `no report since ${timestamp(marks.heardAt ?? now)}; placement skips the node, and its pods keep their ports`;
    draft.note(undefined, { type: "Warning", reason: "Silent", message });
  }
  if (marks.quarantine?.until !== undefined && marks.quarantine.until <= now) {
    draft.mark({ quarantine: { ...marks.quarantine, until: undefined } });
    draft.note(undefined, { reason: "QuarantineEnded", message: "placement uses the node again" });
  }
}

export function nextHealthCheck(marks: Marks): number {
  return Math.min(silentAt(marks), marks.quarantine?.until ?? Number.POSITIVE_INFINITY);
}

function silentAt({ heardAt, silent }: Marks): number {
  return heardAt === undefined || silent ? Number.POSITIVE_INFINITY : heardAt + TIMINGS.silence;
}
