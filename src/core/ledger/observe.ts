// Takes a reporter's word about some or all of its pods. It states facts, so it is never refused
// for a clash, and evicts nobody.
//
// A pod is present while any reporter's latest word lists it as not ended (`presentIn`), or while
// its kubelet has fetched it and no later report has told of the pods (`fetchedAt`). So a reporter
// can only add its own word or take it back. Once nothing says that the pod is present, `settle`
// decides what is left of it: a pod that someone saw end (`ending`) has ended, one that nobody
// wants (`Terminating`, or `reported`, which means that only reports ever knew it) is released, and
// one that is wanted keeps its ports. A status write is the word of one more reporter, the weakest:
// it never outweighs a real one, and a full list of the host's pods takes it back.

import { finishes, spend } from "../budget";
import { digest } from "../digest";
import { requireAtMost } from "../errors";
import { canonicalJson } from "../json";
import { LIMITS } from "../limits";
import { isPod, type Owner } from "../pod/holder";
import type { ObservedPod } from "../pod/observed";
import { CONTAINER_ENGINE, DEFAULT_SOURCE, originOf, scopedName, URL_SOURCE } from "../pod/origin";
import { claimsOf, holdsPorts, isFinished, isReporter, keyOf, STATUS_WRITER } from "../pod/record";
import type { PodRecord, StatusUpdate } from "../pod/schema";
import { describeClaim, describeClaims, overlap } from "../ports/claim";
import { portSet } from "../ports/port-index";
import { adoptIfApplied } from "./adoption";
import { followAllocation } from "./allocation";
import { isStray } from "./behind";
import type { Draft } from "./draft";
import { unansweredFetch } from "./fetched";
import { finish, withdraw } from "./life";
import { type Ledger, livePods, scopesOf, versionsOf } from "./state";

export interface Observation {
  reporter: string;
  pods: readonly ObservedPod[];
  /** When these were all the pods that the reporter had. Absent if it says nothing of the others. */
  completeAt?: number;
  /** Its sender may end or revive the pods of this source alone. */
  confinedTo?: string;
  /** It comes with a node's token. With `mayBeLost`, its strays are as the service's data would have it. */
  byNode?: { mayBeLost: boolean };
}

export function observe(draft: Draft, observation: Observation): void {
  const { reporter, completeAt, confinedTo } = observation;
  const pods =
    originOf(reporter).matchedBy === "name"
      ? asAdmitted(draft.ledger, observation.pods)
      : observation.pods;
  const mayChange = (pod: PodRecord): boolean => pod.source === (confinedTo ?? pod.source);
  const concerned =
    completeAt === undefined
      ? pods.flatMap(scopesOf).flatMap((name) => versionsOf(draft.ledger, name))
      : livePods(draft.ledger);
  const unlisted = new Map(concerned.map((pod) => [pod.uid, pod]));
  let arrived: PodRecord[] = [];
  let released: ReadonlySet<string> | undefined;
  const wasReleased = ({ uid, spec }: ObservedPod): boolean => {
    if (spec?.origin !== URL_SOURCE) return false;
    released ??= draft.context.releasedUids();
    return released.has(uid);
  };
  for (const seen of pods) {
    const known = unlisted.get(seen.uid);
    if (isFinished(seen.status.phase)) {
      if (!known || !mayChange(known)) continue;
      noteEnd(draft, known, reporter, seen.status);
    } else if (known && holdsPorts(known)) {
      const pod = confirm(draft, refresh(draft, known, seen, reporter), reporter, seen);
      followAllocation(draft, pod, seen);
    } else {
      const earlier = known ?? findPast(draft, seen);
      // It can have left the queue only in data that is lost.
      const isLost = earlier?.state === "Waiting" && seen.spec?.origin === URL_SOURCE;
      if (isLost && mayChange(earlier)) draft.remove(earlier);
      if (!earlier || mayChange(earlier))
        arrived.push(
          ...arrive(draft, seen, observation, isLost ? undefined : earlier, wasReleased(seen)),
        );
    }
    unlisted.delete(seen.uid);
  }
  if (completeAt !== undefined) loseAll(draft, unlisted.values(), reporter, completeAt);
  const grew = arrived.length > 0;
  arrived = arrived.filter((pod) => !(isStray(pod) && adoptIfApplied(draft, pod)));
  // Past the budget the pods are still taken in, and only the events are left out.
  finishes(() => {
    const alone = new Set<string>();
    for (const pod of arrived) noteClash(draft, pod, alone);
  });
  // Facts may take a node past its limits, but not without bound: nodes share their memory.
  if (!grew) return;
  const { footprint } = draft.ledger.occupancy;
  requireAtMost("pods", "pods", footprint.pods, 1.25 * LIMITS.podsPerNode);
  requireAtMost("pods", "claims", footprint.claims, 1.25 * LIMITS.claimsPerNode);
}

/** A container knows no uid of ours. It is the version of its name that has its ports, or else the newest. */
function asAdmitted(ledger: Ledger, containers: readonly ObservedPod[]): ObservedPod[] {
  const matched = new Set(containers.map(({ uid }) => uid));
  return containers.map((seen) => {
    const all = versionsOf(ledger, { ...seen, source: DEFAULT_SOURCE });
    spend(5 * all.length);
    const versions = all.filter(
      ({ uid, ...pod }) => holdsPorts(pod) && !pod.reported && !pod.served && !matched.has(uid),
    );
    if (versions.length === 0 || all.some(({ uid, reported }) => uid === seen.uid && !reported))
      return seen;
    const ports = portSet(seen.spec?.demand.claims ?? []);
    const { uid } =
      versions.find((pod) =>
        claimsOf(pod).some((claim) => ports.conflicting(claim, 1).length > 0),
      ) ??
      versions[0] ??
      seen;
    matched.add(uid);
    return { ...seen, uid };
  });
}

function containerOf({ spec }: ObservedPod, reporter: string): string | undefined {
  return reporter === CONTAINER_ENGINE ? spec?.container : undefined;
}

/** The reporter has the pod. Changes nothing if that is known. */
function confirm(draft: Draft, pod: PodRecord, reporter: string, seen: ObservedPod): PodRecord {
  const { status } = seen;
  const container = containerOf(seen, reporter) ?? pod.container;
  const known = pod.presentIn ?? [];
  // Two reporters word one status differently; if both were heard, every report would be a change.
  const speaks = reporter === STATUS_WRITER || (known.find(isReporter) ?? reporter) === reporter;
  const changed = speaks && digest(status.json) !== pod.statusDigest;
  if (known.includes(reporter) && !changed && container === pod.container) return pod;
  const fields: Partial<PodRecord> = {
    container,
    state: pod.state === "Terminating" ? pod.state : "Running",
    presentIn: known.includes(reporter) ? known : [...known, reporter],
    ending: pod.ending?.reporter === reporter ? undefined : pod.ending,
    ...(isReporter(reporter) && {
      fetchedAt: undefined,
      offers: undefined,
      withheld: undefined,
      voidings: undefined,
    }),
  };
  return draft.update(pod, fields, changed ? { status: status.json } : {});
}

/** A record is kept in memory, so a longer status is cut down while its pod has yet to end. */
const LONGEST_PENDING_STATUS = 2_000;

function noteEnd(draft: Draft, pod: PodRecord, reporter: string, status: StatusUpdate): void {
  const others = pod.presentIn?.filter((name) => name !== reporter && isReporter(name)) ?? [];
  const starting = !isReporter(reporter) && unansweredFetch(draft.ledger, pod) !== undefined;
  if (others.length === 0 && !starting) return void finish(draft, pod, status);
  if (pod.ending && others.length === (pod.presentIn?.length ?? 0)) return;
  const { phase, summary: message } = status;
  const short = status.json.length <= LONGEST_PENDING_STATUS;
  const ending = {
    reporter,
    status: short ? status : { ...status, json: JSON.stringify({ phase, message }) },
  };
  settle(draft, pod, { presentIn: others, ending }, reporter);
}

function loseAll(draft: Draft, pods: Iterable<PodRecord>, reporter: string, at: number): void {
  const { speaksForHost } = originOf(reporter);
  const { poll } = draft.ledger;
  if (speaksForHost && at >= poll.at)
    draft.ledger = { ...draft.ledger, poll: { ...poll, answered: true } };
  for (const pod of pods) {
    const overrulesStatus = speaksForHost || pod.source === reporter;
    const before = pod.presentIn ?? [];
    const presentIn = before.filter((name) =>
      isReporter(name) ? name !== reporter : !overrulesStatus,
    );
    const fetchedAt = unansweredFetch(draft.ledger, pod);
    const answered = fetchedAt === undefined || (speaksForHost && at >= fetchedAt);
    const awaited = pod.fetchedAt !== undefined && (pod.state === "Terminating" || pod.ending);
    if (awaited && answered) settle(draft, pod, { presentIn, fetchedAt: undefined }, reporter);
    else if (presentIn.length < before.length) settle(draft, pod, { presentIn }, reporter);
  }
}

/** Some word that the pod is present has been taken back. */
function settle(
  draft: Draft,
  pod: PodRecord,
  left: Pick<PodRecord, "ending" | "fetchedAt"> & { presentIn: string[] },
  reporter: string,
): void {
  const after = { ...pod, ...left };
  const starting = unansweredFetch(draft.ledger, after) !== undefined;
  const absent = { ...left, presentIn: undefined };
  if (left.presentIn.length > 0) {
    draft.update(pod, left);
  } else if (pod.state === "Terminating") {
    if (starting) draft.update(pod, absent);
    else withdraw(draft, pod, { because: "has stopped", force: true });
  } else if (after.ending && !starting) {
    finish(draft, pod, after.ending.status);
  } else if (pod.reported) {
    // Not as a release, after which it would be no stray if it came back.
    const reason = isStray(pod) ? "Missing" : undefined;
    withdraw(draft, pod, { because: `is no longer reported by ${reporter}`, reason, force: true });
  } else {
    draft.update(pod, { ...absent, state: "Granted" }, { status: null });
    if (after.ending) return;
    const ports = claimsOf(pod);
    const message = `pod ${keyOf(pod)} is no longer reported by ${reporter}; it is still wanted, and keeps ${describeClaims(ports)}`;
    draft.note(pod, { type: "Warning", reason: "Missing", message, ports });
  }
}

/** A kubelet appends the node's name to that of a static pod. */
function findPast(draft: Draft, { namespace, name, uid }: ObservedPod): PodRecord | undefined {
  const suffix = `-${draft.ledger.stated.name}`;
  return [name, ...(name.endsWith(suffix) ? [name.slice(0, -suffix.length)] : [])]
    .flatMap((each) => draft.context.past({ namespace, name: each }))
    .find((pod) => pod.uid === uid);
}

/**
 * A pod that only reports know is what the first of its reporters says, once that names a port. But
 * it keeps the named claims that it came with: an annotation can be edited, and nobody judges that.
 */
function refresh(draft: Draft, pod: PodRecord, seen: ObservedPod, reporter: string): PodRecord {
  const { spec } = seen;
  if (!spec) return pod;
  const { manifest } = spec;
  const bytes = manifest.length;
  // Its source keeps it from here on, so its lease has done its job.
  if (originOf(pod.source).ownNames && !pod.reported) {
    const fields = { reported: true, ttlSeconds: undefined, expiresAt: undefined, bytes };
    return draft.update(pod, { ...fields, metadataDigest: digest(manifest) }, { manifest });
  }
  // Discovery goes by its labels.
  if (
    originOf(reporter).ownNames &&
    pod.source === reporter &&
    pod.metadataDigest !== digest(manifest)
  ) {
    const relabelled = draft.update(pod, { metadataDigest: digest(manifest), bytes }, { manifest });
    return refresh(draft, relabelled, seen, reporter);
  }
  const speaks = pod.reported && pod.presentIn?.find(isReporter) === reporter;
  const declared = spec.demand.claims.filter(({ name }) => !name);
  const claims = [...declared, ...pod.demand.claims.filter(({ name }) => name)];
  if (!speaks || pod.demand.picks.length > 0 || spec.demand.claims.length === 0) return pod;
  const demand = { ...spec.demand, claims: declared.length > 0 ? claims : pod.demand.claims };
  if (canonicalJson(pod.demand) === canonicalJson(demand)) return pod;
  draft.freed.push(...pod.demand.claims);
  return draft.update(pod, { demand, bytes }, { manifest });
}

/** The host has a pod that holds nothing here. */
function arrive(
  draft: Draft,
  seen: ObservedPod,
  { reporter, byNode }: Observation,
  known: PodRecord | undefined,
  released: boolean,
): PodRecord[] {
  const { namespace, name, uid, spec, status } = seen;
  if (!spec) return [];
  const { now } = draft;
  const { demand, manifest, origin = reporter, createdAt = now } = spec;

  const container = containerOf(seen, reporter);
  const present = { state: "Running" as const, since: now, presentIn: [reporter], container };
  const pod = known
    ? draft.update(
        known,
        { ...present, reported: !isStillWanted(draft, known) },
        { status: status.json },
      )
    : draft.add(
        {
          ...{ namespace, name, uid, createdAt, demand, picked: [], ...present, reported: true },
          source: originOf(reporter).ownNames ? reporter : origin,
          released: released || undefined,
          allocation: spec.allocation === undefined ? undefined : { key: spec.allocation },
          author: byNode && !(byNode.mayBeLost && origin === URL_SOURCE) ? "node" : undefined,
          metadataDigest: originOf(reporter).ownNames ? digest(manifest) : "",
          ...{ specDigest: "", bytes: manifest.length, served: false },
        },
        { manifest, status: status.json },
      );
  const ports = claimsOf(pod);
  const message = `${reporter} reports pod ${keyOf(pod)} (source ${pod.source}), which holds ${describeClaims(ports)}`;
  draft.note(pod, { reason: "Reported", message, ports });
  return [pod];
}

/** A pod that was thought to have ended is wanted as before, unless its terms ended with it. */
function isStillWanted(draft: Draft, pod: PodRecord): boolean {
  return (
    pod.state === "Ended" &&
    !pod.reported &&
    !pod.attempt &&
    !pod.workload &&
    pod.ttlSeconds === undefined &&
    pod.picked.length >= pod.demand.picks.length &&
    versionsOf(draft.ledger, pod).length === 0
  );
}

/** `alone` collects the ports that a name has to itself, which its other versions need not search. */
function noteClash(draft: Draft, pod: PodRecord, alone: Set<string>): void {
  const name = scopedName(pod);
  const isRival = (owner: Owner): boolean =>
    isPod(owner) && (owner.name !== pod.name || scopedName(owner) !== name);
  for (const claim of claimsOf(pod)) {
    const key = `${name} ${describeClaim(claim)}`;
    if (alone.has(key)) continue;
    const [entry] = draft.ledger.occupancy.held.conflicting(claim, 1, isRival);
    if (!entry) alone.add(key);
    const shared = entry && overlap(entry.claim, claim);
    if (!shared || !isPod(entry.owner)) continue;
    const message = `the host runs pod ${keyOf(pod)} on ${describeClaim(shared)}, which pod ${keyOf(entry.owner)} holds too; both keep it`;
    draft.note(pod, { type: "Warning", reason: "HostPortConflict", message, ports: [shared] });
    return;
  }
}
