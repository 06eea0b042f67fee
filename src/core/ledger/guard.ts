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

import { renewLease } from "./pod-commands";
import { noteRefusal } from "./refusal";
import { versionsOf } from "./state";

const TERMS: Terms = { source: KUBERNETES, ttlSeconds: TIMINGS.webhookLease / 1000 };
const PORTS_ALONE: Judging = { effort: LIMITS.claimsPerPod, rules: [hostPorts, ledgerLimits] };

export interface GuardTerms {
  dryRun?: boolean;
  /** The pod goes ahead whatever the verdict. */
  audit?: boolean;
  /** Throw `NodeUnreported` until kube-sync has told what the node has. */
  ifReported?: boolean;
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
    const { record, objections } = grantOnce(draft, pod);
    if (!record) {
      undo();
      return turnAway(draft, pod, objections, terms);
    }
    result = resultOf(draft, pod, record, []);
  }
  return result;
}

function grantOnce(draft: Draft, pod: Submission): Outcome {
  const record = newRecord(draft, pod, TERMS);
  const known = versionsOf(draft.ledger, record).find(({ uid }) => uid === pod.uid);
  if (known && holdsPorts(known))
    return {
      record: known.expiresAt === undefined ? known : renewLease(draft, known),
      objections: [],
    };
  return grant(draft, record, { manifest: pod.manifest }, PORTS_ALONE);
}

function turnAway(draft: Draft, pod: Submission, found: Objection[], terms: GuardTerms): Result {
  const mayLift = found.every(restsOnKubernetes);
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
  if (terms.audit) {
    const told = `audit: would have refused pod ${keyOf(pod)}: ${message}`;
    noteRefusal(draft, pod, reason, told, "Audited");
  } else noteRefusal(draft, pod, reason, message);
  return resultOf(draft, pod, undefined, objections);
}

function restsOnKubernetes({ conflicts }: Objection): boolean {
  return conflicts?.every(({ holder }) => holder.source === KUBERNETES) ?? false;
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
