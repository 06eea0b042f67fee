// A pod in the directory. It is unassigned, being bound (`node`), or bound (`node` and `grant`).

import type { DirectoryEntry } from "../core/fleet/schema";
import type { BindOutcome } from "../core/ledger/binding";
import { unscheduled } from "../core/ledger/refusal";
import { askedPorts } from "../core/pod/demand";
import { DEFAULT_SOURCE } from "../core/pod/origin";
import { keyOf, type PodName } from "../core/pod/record";
import { toResult } from "../core/pod/result";
import type { Rejection, Submission } from "../core/pod/schema";
import { timestamp } from "../core/text";
import { TIMINGS } from "../core/timings";
import type { Result } from "../core/values";
import { asStoredPod } from "../protocol/render";
import type { StoredPod } from "../protocol/schemas";

export type EntryCursor = [namespace: string, name: string];

export function cursorOfEntry({ namespace, name }: PodName): EntryCursor {
  return [namespace, name];
}

const MOST_HOST_REJECTIONS = 3;

export function isBeingBound({ node, grant, replaced }: DirectoryEntry): boolean {
  return node !== undefined && !grant && !replaced;
}

export function isStopping({ grant }: DirectoryEntry): boolean {
  return grant?.state === "Terminating";
}

export function unassigned(
  entry: DirectoryEntry,
  refusal: Rejection | undefined,
  now: number,
): DirectoryEntry {
  const wait = entry.displaced ? TIMINGS.retry : entry.placed ? TIMINGS.unplaced : undefined;
  const left = { node: undefined, attempt: undefined, grant: undefined };
  return { ...entry, ...left, refusal, since: now, dueAt: wait && now + wait };
}

/** The entry once its node has said what became of the attempt. Undefined: it goes. */
export function afterOutcome(
  entry: DirectoryEntry,
  outcome: BindOutcome,
  now: number,
  why = cancelled(entry),
): DirectoryEntry | undefined {
  if (outcome.kind === "held") {
    const { state, expiresAt } = outcome.result;
    const stale =
      expiresAt !== entry.grant?.expiresAt || (state === "Terminating" && !isStopping(entry));
    if (entry.grant) return stale ? { ...entry, grant: outcome.result } : entry;
    return {
      ...entry,
      grant: outcome.result,
      since: now,
      refusal: undefined,
      displaced: undefined,
      dueAt: undefined,
    };
  }
  if (outcome.kind === "replaced") {
    const settled = { grant: undefined, displaced: undefined, dueAt: undefined };
    return entry.replaced ? entry : { ...entry, ...settled, replaced: true };
  }
  if (outcome.kind === "absent") {
    return entry.grant || entry.replaced ? undefined : unassigned(entry, why, now);
  }
  if (!outcome.rejection || !entry.placed) return undefined;
  const { reason, message } = outcome.rejection;
  const rejectedBy = { ...entry.rejectedBy, [`${entry.node}`]: [reason] };
  const displaced = Object.keys(rejectedBy).length < MOST_HOST_REJECTIONS;
  const refusal = { reason, message: `the host of ${entry.node} rejected it (${message})` };
  const next = unassigned({ ...entry, rejectedBy, displaced }, refusal, now);
  return displaced ? { ...next, dueAt: now } : next;
}

export function cancelled({ node }: DirectoryEntry): Rejection {
  return {
    reason: "NodeUnavailable",
    message: `node ${node} did not take the call, and the attempt was cancelled`,
  };
}

export function toSubmission(entry: DirectoryEntry): Submission {
  const { namespace, name, uid, owner, createdAt, demand, manifest, specDigest, metadataDigest } =
    entry;
  const { bytes, served, unservable, warnings, ttlSeconds, author, config } = entry;
  const content = { demand, manifest, specDigest, metadataDigest, bytes, served, unservable };
  const terms = { ttlSeconds, author, config };
  return { namespace, name, uid, owner, createdAt, ...content, ...terms, pools: [], warnings };
}

export type Asked = Pick<Submission, "namespace" | "name" | "uid" | "demand" | "warnings">;

export function refusedResult(
  { namespace, name, uid, demand, warnings }: Asked,
  ...objections: Rejection[]
): Result {
  return toResult(
    { namespace, name, uid, state: "Refused", ports: askedPorts(demand), warnings },
    objections,
  );
}

/** As the directory knows it: of a bound pod, only its node knows more than the grant. */
export function renderEntry(entry: DirectoryEntry): StoredPod {
  const { grant, refusal, since, demand } = entry;
  const known = { source: DEFAULT_SOURCE, since: timestamp(since) };
  if (grant) {
    const { node, state, ports, expiresAt } = grant;
    const served = (entry.served && !entry.unservable && !isStopping(entry)) || undefined;
    const warnings = [`node ${node} did not answer, so this is the pod as it was granted`];
    const status = { phase: "Pending", ...known, state, ports, expiresAt, served, warnings };
    return asStoredPod(entry.manifest, entry, (spec) => ({ ...spec, nodeName: node }), status);
  }
  const failed = Object.keys(entry.rejectedBy).length >= MOST_HOST_REJECTIONS;
  return asStoredPod(entry.manifest, entry, (spec) => ({ ...spec, nodeName: undefined }), {
    phase: failed ? "Failed" : "Pending",
    ...(refusal && unscheduled(refusal, since)),
    state: refusal ? "Refused" : "Waiting",
    ...known,
    ports: askedPorts(demand),
  });
}

export function takenMessage(entry: DirectoryEntry): string {
  const pod = `pod ${keyOf(entry)}`;
  if (entry.replaced)
    return `${pod} was replaced on ${entry.node}, and belongs to that node; delete it there first`;
  if (isStopping(entry)) return `${pod} is still stopping on ${entry.node}; try again once it has`;
  const values = entry.config ? ", or with earlier values of its ConfigMaps and Secrets" : "";
  return `${pod} already exists${entry.node ? ` on ${entry.node}` : ""}, with another spec or metadata${values}; delete it first`;
}
