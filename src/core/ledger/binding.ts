// A node's side of the binding protocol, which docs/architecture.md describes.

import { DEFAULT_SOURCE } from "../pod/origin";
import { holdsPorts, isBound, leaseEnd, type PodName, portsOf } from "../pod/record";
import { toResult } from "../pod/result";
import type { Attempt, PodRecord, Rejection, Submission } from "../pod/schema";
import type { Result } from "../values";
import { admit } from "./admit";
import type { Draft, Release } from "./draft";
import { raiseFence } from "./fence";
import { hostingOf, unfitFor } from "./hosting";
import { type Ledger, livePods, versionsOf } from "./state";

/** Without results, the attempt came too late: a later one is decided already. */
export type Bound = { results: Result[] } | { fence: number };

export interface BindingRef extends PodName {
  uid: string;
  attempt: Attempt;
}

export type BindOutcome =
  | { kind: "held"; result: Result }
  | { kind: "released"; rejection?: Rejection }
  /** Another version has taken over its name, through the node. */
  | { kind: "replaced" }
  | { kind: "absent" };

/** With `placed`, the service chose the node, on a view that may lag. */
export function bind(
  draft: Draft,
  attempt: Attempt,
  pods: readonly Submission[],
  placed: boolean,
): Bound {
  const { fence, isDue } = raiseFence(draft, attempt);
  if (!isDue) return { fence };
  const terms = { source: DEFAULT_SOURCE, scheduled: true, attempt };
  const unfit = placed ? unfitFor("pod", hostingOf(draft.ledger)) : undefined;
  return { results: admit(draft, pods, { ...terms, unfit, onReject: "return" }) };
}

/** Says what became of an attempt, and cancels it if it has not arrived. */
export function resolve(
  draft: Draft,
  ref: BindingRef,
  pending: (pod: BindingRef) => Release | undefined,
): BindOutcome {
  raiseFence(draft, ref.attempt);
  const { ledger } = draft;
  const versions = versionsBoundAs(ledger, ref);
  const pod = versions.find(({ uid }) => uid === ref.uid);
  if (!pod) {
    if (versions.length > 0) return { kind: "replaced" };
    const release = pending(ref);
    return release ? { kind: "released", rejection: release.rejection } : { kind: "absent" };
  }
  const { name: node, address } = ledger.occupancy.node;
  const where = { node, address, revision: ledger.revision };
  const warnings = pod.unservable ? [pod.unservable] : [];
  const held = { ports: portsOf(pod), expiresAt: leaseEnd(pod), warnings };
  return { kind: "held", result: toResult({ ...pod, ...where, ...held }) };
}

/** A binding ends when neither its pod nor a successor of it holds ports any more. */
export function releasesOf({ base, ledger, changes }: Draft): Release[] {
  const touched = changes.flatMap((change): [PodRecord, Rejection?][] => {
    if (change.kind === "nodeRemoved") return livePods(base).map((pod) => [pod]);
    if (change.kind === "podRemoved") return [[change.before]];
    return change.kind === "pod" && change.before ? [[change.before, change.after.rejection]] : [];
  });
  return touched.flatMap(([pod, rejection]) => {
    if (!isBound(pod)) return [];
    const { namespace, name, attempt } = pod;
    const bound = { namespace, name, uid: attempt.uid ?? pod.uid };
    if (versionsBoundAs(ledger, bound).length > 0) return [];
    // The directory would place its own version again, not the successor that was rejected.
    return { ...bound, attempt, rejection: attempt.uid ? undefined : rejection };
  });
}

function versionsBoundAs(ledger: Ledger, bound: PodName & { uid: string }): PodRecord[] {
  return versionsOf(ledger, { ...bound, source: DEFAULT_SOURCE }).filter(
    (pod) => (pod.attempt?.uid ?? pod.uid) === bound.uid && holdsPorts(pod) && !pod.reported,
  );
}
