// Grants for pods that Kubernetes is about to put on the node. It may yet fail to store them, so
// each is a lease, which the pod's first report ends.

import { withCause } from "../errors";
import { LIMITS } from "../limits";
import { askedPorts } from "../pod/demand";
import { KUBERNETES } from "../pod/origin";
import { holdsPorts, keyOf, leaseEnd, portsOf } from "../pod/record";
import { explain, toResult } from "../pod/result";
import type { PodRecord, Submission, Terms } from "../pod/schema";
import { hostPorts } from "../rules/host-ports";
import { ledgerLimits } from "../rules/ledger-limits";
import type { Objection } from "../rules/rule";
import { timestamp } from "../text";
import { TIMINGS } from "../timings";
import type { Result } from "../values";
import type { Draft } from "./draft";
import { grant, type Judging, newRecord, type Outcome } from "./grant";
import { removePlaceholder } from "./life";
import { renewLease } from "./pod-commands";
import { noteRefusal } from "./refusal";
import { type Ledger, versionsOf } from "./state";

const TERMS: Terms = { source: KUBERNETES, ttlSeconds: TIMINGS.webhookLease / 1000 };
const PORTS_ALONE: Judging = { effort: LIMITS.claimsPerPod, rules: [hostPorts, ledgerLimits] };

export interface GuardTerms {
  dryRun?: boolean;
  /** The pod goes ahead whatever the verdict. */
  audit?: boolean;
  /**
   * A pod that names its node needs its picks before it has a uid. They go to a placeholder with
   * this name and uid, and pass to the pod that shows it.
   */
  placeholder?: string;
  /** Throw `ReleaseExpected`, and record nothing, if a report from Kubernetes could lift the refusal. */
  patient?: boolean;
}

/** `pods` share a name, and one of them is the real one. The result is a refusal, if there is any. */
export function guard(
  draft: Draft,
  pods: readonly Submission[],
  terms: GuardTerms,
): Result | undefined {
  const undo = draft.savepoint();
  let result: Result | undefined;
  for (const pod of pods) {
    const { record, objections } = grantOnce(draft, pod, terms.placeholder);
    if (!record) {
      undo();
      return turnAway(draft, pod, objections, terms);
    }
    result = resultOf(draft, pod, record, []);
  }
  return result;
}

function grantOnce(draft: Draft, pod: Submission, placeholder: string | undefined): Outcome {
  const record = newRecord(draft, pod, TERMS);
  const known = versionsOf(draft.ledger, record).find(({ uid }) => uid === pod.uid);
  if (known && holdsPorts(known))
    return {
      record: known.expiresAt === undefined ? known : renewLease(draft, known),
      objections: [],
    };
  const { decisions } = draft.ledger.meta;
  const counted = removePlaceholder(draft, pod.namespace, placeholder);
  const outcome = grant(draft, record, { manifest: pod.manifest }, PORTS_ALONE);
  if (counted) draft.setMeta({ decisions });
  return outcome;
}

function turnAway(draft: Draft, pod: Submission, found: Objection[], terms: GuardTerms): Result {
  const mayLift = found.every((each) => restsOnKubernetes(draft.ledger, each));
  if (mayLift && terms.patient)
    throw withCause("ServiceUnavailable", "ReleaseExpected", "a holder may just have gone");
  const heard = draft.ledger.meta.heard?.[KUBERNETES] ?? draft.now;
  const doubt = `kube-sync has not reported since ${timestamp(heard)}, so the holder may be gone`;
  const stale = mayLift && draft.now - heard > TIMINGS.stale;
  const objections = [
    ...found,
    ...found.slice(0, Number(stale)).map(({ reason }) => ({ reason, message: doubt })),
  ];
  const { reason = "", message = "" } = explain(objections);
  if (!terms.audit) {
    noteRefusal(draft, pod, reason, message);
    return resultOf(draft, pod, undefined, objections);
  }
  noteRefusal(
    draft,
    pod,
    reason,
    `audit: would have refused pod ${keyOf(pod)}: ${message}`,
    "Audited",
  );
  // It will run beside the holder of its fixed ports, and needs its picks all the same.
  const judging = { ...PORTS_ALONE, rules: [ledgerLimits] };
  const picked =
    pod.demand.picks.length > 0
      ? grant(draft, newRecord(draft, pod, TERMS), { manifest: pod.manifest }, judging)
      : undefined;
  return resultOf(draft, pod, picked?.record, objections);
}

function restsOnKubernetes({ podsBySource }: Ledger, { reason, conflicts }: Objection): boolean {
  if (conflicts) return conflicts.every(({ holder }) => holder.source === KUBERNETES);
  return reason === "PortRangeExhausted" && podsBySource.has(KUBERNETES);
}

function resultOf(
  { ledger }: Draft,
  pod: Submission,
  record: PodRecord | undefined,
  objections: Objection[],
): Result {
  const ports = record ? portsOf(record) : askedPorts(pod.demand);
  const state = record?.state ?? "Refused";
  return toResult(
    { ...pod, node: ledger.stated.name, state, ports, expiresAt: record && leaseEnd(record) },
    objections,
  );
}
