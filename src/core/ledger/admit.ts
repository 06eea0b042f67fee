import { invalid } from "../errors";
import { LIMITS } from "../limits";
import { unknownPool } from "../node";
import { footprintOf } from "../occupancy";
import { askedPorts, effortPerPod, oldestFirst } from "../pod/demand";
import type { PodName } from "../pod/record";
import { isServed, keyOf, leaseEnd, ownsName, type PodRecord, portsOf } from "../pod/record";
import { toResult } from "../pod/result";
import type { Submission } from "../pod/submission";
import { withNames } from "../pod/submission";
import { PortIndex } from "../ports/port-index";
import { ledgerLimits } from "../rules/ledger-limits";
import type { Objection } from "../rules/rule";
import type { Result } from "../values";
import type { Draft } from "./draft";
import type { NewRecord, Outcome } from "./grant";
import { assess, grant, newRecord } from "./grant";
import { Handover } from "./handover";
import type { AdmitOptions, Applicant } from "./intent";
import { forKubelet, intentOf } from "./intent";
import { ephemeralWarnings } from "./node-status";
import { refuse } from "./refusal";
import { serveQueue } from "./serve-queue";
import { livePods, versionsOf } from "./state";

/** What all the pods of one pass share. */
interface Pass {
  draft: Draft;
  options: AdmitOptions;
  handover: Handover;
  asked: PortIndex<null>;
  effort: number;
}

/**
 * Judges a request's pods, oldest first. If a pod is refused that others stand or fall with, the
 * pass is undone and run again with that whole group refused.
 */
export function admit(
  draft: Draft,
  submitted: readonly Submission[],
  options: AdmitOptions,
): Result[] {
  const { source, synced } = options;
  if (submitted.length > 0) requireRoomForSource(draft, source);
  const past = new Map(
    (synced
      ? draft.context.pastOfSource(source)
      : submitted.flatMap((pod) => (pod.finished ? draft.context.past(pod) : []))
    ).flatMap((pod) => (pod.source === source ? [[keyOf(pod), pod] as const] : [])),
  );
  const isTaken = (pod: PodName): boolean =>
    versionsOf(draft.ledger, { ...pod, source }).length > 0;
  const entries = withNames(submitted, draft.context.newUid, isTaken)
    .map((pod) => forKubelet(pod, source, draft.ledger.stated.name))
    .map(
      (pod): Applicant => ({ pod, intent: intentOf(draft, pod, options, past.get(keyOf(pod))) }),
    );
  const changing = entries.filter(({ intent }) => intent.kind !== "unchanged");
  for (const { pool, field, where } of changing.flatMap(({ pod }) =>
    pod.finished ? [] : pod.pools,
  )) {
    const fault = unknownPool(pool, [draft.ledger.stated]);
    if (fault) throw invalid(field, fault, where);
  }

  const older = oldestFirst(draft.context.now);
  const ordered = entries.toSorted((a, b) => older(a.pod, b.pod));
  const dropped = synced ? unlisted(draft, submitted, source, past) : [];
  const undo = draft.savepoint();
  let outcomes = runPass(draft, ordered, dropped, options, new Map());
  const group = options.atomic ? changing : changing.filter(({ intent }) => "namesake" in intent);
  const doomed = refusalsOfGroup(group, outcomes);
  if (doomed.size > 0) {
    undo();
    outcomes = runPass(draft, ordered, options.atomic ? [] : dropped, options, doomed);
  }
  if (options.onReject === "wait" && entries.some(({ pod }) => pod.demand.picks.length > 0)) {
    // Picks kept clear of what the others asked for, and some of those did not get it.
    for (const [{ pod }, { objections }] of outcomes) {
      if (objections.length > 0) draft.freed.push(...pod.demand.claims);
    }
  }
  serveQueue(draft);
  return entries.map((entry) => resultOf(draft, entry, outcomes.get(entry), options));
}

function unlisted(
  { ledger }: Draft,
  listed: readonly Submission[],
  source: string,
  past: ReadonlyMap<string, PodRecord>,
): PodRecord[] {
  const names = new Set(listed.map(keyOf));
  return [...livePods(ledger).filter(ownsName), ...past.values()].filter(
    (pod) => pod.source === source && !names.has(keyOf(pod)),
  );
}

function requireRoomForSource({ ledger }: Draft, source: string): void {
  const count = ledger.podsBySource.size + 1;
  if (ledger.podsBySource.has(source) || count <= LIMITS.sourcesPerNode) return;
  throw invalid(
    "source",
    `the node would have ${count} sources; the limit is ${LIMITS.sourcesPerNode}`,
  );
}

function isRefused(outcome: Outcome | undefined): boolean {
  return outcome?.record === undefined || outcome.record.state === "Refused";
}

function refusalsOfGroup(
  group: Applicant[],
  outcomes: Map<Applicant, Outcome>,
): Map<Applicant, Objection[]> {
  const culprit = group.find((entry) => isRefused(outcomes.get(entry)));
  if (!culprit) return new Map();
  const message = `it stands or falls with pod ${keyOf(culprit.pod)}, which was refused`;
  return new Map(
    group.map((entry) => {
      const own = outcomes.get(entry)?.objections ?? [];
      return [entry, own.length > 0 ? own : [{ reason: "BatchRefused", message }]];
    }),
  );
}

function runPass(
  draft: Draft,
  entries: readonly Applicant[],
  dropped: readonly PodRecord[],
  options: AdmitOptions,
  doomed: ReadonlyMap<Applicant, Objection[]>,
): Map<Applicant, Outcome> {
  const handover = new Handover(draft);
  for (const pod of dropped) handover.retire(pod, { because: "was dropped by its source" });
  let asked = new PortIndex<null>();
  for (const [position, entry] of entries.entries()) {
    const { pod, intent } = entry;
    if (doomed.has(entry) || pod.finished) continue;
    if (intent.kind === "replace")
      handover.retire(intent.namesake, { because: "was replaced" }, pod.demand);
    if (intent.kind === "replace" || intent.kind === "create")
      asked = asked.with(position, pod.demand.claims, null);
  }
  const pass = { draft, options, handover, asked, effort: effortPerPod(entries.length) };
  return new Map(
    entries.map((entry) => {
      const objections = doomed.get(entry);
      return [
        entry,
        objections ? refuse(draft, entry, objections, options, false) : decide(pass, entry),
      ];
    }),
  );
}

function decide(pass: Pass, entry: Applicant): Outcome {
  const { draft, options, effort } = pass;
  const { pod, intent } = entry;
  switch (intent.kind) {
    case "nameTaken":
      return refuse(
        draft,
        entry,
        [{ reason: "AlreadyExists", message: intent.message }],
        options,
        false,
      );
    case "unchanged":
      return keep(pass, intent.namesake);
    case "relabel": {
      const { metadataDigest, bytes, manifest, served, unservable } = pod;
      const growth = bytes - intent.namesake.bytes;
      const footprint = {
        pods: 0,
        claims: 0,
        servedBytes: footprintOf(pod).servedBytes - footprintOf(intent.namesake).servedBytes,
        storedBytes: growth,
      };
      const objections = [
        ...ledgerLimits({ demand: pod.demand, effort, footprint }, draft.ledger.occupancy),
        ...stopsForNothing(entry),
      ];
      if (objections.length > 0) return refuse(draft, entry, objections, options, false);
      const record = draft.update(
        intent.namesake,
        { metadataDigest, bytes, served, unservable },
        { manifest },
      );
      return keep(pass, record);
    }
    default:
      return pod.finished
        ? recordFinished(pass, pod, pod.finished.json)
        : grantOrRefuse(pass, entry);
  }
}

/** A version that no kubelet would start must not take the place of one that it runs. */
function stopsForNothing({ pod, intent }: Applicant): Objection[] {
  if (!pod.unservable || !("namesake" in intent) || !isServed(intent.namesake)) return [];
  return [
    {
      reason: "Unservable",
      message: `the old version stays, as the new one would be ${pod.unservable}`,
      final: true,
    },
  ];
}

/** The pod keeps its terms, but for two that would otherwise work against its sender. */
function keep({ draft, options, effort }: Pass, pod: PodRecord): Outcome {
  let record = options.synced && !pod.synced ? draft.amend(pod, { synced: true }) : pod;
  if (record.state !== "Waiting") return { record, objections: [] };
  if (options.adopt && !record.adopt) {
    record = draft.update(record, { adopt: true });
    draft.freed.push(...record.demand.claims);
  }
  return { record, objections: assess(draft.ledger, record, { effort }).objections };
}

function recordFinished({ draft, options }: Pass, pod: Submission, status: string): Outcome {
  const fields = { ...newRecord(draft, pod, options), state: "Ended" } as const;
  return { record: draft.add(fields, { manifest: pod.manifest, status }), objections: [] };
}

function grantOrRefuse(pass: Pass, entry: Applicant): Outcome {
  const { draft, options, asked, effort } = pass;
  const { pod, intent } = entry;
  const namesake = intent.kind === "replace" ? intent.namesake : undefined;
  const fresh = newRecord(draft, pod, options);
  const record = namesake ? asSuccessor(fresh, namesake) : fresh;
  const judging = { effort, asked, ...pass.handover.turnOf(pod) };
  const harm = stopsForNothing(entry);
  const outcome =
    harm.length > 0
      ? { objections: [...assess(draft.ledger, record, judging).objections, ...harm] }
      : grant(draft, record, { manifest: pod.manifest }, judging);
  const { objections } = outcome;
  if (objections.length === 0) return outcome;
  // A holder is never traded for a place in the queue.
  const mayWait =
    !objections.some(({ final }) => final) && (!namesake || namesake.state === "Waiting");
  return refuse(draft, entry, objections, options, mayWait);
}

/** A successor carries on with the binding, and with the lease unless it has one of its own. */
function asSuccessor(
  pod: NewRecord,
  { uid, attempt, ttlSeconds, expiresAt }: PodRecord,
): NewRecord {
  const lease = pod.ttlSeconds === undefined && { ttlSeconds, expiresAt };
  return { ...pod, ...lease, attempt: attempt && { uid, ...attempt } };
}

function resultOf(
  draft: Draft,
  { pod, intent }: Applicant,
  outcome: Outcome | undefined,
  options: AdmitOptions,
): Result {
  const ledger = options.dryRun ? draft.base : draft.ledger;
  const stored = outcome?.record;
  // The queue may have granted it since.
  const record =
    (stored && versionsOf(draft.ledger, stored).find(({ uid }) => uid === stored.uid)) ?? stored;
  const state = record?.state ?? "Refused";
  const admitted = state !== "Refused" && state !== "Waiting";
  const keepsLease = intent.kind === "unchanged" || intent.kind === "relabel";
  const leaseIgnored =
    keepsLease && options.ttlSeconds !== undefined && options.ttlSeconds !== record?.ttlSeconds;
  const judged = {
    namespace: pod.namespace,
    name: pod.name,
    uid: record && record.serial <= ledger.revision ? record.uid : undefined,
    node: ledger.occupancy.node.name,
    address: ledger.occupancy.node.address,
    revision: ledger.revision,
    state,
    expiresAt: record && leaseEnd(record),
    ports: record ? portsOf(record) : askedPorts(pod.demand),
    warnings: [
      ...pod.warnings,
      ...(pod.finished ? [] : ephemeralWarnings(ledger, pod.demand)),
      ...(leaseIgnored
        ? ["ttlSeconds was not applied: the pod is already here, and keeps its terms"]
        : []),
    ],
  };
  return toResult(judged, admitted ? [] : outcome?.objections);
}
