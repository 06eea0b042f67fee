// Grants for pods that Kubernetes is about to put on the node. It may yet fail to store them, so
// each is a lease, which the pod's first report ends.
import { LIMITS } from "../limits";
import { footprintOf } from "../occupancy";
import type { Owner } from "../pod/holder";
import { isPod } from "../pod/holder";
import { KUBERNETES } from "../pod/origin";
import { holdsPorts, keyOf, type PodName } from "../pod/record";
import type { Explanation } from "../pod/result";
import { explain } from "../pod/result";
import { hostPorts } from "../rules/host-ports";
import { ledgerLimits } from "../rules/ledger-limits";
import { TIMINGS } from "../timings";
import type { Claim } from "../values";
import type { Draft } from "./draft";
import { grantFields, noteGrant } from "./life";
import { renewLease } from "./pod-commands";
import { noteRefusal } from "./refusal";
import { versionsOf } from "./state";

export interface ClusterPod extends PodName {
  uid: string;
  /** Its controller or name: refusals of one owner fold into one event. */
  owner: string;
  claims: Claim[];
}

const MANIFEST = '{"spec":{"containers":[]}}';

/** `pods` share a name, and one of them is the real one. Undefined means that all are granted. */
export function guard(draft: Draft, pods: readonly ClusterPod[]): Explanation | undefined {
  const undo = draft.savepoint();
  for (const { namespace, name, uid, owner, claims } of pods) {
    const known = versionsOf(draft.ledger, { namespace, name }).find((pod) => pod.uid === uid);
    if (known && holdsPorts(known)) {
      if (known.expiresAt !== undefined) renewLease(draft, known);
      continue;
    }
    const demand = { claims, picks: [], resources: {} };
    const content = { namespace, name, uid, demand, bytes: MANIFEST.length, served: false };
    // A cluster has one pod of a name at a time, so a namesake is an earlier version.
    const mayOverlap = (by: Owner): boolean =>
      isPod(by) && by.source === KUBERNETES && keyOf(by) === keyOf(content);
    const candidate = {
      demand,
      effort: LIMITS.claimsPerPod,
      footprint: footprintOf(content),
      mayOverlap,
    };
    const objections = [hostPorts, ledgerLimits].flatMap((rule) =>
      rule(candidate, draft.ledger.occupancy),
    );
    if (objections.length > 0) {
      const refusal = explain(objections);
      undo();
      noteRefusal(draft, { ...content, owner }, refusal.reason ?? "", refusal.message ?? "");
      return refusal;
    }
    const { now } = draft.context;
    const ttlSeconds = TIMINGS.webhookLease / 1000;
    const terms = {
      ...grantFields(now, [], ttlSeconds),
      ttlSeconds,
      source: KUBERNETES,
      createdAt: now,
    };
    noteGrant(
      draft,
      draft.add(
        { ...content, ...terms, specDigest: "", metadataDigest: "" },
        { manifest: MANIFEST },
      ),
    );
  }
  return undefined;
}
