// A node's side of the binding protocol, which docs/architecture.md describes.

import { DEFAULT_SOURCE } from "../pod/origin";
import {
  type Attempt,
  holdsPorts,
  leaseEnd,
  type PodName,
  portsOf,
  type Rejection,
} from "../pod/record";
import { toResult } from "../pod/result";
import type { Submission } from "../pod/submission";
import type { Result } from "../values";
import { admit } from "./admit";
import type { Draft, Release } from "./draft";
import { versionsOf } from "./state";

/** Without results, the attempt came too late: a later one is decided already. */
export type Bound = { results: Result[] } | { fence: number };

export interface Sought extends PodName {
  uid: string;
  attempt: Attempt;
}

export type Fate =
  | { kind: "held"; result: Result }
  | { kind: "released"; rejection?: Rejection }
  | { kind: "absent" };

export function bind(draft: Draft, attempt: Attempt, pods: readonly Submission[]): Bound {
  const fence = raiseFence(draft, attempt);
  if (attempt.number <= fence) return { fence };
  const options = { source: DEFAULT_SOURCE, onReject: "unassign", attempt } as const;
  return { results: admit(draft, pods, options, new Map()) };
}

/** Says what became of an attempt, and cancels it if it has not arrived. */
export function resolve(
  draft: Draft,
  sought: Sought,
  untold: (pod: Sought) => Release | undefined,
): Fate {
  raiseFence(draft, sought.attempt);
  const { ledger } = draft;
  const pod = versionsOf(ledger, sought).find(
    ({ uid, reported }) => uid === sought.uid && !reported,
  );
  if (!pod || !holdsPorts(pod)) {
    const release = untold(sought);
    return release ? { kind: "released", rejection: release.rejection } : { kind: "absent" };
  }
  const { name: node, address } = ledger.stated;
  const where = { node, address, revision: ledger.revision };
  const warnings = pod.unservable ? [pod.unservable] : [];
  const held = { ports: portsOf(pod), expiresAt: leaseEnd(pod), warnings };
  return { kind: "held", result: toResult({ ...pod, ...where, ...held }) };
}

/** Returns where it stood. */
function raiseFence(draft: Draft, { shard, number }: Attempt): number {
  const { fences = {} } = draft.ledger.meta;
  const fence = fences[shard] ?? 0;
  if (number > fence) draft.setMeta({ fences: { ...fences, [shard]: number } });
  return fence;
}
