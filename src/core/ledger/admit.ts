import { invalid } from "../errors";
import { LIMITS } from "../limits";
import { requirePools } from "../node";
import { footprintOf } from "../occupancy";
import { askedPorts, effortPerPod, oldestFirst } from "../pod/demand";
import { isServed, keyOf, leaseEnd, ownsName, type PodRecord, portsOf } from "../pod/record";
import { toResult } from "../pod/result";
import type { Submission } from "../pod/submission";
import { withNames } from "../pod/submission";
import { PortIndex } from "../ports/port-index";
import { judge } from "../rules/judge";
import { ledgerLimits } from "../rules/ledger-limits";
import type { Objection } from "../rules/rule";
import type { Claim, Result } from "../values";
import type { Draft } from "./draft";
import { Handover } from "./handover";
import { grantFields, noteGrant } from "./life";
import { refuse } from "./refusal";
import { serveQueue } from "./serve-queue";
import { livePods, versionsOf } from "./state";
import {
  type AdmitOptions,
  forKubelet,
  intentOf,
  newRecord,
  type Outcome,
  type Planned,
} from "./submission";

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
 *
 * `past` has the refused or ended namesakes of pods that are posted as finished; in a sync, all
 * those of the source.
 */
export function admit(
  draft: Draft,
  submitted: readonly Submission[],
  options: AdmitOptions,
  past: ReadonlyMap<string, PodRecord>,
): Result[] {
  if (submitted.length > 0) requireRoomForSource(draft, options.source);
  const entries = withNames(
    submitted,
    draft.context.newUid,
    (pod) => versionsOf(draft.ledger, pod).length > 0,
  )
    .map((pod) => forKubelet(pod, options.source, draft.ledger.stated.name))
    .map((pod): Planned => ({ pod, intent: intentOf(draft, pod, options, past.get(keyOf(pod))) }));
  const changing = entries.filter(({ intent }) => intent.kind !== "unchanged");
  requirePools(
    changing.flatMap(({ pod }) => (pod.finished || options.attempt ? [] : pod.pools)),
    [draft.ledger.occupancy.node],
  );

  const older = oldestFirst(draft.context.now);
  const ordered = entries.toSorted((a, b) => older(a.pod, b.pod));
  const dropped = options.sync ? unlisted(draft, submitted, options.source, past) : [];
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
  group: Planned[],
  outcomes: Map<Planned, Outcome>,
): Map<Planned, Objection[]> {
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
  entries: readonly Planned[],
  dropped: readonly PodRecord[],
  options: AdmitOptions,
  doomed: ReadonlyMap<Planned, Objection[]>,
): Map<Planned, Outcome> {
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

function decide(pass: Pass, entry: Planned): Outcome {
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
      return { record: intent.namesake, objections: whyItWaits(pass, intent.namesake) };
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
      return { record, objections: whyItWaits(pass, record) };
    }
    default:
      return pod.finished
        ? recordFinished(pass, pod, pod.finished.json)
        : judgeAndStore(pass, entry);
  }
}

/** A version that no kubelet would start must not take the place of one that it runs. */
function stopsForNothing({ pod, intent }: Planned): Objection[] {
  if (!pod.unservable || !("namesake" in intent) || !isServed(intent.namesake)) return [];
  return [
    {
      reason: "Unservable",
      message: `the old version stays, as the new one would be ${pod.unservable}`,
      final: true,
    },
  ];
}

function whyItWaits({ draft, effort }: Pass, { state, demand }: PodRecord): Objection[] {
  return state === "Waiting" ? judge({ demand, effort }, draft.ledger.occupancy).objections : [];
}

function recordFinished({ draft, options }: Pass, pod: Submission, status: string): Outcome {
  const fields = { ...newRecord(draft, pod, options), state: "Ended" } as const;
  return { record: draft.add(fields, { manifest: pod.manifest, status }), objections: [] };
}

function judgeAndStore(pass: Pass, entry: Planned): Outcome {
  const { draft, options, asked, effort } = pass;
  const { pod, intent } = entry;
  const [terms, occupancy] = pass.handover.turnOf({ ...pod, ...options });
  const candidate = { demand: pod.demand, effort, asked, footprint: footprintOf(pod), ...terms };
  const scheduled = options.attempt !== undefined;
  const { objections, picked } = judge({ ...candidate, scheduled }, occupancy);
  objections.push(...stopsForNothing(entry));
  const namesake = intent.kind === "replace" ? intent.namesake : undefined;
  if (objections.length > 0) {
    // A holder is never traded for a place in the queue.
    const mayWait =
      !objections.some(({ final }) => final) && (!namesake || namesake.state === "Waiting");
    return refuse(draft, entry, objections, options, mayWait);
  }
  const record = draft.add(
    {
      ...newRecord(draft, pod, options),
      ...leaseAndGrant(draft.context.now, picked, pod.ttlSeconds ?? options.ttlSeconds, namesake),
    },
    { manifest: pod.manifest },
  );
  noteGrant(draft, record);
  return { record, objections };
}

/** Unless the request sets a lease, a successor carries on with its predecessor's. */
function leaseAndGrant(
  now: number,
  picked: Claim[],
  asked: number | undefined,
  namesake: PodRecord | undefined,
): Pick<PodRecord, "state" | "since" | "picked" | "ttlSeconds" | "expiresAt"> {
  const ttlSeconds = asked ?? namesake?.ttlSeconds;
  const grant = grantFields(now, picked, ttlSeconds);
  const inherited = asked === undefined ? namesake?.expiresAt : undefined;
  return { ...grant, ttlSeconds, expiresAt: inherited ?? grant.expiresAt };
}

function resultOf(
  draft: Draft,
  { pod, intent }: Planned,
  outcome: Outcome | undefined,
  options: AdmitOptions,
): Result {
  const ledger = options.dryRun ? draft.base : draft.ledger;
  // The queue may have granted it since.
  const record =
    versionsOf(draft.ledger, pod).find(({ uid }) => uid === outcome?.record?.uid) ??
    outcome?.record;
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
    warnings: leaseIgnored
      ? [
          ...pod.warnings,
          "ttlSeconds was not applied: the pod is already here, and keeps its terms",
        ]
      : pod.warnings,
  };
  return toResult(judged, admitted ? [] : outcome?.objections);
}
