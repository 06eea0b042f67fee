import { invalid, requireAtMost } from "../errors";
import { LIMITS } from "../limits";
import { unknownPool } from "../node";
import { askedPorts, oldestFirst } from "../pod/demand";
import { keyOf, leaseEnd, ownsName, type PodName, portsOf } from "../pod/record";
import { toResult } from "../pod/result";
import type { Submission } from "../pod/schema";
import { withNames } from "../pod/submission";
import { hasSpec } from "../pod/uid";
import type { Result } from "../values";
import { UNPROVEN } from "./adoption";
import { warningsOfHold } from "./behind";
import type { Draft } from "./draft";
import type { Outcome } from "./grant";
import { type AdmitOptions, type Applicant, forKubelet, intentOf } from "./intent";
import { ephemeralWarnings } from "./node-status";
import { Pass } from "./pass";
import { serveQueue } from "./serve-queue";
import { livePods, versionsOf } from "./state";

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
  const sources = draft.ledger.podsBySource;
  if (submitted.length > 0 && !sources.has(source))
    requireAtMost("source", "sources", sources.size + 1, LIMITS.sourcesPerNode);
  const { context } = draft;
  const stored = synced
    ? context.pastOfSource(source)
    : submitted.filter((pod) => pod.finished).flatMap(context.past);
  const past = new Map(
    stored.filter((pod) => pod.source === source).map((pod) => [keyOf(pod), pod]),
  );
  const isTaken = (pod: PodName): boolean => !!versionsOf(draft.ledger, { ...pod, source })[0];
  const entries = withNames(submitted, draft.context.newUid, isTaken)
    .map((pod) => forKubelet(pod, source, draft.ledger.stated.name))
    .map((pod) => ({ pod, intent: intentOf(draft, pod, options, past.get(keyOf(pod))) }));
  const changing = entries.filter(({ intent }) => intent.kind !== "unchanged");
  const pools = changing.flatMap(({ pod, intent }) =>
    pod.finished || intent.kind === "adopt" ? [] : pod.pools,
  );
  for (const { pool, field, where } of pools) {
    const fault = unknownPool(pool, [draft.ledger.stated]);
    if (fault) throw invalid(field, fault, where);
  }

  const older = oldestFirst(draft.now);
  const ordered = entries.toSorted((a, b) => older(a.pod, b.pod));
  const listed = new Set(submitted.map(keyOf));
  const known = synced ? [...livePods(draft.ledger).filter(ownsName), ...past.values()] : [];
  const dropped = known.filter((pod) => pod.source === source && !listed.has(keyOf(pod)));
  const undo = draft.savepoint();
  let outcomes = new Pass(draft, options).run(ordered, dropped);
  const group = options.atomic
    ? changing
    : changing.filter(
        ({ intent }) => "namesake" in intent || (intent.kind === "adopt" && intent.stale),
      );
  const culprit = group.find(
    (entry) => (outcomes.get(entry)?.record?.state ?? "Refused") === "Refused",
  );
  if (culprit) {
    const message = `it stands or falls with pod ${keyOf(culprit.pod)}, which was refused`;
    const doomed = group.map((entry) => {
      const own = outcomes.get(entry)?.objections ?? [];
      return [entry, own.length > 0 ? own : [{ reason: "BatchRefused", message }]] as const;
    });
    undo();
    outcomes = new Pass(draft, options).run(
      ordered,
      options.atomic ? [] : dropped,
      new Map(doomed),
    );
  }
  if (options.onReject === "wait" && entries.some(({ pod }) => pod.demand.picks.length > 0)) {
    // Picks kept clear of what the others asked for, and some of those did not get it.
    for (const [{ pod }, { objections }] of outcomes) {
      if (objections.length > 0) draft.freed.push(...pod.demand.claims);
    }
  }
  serveQueue(draft);
  const ofNode = warningsOfHold(draft.ledger);
  return entries.map((entry) => resultOf(draft, entry, outcomes.get(entry), options, ofNode));
}

function resultOf(
  draft: Draft,
  { pod, intent }: Applicant,
  outcome: Outcome | undefined,
  options: AdmitOptions,
  ofNode: readonly string[],
): Result {
  const { revision } = options.dryRun ? draft.base : draft.ledger;
  const stored = outcome?.record;
  // The queue may have granted it since.
  const record =
    (stored && versionsOf(draft.ledger, stored).find(({ uid }) => uid === stored.uid)) ?? stored;
  const state = record?.state ?? "Refused";
  const warnings = [
    ...pod.warnings,
    ...(pod.finished ? [] : ephemeralWarnings(draft.ledger, pod.demand)),
    ...ofNode,
  ];
  if (intent.kind === "adopt" && !hasSpec(intent.running.uid, pod.specDigest))
    warnings.push(UNPROVEN);
  const keepsLease = intent.kind === "unchanged" || intent.kind === "relabel";
  if (keepsLease && options.ttlSeconds !== undefined && options.ttlSeconds !== record?.ttlSeconds)
    warnings.push("ttlSeconds was not applied: the pod is already here, and keeps its terms");
  const { name: node, address } = draft.ledger.occupancy.node;
  const uid =
    record && (record.serial <= revision || intent.kind === "adopt") ? record.uid : undefined;
  const ports = record ? portsOf(record) : askedPorts(pod.demand);
  const judged = { ...pod, uid, node, address, revision, state, ports, warnings };
  const objections = state === "Refused" || state === "Waiting" ? outcome?.objections : [];
  return toResult({ ...judged, expiresAt: record && leaseEnd(record) }, objections);
}
