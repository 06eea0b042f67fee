// The one way in which a pod comes to hold ports: when it is admitted, when it leaves the queue,
// when Kubernetes is about to bind it, and when a backup brings it back.

import { spend } from "../budget";
import { unavailable, withCause } from "../errors";
import { addAmounts, footprintOf, type Used } from "../occupancy";
import { isListener, type Owner } from "../pod/holder";
import { originOf } from "../pod/origin";
import { claimsOf, holdsPorts, keyOf, type PodName } from "../pod/record";
import type { PodRecord, Submission, Terms } from "../pod/schema";
import { uidFor } from "../pod/uid";
import { describeClaims } from "../ports/claim";
import { judge, type Verdict } from "../rules/judge";
import { assignPicks } from "../rules/picks";
import type { Candidate, Objection, Rule } from "../rules/rule";
import type { Draft, PodBody } from "./draft";
import { portsOfInterest } from "./queue";
import { type Ledger, versionsOf } from "./state";

/** A pod that is not stored yet. */
export type NewRecord = Omit<PodRecord, "serial" | "revision" | "state"> & { state?: undefined };

/** What a request brings to the judging of one of its pods. */
export interface Judging extends Pick<Candidate, "effort" | "asked" | "inherited" | "floors"> {
  /** The holders that the same request replaces or drops, and what they use. */
  isHandedOver?: (owner: Owner) => boolean;
  handedOver?: Used;
  /** Only these, where its node is settled. Numbers that it has picked stay. */
  rules?: readonly Rule[];
}

export interface Outcome {
  /** Absent if it was refused, and is not listed. */
  record?: PodRecord;
  objections: Objection[];
}

/** Gives the pod its ports, or else changes nothing and says why not. */
export function grant(
  draft: Draft,
  pod: NewRecord | PodRecord,
  body: PodBody,
  judging: Judging,
): Outcome {
  if (!pod.state) requireTurn(draft, pod);
  const { objections, picked } = assess(draft.ledger, pod, judging);
  if (objections.length > 0) return { objections };
  const { now } = draft;
  // A lease starts with the grant, however long the pod has waited.
  const expiresAt = pod.expiresAt ?? (pod.ttlSeconds && now + pod.ttlSeconds * 1000);
  const granted = { state: "Granted", since: now, picked, expiresAt } as const;
  const record =
    pod.state === "Waiting"
      ? draft.update(pod, granted, body)
      : draft.add(pod.state ? pod : { ...pod, ...granted }, body);
  const ports = claimsOf(record);
  const message = `pod ${keyOf(pod)} (source ${pod.source}) was granted ${describeClaims(ports)}`;
  draft.note(record, { reason: "Granted", message, ports });
  draft.count("Granted");
  return { record, objections };
}

/** While the ledger is behind, a newcomer could take what is another's, or meet a lease that is over. */
function requireTurn({ ledger, now }: Draft, pod: NewRecord): void {
  const {
    meta,
    leases,
    queue,
    occupancy: { node },
  } = ledger;
  if (meta.restoring)
    throw unavailable(
      `node ${node.name} is partly imported, so it grants nothing; if the import was interrupted, run it again`,
    );
  if (!meta.backlog) return;
  const competes =
    (leases !== undefined && leases.first <= now) ||
    (node.allocatable && Object.keys(pod.demand.resources).length > 0) ||
    portsOfInterest(pod, node).some((claim) => queue.byPort.conflicting(claim, 1).length > 0);
  if (competes)
    throw withCause(
      "ServiceUnavailable",
      "QueueFirst",
      `node ${node.name} is still serving its queue; nothing was changed`,
    );
}

/**
 * A pod may overlap its own earlier versions, what its request hands over, and the host's
 * listeners if it adopts them. It may count on the resources of those pods too.
 */
export function assess(ledger: Ledger, pod: NewRecord | PodRecord, judging: Judging): Verdict {
  const { isHandedOver = () => false, handedOver, rules, ...search } = judging;
  const earlier = new Set(predecessorsOf(ledger, pod).filter((each) => !isHandedOver(each)));
  const isOwn = (owner: Owner): boolean =>
    isListener(owner) ? pod.adopt === true : (earlier as ReadonlySet<Owner>).has(owner);
  const candidate: Candidate = {
    ...search,
    demand: rules ? { ...pod.demand, claims: claimsOf(pod) } : pod.demand,
    scheduled: pod.scheduled,
    footprint: pod.state === "Waiting" ? undefined : footprintOf(pod),
    mayOverlap: (owner) => isOwn(owner) || isHandedOver(owner),
  };
  let { used } = ledger.occupancy;
  spend(10 * (handedOver?.size ?? 0) + 20 * earlier.size);
  if (handedOver) used = used.mergeWith((all, part) => all - part, handedOver);
  for (const { demand } of earlier) used = addAmounts(used, demand.resources, -1);
  const occupancy = { ...ledger.occupancy, used };
  if (!rules) return judge(candidate, occupancy);
  const objections = rules.flatMap((rule) => rule(candidate, occupancy));
  const picked = pod.picked.length > 0 ? pod.picked : assignPicks(candidate, occupancy);
  return Array.isArray(picked)
    ? { objections, picked }
    : { objections: [...objections, picked], picked: [] };
}

/** Its own earlier versions that the host still has. */
export function predecessorsOf(ledger: Ledger, pod: PodName & Terms): PodRecord[] {
  return versionsOf(ledger, pod).filter((earlier) => {
    spend(2);
    const { ownNames, matchedBy } = originOf(earlier.source);
    const sameSource = earlier.source === pod.source;
    if (ownNames) return holdsPorts(earlier);
    if (earlier.reported) return sameSource || pod.adopt || matchedBy === "name";
    return sameSource && earlier.state === "Terminating";
  });
}

export function newRecord({ context }: Draft, pod: Submission, terms: Terms): NewRecord {
  const { namespace, name, demand, specDigest, metadataDigest, bytes, served, unservable } = pod;
  const {
    source,
    ttlSeconds = pod.ttlSeconds,
    adopt,
    scheduled,
    synced,
    attempt,
    workload,
  } = terms;
  return {
    ...{ namespace, name, uid: pod.uid ?? uidFor(context.newUid(), specDigest) },
    ...{ source, ttlSeconds, adopt, scheduled, synced, attempt, workload, author: pod.author },
    ...{ createdAt: pod.createdAt ?? context.now, since: context.now },
    ...{ demand, picked: [], specDigest, metadataDigest, bytes, served, unservable },
    // A replica's bundle comes with its order. Any other is fetched once the pod has its ports.
    config: workload ? pod.config : pod.config && { envBytes: pod.config.envBytes },
  };
}
