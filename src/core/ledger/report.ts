// A report says what the host really has. It is never refused for a clash, and evicts nobody.

import { digest } from "../digest";
import { invalid, StatusError } from "../errors";
import { canonicalJson, own } from "../json";
import { LIMITS } from "../limits";
import type { Owner } from "../pod/holder";
import { isPod } from "../pod/holder";
import type { ObservedPod } from "../pod/observed";
import { KUBERNETES } from "../pod/origin";
import {
  claimsOf,
  holdsPorts,
  isFinished,
  keyOf,
  type PodName,
  type PodRecord,
} from "../pod/record";
import { describeClaim, describeClaims, overlap } from "../ports/claim";
import { timestamp } from "../text";
import { TIMINGS } from "../timings";
import type { Draft } from "./draft";
import { noteHeard } from "./health";
import type { HostFacts } from "./host";
import { confirm, finish, isReporter, withdraw } from "./life";
import { poolWarnings } from "./node-status";
import { livePods, versionsOf } from "./state";

/** An absent part stays as it was. */
export interface Report extends HostFacts {
  observedAt: number;
  pods?: ObservedPod[];
  /** Its sender may end or revive the pods of this source alone. */
  confinedTo?: string;
}

/** Finds the refused or ended pod of a name, which only storage has. */
export type FindPast = (name: PodName) => PodRecord | undefined;

/** False if the reporter has sent a later one. */
export function report(draft: Draft, reporter: string, said: Report, past: FindPast): boolean {
  const { observedAt, pods, confinedTo, ...facts } = said;
  if (observedAt > draft.context.now + TIMINGS.clockSkew) {
    const clocks = `${timestamp(observedAt)}, and the time here is ${timestamp(draft.context.now)}`;
    throw invalid(
      "observedAt",
      `is over five minutes ahead: it is ${clocks}; set the host's clock`,
    );
  }
  const { heard = {} } = draft.ledger.meta;
  const last = own(heard, reporter);
  if (last !== undefined && observedAt < last) return false;
  if (last !== observedAt) draft.setMeta({ heard: { ...heard, [reporter]: observedAt } });
  recordFacts(draft, reporter, facts);
  if (pods) recordPods(draft, reporter, pods, past, confinedTo);
  // Kubernetes speaks only when something changes, and not for the host.
  if (last !== observedAt && reporter !== KUBERNETES) noteHeard(draft, observedAt);
  return true;
}

/** For a reporter that is retired: all that rests on its word alone goes with it. */
export function forgetReporter(draft: Draft, reporter: string): void {
  const { host, meta, stated } = draft.ledger;
  if (!host.some((each) => each.reporter === reporter))
    throw new StatusError("NotFound", `node ${stated.name} has no reporter ${reporter}`);
  recordPods(draft, reporter, [], () => undefined);
  draft.setHost(host.filter((each) => each.reporter !== reporter));
  const { [reporter]: _forgotten, ...heard } = meta.heard ?? {};
  const unwatched = Object.keys(heard).every((name) => name === KUBERNETES);
  draft.setMeta(unwatched ? { heard, heardAt: undefined, silent: undefined } : { heard });
}

function recordFacts(draft: Draft, reporter: string, facts: HostFacts): void {
  const { host } = draft.ledger;
  const before = host.find((each) => each.reporter === reporter);
  const given = Object.entries(facts).filter(([, value]) => value !== undefined);
  const after = { ...before, ...Object.fromEntries(given), reporter };
  if (before && JSON.stringify(before) === JSON.stringify(after)) return;
  const next = before ? host.map((each) => (each === before ? after : each)) : [...host, after];
  requireAtMost("reporter", "reporters", next.length, LIMITS.reportersPerNode);
  const listeners = next.reduce((sum, each) => sum + (each.listeners?.length ?? 0), 0);
  requireAtMost("listeners", "listeners", listeners, LIMITS.listenersPerNode);

  const known = new Set([
    ...poolWarnings(draft.ledger),
    ...(before?.warnings ?? []).map(({ message }) => message),
  ]);
  draft.setHost(next);
  const overlaps = poolWarnings(draft.ledger).map((message) => ({
    reason: "PoolOverlap",
    message,
  }));
  for (const { reason, message } of [...overlaps, ...(facts.warnings ?? [])]) {
    if (known.has(message)) continue;
    draft.note(undefined, { type: "Warning", reason, message, foldKey: digest(reason + message) });
  }
}

function requireAtMost(field: string, what: string, count: number, limit: number): void {
  if (count > limit)
    throw invalid(field, `the node would have ${count} ${what}; the limit is ${limit}`);
}

function recordPods(
  draft: Draft,
  reporter: string,
  pods: ObservedPod[],
  past: FindPast,
  confinedTo?: string,
): void {
  const isOwn = (pod: PodRecord | undefined): pod is PodRecord =>
    pod !== undefined && pod.source === (confinedTo ?? pod.source);
  const unlisted = new Map(livePods(draft.ledger).map((pod) => [pod.uid, pod]));
  const arrived: PodRecord[] = [];
  for (const seen of pods) {
    const known = unlisted.get(seen.uid);
    unlisted.delete(seen.uid);
    if (isFinished(seen.status.phase)) {
      // Kubernetes keeps its own finished pods, and a stranger must not push out a namesake's record.
      const keep = known?.source !== KUBERNETES && !(known?.reported && past(known));
      const disputed = known?.presentIn?.some((name) => name !== reporter && isReporter(name));
      if (isOwn(known) && !disputed) finish(draft, known, seen.status, keep);
      else if (known) unlisted.set(seen.uid, known);
    } else if (known && holdsPorts(known)) {
      confirm(draft, refresh(draft, known, seen, reporter), reporter, seen.status);
    } else {
      const earlier = known ?? findPast(draft, seen, past);
      if (!earlier || isOwn(earlier)) arrived.push(arrive(draft, seen, reporter, earlier));
    }
  }
  for (const pod of unlisted.values()) if (pod.presentIn) lose(draft, pod, reporter);
  for (const pod of arrived) noteClash(draft, pod);
  // Facts may take a node past its limits, but not without bound: nodes share their memory.
  if (arrived.length === 0) return;
  const { footprint } = draft.ledger.occupancy;
  requireAtMost("pods", "pods", footprint.pods, 1.25 * LIMITS.podsPerNode);
  requireAtMost("pods", "claims", footprint.claims, 1.25 * LIMITS.claimsPerNode);
}

/** A kubelet appends the node's name to that of a static pod. */
function findPast(draft: Draft, seen: ObservedPod, past: FindPast): PodRecord | undefined {
  const suffix = `-${draft.ledger.stated.name}`;
  const names = [seen.name, seen.name.endsWith(suffix) && seen.name.slice(0, -suffix.length)];
  return names
    .map((name) => (name ? past({ namespace: seen.namespace, name }) : undefined))
    .find((pod) => pod?.uid === seen.uid);
}

/** A pod that only reports know is what the first of its reporters says, once that names a port. */
function refresh(draft: Draft, pod: PodRecord, seen: ObservedPod, reporter: string): PodRecord {
  if (pod.source === KUBERNETES && !pod.reported) {
    const { manifest } = seen;
    const fields = {
      reported: true,
      ttlSeconds: undefined,
      expiresAt: undefined,
      bytes: manifest.length,
    };
    return draft.update(pod, fields, { manifest });
  }
  const speaks = pod.reported && pod.presentIn?.find(isReporter) === reporter;
  if (!speaks || pod.demand.picks.length > 0 || seen.demand.claims.length === 0) return pod;
  if (canonicalJson(pod.demand) === canonicalJson(seen.demand)) return pod;
  draft.freed.push(...pod.demand.claims);
  const { demand, manifest } = seen;
  return draft.update(pod, { demand, bytes: manifest.length }, { manifest });
}

/** The host has a pod that holds nothing here. */
function arrive(draft: Draft, seen: ObservedPod, reporter: string, known?: PodRecord): PodRecord {
  const { now } = draft.context;
  const { namespace, name, uid, demand, manifest, status } = seen;
  const present = { state: "Running" as const, since: now, presentIn: [reporter] };
  const pod = known
    ? draft.update(
        known,
        { ...present, reported: !isStillWanted(draft, known) },
        { status: status.json },
      )
    : draft.add(
        {
          ...{ namespace, name, uid, demand, picked: [], ...present, reported: true },
          source: reporter === KUBERNETES ? reporter : (seen.origin ?? reporter),
          createdAt: seen.createdAt ?? now,
          ...{ specDigest: "", metadataDigest: "", bytes: manifest.length, served: false },
        },
        { manifest, status: status.json },
      );
  const ports = claimsOf(pod);
  const message = `${reporter} reports pod ${keyOf(pod)} (source ${pod.source}), which holds ${describeClaims(ports)}`;
  draft.note(pod, { reason: "Reported", message, ports });
  return pod;
}

/** A pod that was thought to have ended is wanted as before, unless its terms ended with it. */
function isStillWanted(draft: Draft, pod: PodRecord): boolean {
  return (
    pod.state === "Ended" &&
    !pod.reported &&
    !pod.attempt &&
    pod.ttlSeconds === undefined &&
    pod.picked.length >= pod.demand.picks.length &&
    versionsOf(draft.ledger, pod).length === 0
  );
}

/** A full list also overrules an earlier status write; that of Kubernetes, only for its own pods. */
function lose(draft: Draft, pod: PodRecord, reporter: string): void {
  const overrules = reporter !== KUBERNETES || pod.source === KUBERNETES;
  const presentIn =
    pod.presentIn?.filter((name) => name !== reporter && (isReporter(name) || !overrules)) ?? [];
  if (presentIn.length === pod.presentIn?.length) return;
  if (presentIn.length > 0) {
    draft.update(pod, { presentIn });
  } else if (pod.state === "Terminating") {
    withdraw(draft, pod, { because: "has stopped", force: true });
  } else if (pod.reported) {
    withdraw(draft, pod, { because: `is no longer reported by ${reporter}`, force: true });
  } else {
    draft.update(pod, { state: "Granted", presentIn: undefined }, { status: null });
    const ports = claimsOf(pod);
    const message = `pod ${keyOf(pod)} is no longer reported by ${reporter}; it is still wanted, and keeps ${describeClaims(ports)}`;
    draft.note(pod, { type: "Warning", reason: "Missing", message, ports });
  }
}

function noteClash(draft: Draft, pod: PodRecord): void {
  const isRival = (owner: Owner): boolean => isPod(owner) && keyOf(owner) !== keyOf(pod);
  for (const claim of claimsOf(pod)) {
    const [entry] = draft.ledger.occupancy.held.conflicting(claim, 1, isRival);
    const shared = entry && overlap(entry.claim, claim);
    if (!shared || !isPod(entry.owner)) continue;
    const message = `the host runs pod ${keyOf(pod)} on ${describeClaim(shared)}, which pod ${keyOf(entry.owner)} holds too; both keep it`;
    draft.note(pod, { type: "Warning", reason: "HostPortConflict", message, ports: [shared] });
    return;
  }
}
