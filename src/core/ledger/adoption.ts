// Adopting makes a pod that only reports knew a wanted one. It keeps its uid, its age and its picked
// ports, so the kubelet is served what it has, and restarts nothing.

import { canonicalJson, objectsIn } from "../json";
import { FILE_SOURCE } from "../pod/origin";
import { claimsOf, isServed, keyOf } from "../pod/record";
import type { PodRecord } from "../pod/schema";
import { hasSpec } from "../pod/uid";
import { describeClaims, mergeClaims } from "../ports/claim";
import { ledgerLimits } from "../rules/ledger-limits";
import type { Claim } from "../values";
import { isStray, issuedBy } from "./behind";
import type { Draft } from "./draft";
import { assess, type NewRecord, type Outcome } from "./grant";
import { withdraw } from "./life";
import { versionsOf } from "./state";

type Wanted = Pick<PodRecord, "demand" | "specDigest"> & { manifest: string };

/** Whether a pod of `source` could take the place of this one. The gate's pods are adopted too. */
export function isAdoptable(running: PodRecord, pod: { served: boolean }, source: string): boolean {
  if (source !== FILE_SOURCE) return pod.served && isStray(running);
  return running.reported === true && running.state === "Running" && running.source === source;
}

/** By its uid or, where that does not tell, by its images and ports. */
export function isSamePod(draft: Draft, running: PodRecord, pod: Wanted): boolean {
  const picked = picksOf(running, pod);
  if (new Set(picked.map(({ name }) => name)).size < pod.demand.picks.length) return false;
  const ports = (claims: Claim[]): string => canonicalJson(mergeClaims(claims));
  return (
    hasSpec(running.uid, pod.specDigest) ??
    (ports(running.demand.claims) === ports(claimsOf({ demand: pod.demand, picked })) &&
      imagesOf(draft.bodyOf(running).manifest) === imagesOf(pod.manifest))
  );
}

function picksOf(running: PodRecord, { demand }: Pick<Wanted, "demand">): Claim[] {
  return demand.picks.flatMap(({ name }) =>
    running.demand.claims.filter((claim) => claim.dynamic && claim.name === name),
  );
}

function imagesOf(manifest: string): string {
  const { containers, initContainers } = JSON.parse(manifest).spec ?? {};
  return canonicalJson([containers, initContainers].flatMap(objectsIn).map(({ image }) => image));
}

export const UNPROVEN =
  "it was adopted on its images and ports alone, since its uid is from an earlier release; if its command or environment has changed, delete it and apply it again";

/** It runs, so only the ledger's own limits can be held against it. */
export function adopt(draft: Draft, running: PodRecord, pod: NewRecord, manifest: string): Outcome {
  const picked = picksOf(running, pod);
  const judging = { effort: 1, rules: [ledgerLimits] };
  const { objections } = assess(draft.ledger, { ...pod, picked }, judging);
  if (objections.length > 0) return { objections };
  const expiresAt = pod.expiresAt ?? (pod.ttlSeconds && draft.now + pod.ttlSeconds * 1000);
  return { record: takeOver(draft, running, { ...pod, picked, expiresAt }, manifest), objections };
}

/** Gives `pod` what its host has told of `running`. */
export function takeOver(
  draft: Draft,
  running: PodRecord,
  pod: Omit<NewRecord, "state">,
  manifest: string,
): PodRecord {
  const { uid, createdAt, since, presentIn } = running;
  const { status } = draft.bodyOf(running);
  draft.remove(running);
  const unfetched = { fetchedAt: undefined, offers: undefined, withheld: undefined };
  const allocation = pod.workload && (pod.allocation ?? running.allocation);
  const record = draft.add(
    { ...pod, ...unfetched, uid, createdAt, since, presentIn, allocation, state: "Running" },
    { manifest, status },
  );
  const ports = claimsOf(record);
  const message = `pod ${keyOf(pod)} (source ${pod.source}) was adopted as it runs, with ${describeClaims(ports)}`;
  draft.note(record, { reason: "Adopted", message, ports });
  return record;
}

/** A stray may have been applied again before its host could report it. */
export function adoptIfApplied(draft: Draft, stray: PodRecord): boolean {
  const applied = versionsOf(draft.ledger, stray).find(
    (pod) => isServed(pod) && pod.state === "Granted" && pod.since > issuedBy(stray),
  );
  if (!applied || !isStray(stray)) return false;
  const { manifest } = draft.bodyOf(applied);
  if (!isSamePod(draft, stray, { ...applied, manifest })) return false;
  withdraw(draft, applied, { because: "was found to run already, under another uid", force: true });
  const { uid, attempt } = applied;
  const terms = { picked: picksOf(stray, applied), attempt: attempt && { uid, ...attempt } };
  takeOver(draft, stray, { ...applied, ...terms }, manifest);
  return true;
}
