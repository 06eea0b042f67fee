// Grants for pods that Kubernetes is about to put on the node. It may yet fail to store them, so
// each is a lease, which the pod's first report ends.

import { LIMITS } from "../limits";
import { KUBERNETES } from "../pod/origin";
import { holdsPorts, type Terms } from "../pod/record";
import { type Explanation, explain } from "../pod/result";
import type { Submission } from "../pod/submission";
import { hostPorts } from "../rules/host-ports";
import { ledgerLimits } from "../rules/ledger-limits";
import { TIMINGS } from "../timings";
import type { Draft } from "./draft";
import { grant, type Judging, newRecord } from "./grant";
import { renewLease } from "./pod-commands";
import { noteRefusal } from "./refusal";
import { versionsOf } from "./state";

const TERMS: Terms = { source: KUBERNETES, ttlSeconds: TIMINGS.webhookLease / 1000 };

const PORTS_ALONE: Judging = { effort: LIMITS.claimsPerPod, rules: [hostPorts, ledgerLimits] };

/** `pods` share a name, and one of them is the real one. Undefined means that all are granted. */
export function guard(draft: Draft, pods: readonly Submission[]): Explanation | undefined {
  const undo = draft.savepoint();
  for (const pod of pods) {
    const record = newRecord(draft, pod, TERMS);
    const known = versionsOf(draft.ledger, record).find(({ uid }) => uid === pod.uid);
    if (known && holdsPorts(known)) {
      if (known.expiresAt !== undefined) renewLease(draft, known);
      continue;
    }
    const { objections } = grant(draft, record, { manifest: pod.manifest }, PORTS_ALONE);
    if (objections.length === 0) continue;
    const refusal = explain(objections);
    undo();
    noteRefusal(draft, pod, refusal.reason ?? "", refusal.message ?? "");
    return refusal;
  }
  return undefined;
}
