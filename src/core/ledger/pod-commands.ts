// Commands about one pod.

import { digest } from "../digest";
import { conflict, notFound, type StatusError } from "../errors";
import { isClaim } from "../pod/demand";
import type { SourcedName } from "../pod/origin";
import {
  holdsPorts,
  isFinished,
  isServed,
  keyOf,
  ownsName,
  type PodName,
  STATUS_WRITER,
} from "../pod/record";
import type { PodRecord, StatusUpdate } from "../pod/schema";
import { quote } from "../text";
import { isStray } from "./behind";
import { awaitsConfig, describeWait } from "./config";
import type { Draft } from "./draft";
import { withdraw } from "./life";
import { observe } from "./observe";
import { scopesOf, versionsOf } from "./state";

export interface Preconditions {
  uid?: string;
  resourceVersion?: string;
}

export type Target = PodName & Preconditions;

/**
 * The version with the target's uid; without one, the version that the name stands for now. That
 * is a Kubernetes pod only if no other pod has the name.
 */
export function findPod(draft: Draft, target: Target): PodRecord {
  const scopes = scopesOf(target).map((scope) => allVersionsOf(draft, scope));
  const pod = scopes.flat().find(({ uid }) => uid === target.uid) ?? scopes.flat()[0];
  if (!pod) throw noSuchPod(draft, target);
  requirePreconditions(`pod ${keyOf(target)}`, target, pod);
  return pod;
}

/** A pod whose host may have a log of it. */
export function findLogged(draft: Draft, target: Target): PodRecord {
  const pod = findPod(draft, target);
  if (holdsPorts(pod) && !isClaim(pod.demand) && !awaitsConfig(pod)) return pod;
  const why = awaitsConfig(pod)
    ? describeWait(pod.config?.waits)
    : `is ${isClaim(pod.demand) ? "a PortClaim" : pod.state}`;
  throw conflict(`pod ${keyOf(pod)} ${why}, so its host has no log of it`);
}

/** The one that the name stands for comes first. */
function allVersionsOf(draft: Draft, pod: SourcedName): PodRecord[] {
  return [...versionsOf(draft.ledger, pod), ...draft.pastOf(pod)].sort(
    (a, b) => Number(ownsName(b)) - Number(ownsName(a)) || b.serial - a.serial,
  );
}

function noSuchPod({ ledger }: Draft, pod: PodName): StatusError {
  return notFound(`pod ${keyOf(pod)} not found on ${ledger.stated.name}`);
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
    throw conflict(
      `precondition failed: ${what} ${now}, but ${field} ${quote(expected[field])} was given`,
    );
  }
}

/** A `PUT` changes the pod that has the name now, never an earlier version. False if none has. */
export function requirePuttable(
  draft: Draft,
  target: SourcedName & Preconditions,
  create: boolean,
): boolean {
  const [pod] = allVersionsOf(draft, target);
  if (!pod && !create) throw noSuchPod(draft, target);
  requirePreconditions(`pod ${keyOf(target)}`, target, pod);
  return pod !== undefined;
}

/** Where the ledger is behind, the name stands both for what runs and for what the ledger had instead. */
export function deletePod(draft: Draft, pod: PodRecord, force: boolean, byName = false): PodRecord {
  const cause = { because: force ? "was deleted by force" : "was deleted", force };
  // A refused successor holds nothing, and must not stand between force and the version that does.
  if (force && byName && !holdsPorts(pod))
    for (const earlier of versionsOf(draft.ledger, pod))
      if (earlier.state === "Terminating") withdraw(draft, earlier, cause);
  const versions = isClaim(pod.demand) ? [] : versionsOf(draft.ledger, pod);
  if (versions.some(isStray) && pod.state !== "Terminating")
    for (const other of versions)
      if (
        other.uid !== pod.uid &&
        (isStray(other) || (isServed(other) && other.state === "Granted"))
      )
        withdraw(draft, other, cause);
  return withdraw(draft, pod, cause);
}

/** A status write is one more reporter's word about one pod: that its host has it, or that it has ended. */
export function writeStatus(draft: Draft, pod: PodRecord, status: StatusUpdate): PodRecord {
  if (pod.state === "Ended" && isFinished(status.phase)) {
    const same = digest(status.json) === pod.statusDigest;
    return same ? pod : draft.update(pod, {}, { status: status.json });
  }
  if (!holdsPorts(pod)) {
    const message = `pod ${keyOf(pod)} is ${pod.state}, and a status write cannot give it ports`;
    throw conflict(message);
  }
  const { namespace, name, uid } = pod;
  observe(draft, { reporter: STATUS_WRITER, pods: [{ namespace, name, uid, status }] });
  return draft.latest(pod);
}

export function renewLease(draft: Draft, pod: PodRecord, ttlSeconds = pod.ttlSeconds): PodRecord {
  if (pod.expiresAt === undefined || ttlSeconds === undefined) {
    throw conflict(`pod ${keyOf(pod)} is ${pod.state} and has no lease to renew`);
  }
  return draft.update(pod, { ttlSeconds, expiresAt: draft.now + ttlSeconds * 1000 });
}
