// Commands about one pod. `past` is its refused or ended record, which only storage has.
import { digest } from "../digest";
import { StatusError } from "../errors";
import type { StatusUpdate } from "../pod/observed";
import {
  holdsPorts,
  isFinished,
  keyOf,
  ownsName,
  type PodName,
  type PodRecord,
} from "../pod/record";
import { quote } from "../text";
import type { Draft } from "./draft";
import { confirm, finish, STATUS_WRITER, withdraw } from "./life";
import { type Ledger, versionsOf } from "./state";

export interface Preconditions {
  uid?: string;
  resourceVersion?: string;
}

export type Target = PodName & Preconditions;

/** The version with the target's uid; without one, the version that the name stands for now. */
export function findPod(ledger: Ledger, target: Target, past: PodRecord | undefined): PodRecord {
  const versions = [...versionsOf(ledger, target), ...(past ? [past] : [])];
  const pod =
    versions.find(({ uid }) => uid === target.uid) ??
    versions.find(ownsName) ??
    versions.sort((a, b) => b.serial - a.serial)[0];
  if (!pod) {
    throw new StatusError(
      "NotFound",
      `pod ${keyOf(target)} not found on ${ledger.occupancy.node.name}`,
    );
  }
  requirePreconditions(`pod ${keyOf(target)}`, target, pod);
  return pod;
}

export function requirePreconditions(
  what: string,
  expected: Preconditions,
  actual: { uid: string; revision: number } | undefined,
): void {
  const found = { uid: actual?.uid, resourceVersion: actual?.revision.toString() };
  for (const field of ["uid", "resourceVersion"] as const) {
    if (expected[field] === undefined || expected[field] === found[field]) continue;
    const now = actual ? `has ${field} ${quote(found[field])}` : "does not exist";
    throw new StatusError(
      "Conflict",
      `precondition failed: ${what} ${now}, but ${field} ${quote(expected[field])} was given`,
    );
  }
}

/** A `PUT` changes the pod that has the name now, never an earlier version. */
export function requirePuttable(
  ledger: Ledger,
  target: Target,
  past: PodRecord | undefined,
  create: boolean,
): void {
  const exists = past !== undefined || versionsOf(ledger, target).length > 0;
  const name = { namespace: target.namespace, name: target.name };
  requirePreconditions(
    `pod ${keyOf(target)}`,
    target,
    exists || !create ? findPod(ledger, name, past) : undefined,
  );
}

export function deletePod(draft: Draft, pod: PodRecord, force: boolean): PodRecord {
  return withdraw(draft, pod, { because: force ? "was deleted by force" : "was deleted", force });
}

/** A status write is a report about one pod: that its host has it, or that it has ended. */
export function writeStatus(draft: Draft, pod: PodRecord, status: StatusUpdate): PodRecord {
  const finished = isFinished(status.phase);
  if (!holdsPorts(pod) && !(pod.state === "Ended" && finished)) {
    const message = `pod ${keyOf(pod)} is ${pod.state}, and a status write cannot give it ports`;
    throw new StatusError("Conflict", message);
  }
  if (!finished) return confirm(draft, pod, STATUS_WRITER, status);
  if (pod.state !== "Ended") return finish(draft, pod, status);
  const same = digest(status.json) === pod.statusDigest;
  return same ? pod : draft.update(pod, {}, { status: status.json });
}

export function renewLease(draft: Draft, pod: PodRecord, ttlSeconds = pod.ttlSeconds): PodRecord {
  if (pod.expiresAt === undefined || ttlSeconds === undefined) {
    throw new StatusError(
      "Conflict",
      `pod ${keyOf(pod)} is ${pod.state} and has no lease to renew`,
    );
  }
  return draft.update(pod, { ttlSeconds, expiresAt: draft.context.now + ttlSeconds * 1000 });
}
