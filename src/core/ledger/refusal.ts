import { digest } from "../digest";
import { type JsonObject, own } from "../json";
import { LIMITS } from "../limits";
import { askedPorts } from "../pod/demand";
import type { SourcedName } from "../pod/origin";
import { explain } from "../pod/result";
import type { PodRecord, Rejection, Submission } from "../pod/schema";
import type { Objection } from "../rules/rule";
import { timestamp } from "../text";
import type { Draft } from "./draft";
import { newRecord, type Outcome } from "./grant";
import type { AdmitOptions, Applicant } from "./intent";
import { versionsOf } from "./state";

/** It starts the event of a pod that was queued. */
export const WAITING = "waiting: ";

/** It starts the fold key of an event whose pods are listed as refused, for as long as they are. */
export const LISTED = "listed ";

/** Queues a pod that does not fit, or lists it as refused; either way with a Warning event. */
export function refuse(
  draft: Draft,
  { pod, intent }: Applicant,
  objections: Objection[],
  options: AdmitOptions,
  mayWait = false,
): Outcome {
  const { reason = "", message = "" } = explain(objections);
  const waits = mayWait && options.onReject === "wait";
  const unassigned = options.onReject === "unassign";
  const refusal =
    options.synced && !waits ? digestOfRefusal(pod, objections, unassigned) : undefined;
  if (refusal && intent.kind === "create" && intent.past?.refusal === refusal)
    return { record: intent.past, objections };
  const rival = { ...pod, source: options.source };
  if (refusal && intent.kind !== "create" && !isNewRival(draft, rival, refusal))
    return { objections };
  let record: PodRecord | undefined;
  // While a namesake lives on, the name shows that pod, and only the event tells of this one.
  if (waits || (intent.kind === "create" && options.onReject !== "return")) {
    const status =
      waits || unassigned
        ? { phase: "Pending", ...unscheduled({ reason, message }, draft.now) }
        : { phase: "Failed", reason, message };
    const terms = waits
      ? ({ state: "Waiting" } as const)
      : ({
          state: "Refused",
          unassigned,
          refusal,
          foldKey: LISTED + foldKeyOf(pod, reason),
        } as const);
    record = draft.add(
      { ...newRecord(draft, pod, options), ...terms },
      { manifest: pod.manifest, status: JSON.stringify(status) },
    );
  }
  const told = waits ? WAITING + message : message;
  noteRefusal(
    draft,
    { ...pod, uid: record?.uid ?? pod.uid },
    reason,
    told,
    reason,
    record?.foldKey,
  );
  return { record, objections };
}

/** The part of a status that says why a pod has no node. */
export function unscheduled(why: Rejection, since: number): JsonObject {
  const condition = { type: "PodScheduled", status: "False", ...why };
  return { ...why, conditions: [{ ...condition, lastTransitionTime: timestamp(since) }] };
}

export function noteRefusal(
  draft: Draft,
  pod: Submission,
  reason: string,
  message: string,
  countAs = reason,
  foldKey = foldKeyOf(pod, countAs),
): void {
  draft.note(pod, { type: "Warning", reason, message, ports: askedPorts(pod.demand), foldKey });
  draft.count(countAs);
  draft.setMeta({ refusedAt: draft.now });
}

function foldKeyOf({ demand, namespace, owner }: Submission, reason: string): string {
  const numbers = askedPorts(demand).map((port) => [
    port.protocol,
    port.hostIP,
    port.hostPort,
    port.count,
  ]);
  return digest(JSON.stringify([reason, numbers, namespace, owner]));
}

/** Not of the message, whose figures and suggestions move while the cause stays. */
function digestOfRefusal(pod: Submission, objections: Objection[], unassigned: boolean): string {
  const { reasons, conflicts } = explain(objections);
  const holders = conflicts.map(({ holder }) => holder.uid ?? holder.name);
  return digest(JSON.stringify([pod.specDigest, pod.metadataDigest, reasons, holders, unassigned]));
}

/** A refused pod without a record of its own is remembered on the pod that has its name. */
function isNewRival(draft: Draft, pod: SourcedName, refusal: string): boolean {
  const { source } = pod;
  const [namesake] = versionsOf(draft.ledger, pod);
  if (!namesake) return true;
  if (own(namesake.rivals ?? {}, source) === refusal) return false;
  const latest = Object.entries(namesake.rivals ?? {}).slice(1 - LIMITS.sourcesPerNode);
  draft.amend(namesake, { rivals: { ...Object.fromEntries(latest), [source]: refusal } });
  return true;
}
