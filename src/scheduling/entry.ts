// A pod in the directory. It is unassigned, being bound (`node`), or bound (`node` and `grant`).

import type { Fate } from "../core/ledger/binding";
import type { PodRow } from "../core/ledger/draft";
import { askedPorts } from "../core/pod/demand";
import { DEFAULT_SOURCE } from "../core/pod/origin";
import type { Rejection } from "../core/pod/record";
import { toResult } from "../core/pod/result";
import type { Submission } from "../core/pod/submission";
import { timestamp } from "../core/text";
import { TIMINGS } from "../core/timings";
import type { Result } from "../core/values";

export interface DirectoryEntry extends Submission {
  uid: string;
  revision: number;
  createdAt: number;
  since: number;
  /** Placement chose its node, and may choose another. */
  placed?: boolean;
  node?: string;
  attempt?: number;
  grant?: Result;
  /** Why it is unassigned, if it was ever tried. */
  refusal?: Rejection;
  /** The hosts that have rejected it. */
  rejectedBy: Record<string, string[]>;
  /** Its host rejected it, and the directory itself has yet to place it again. */
  displaced?: boolean;
  /** When the directory must look at it: to finish a binding, to place it, or to forget it. */
  dueAt?: number;
}

const MOST_HOST_REJECTIONS = 3;

export function isBeingBound({ node, grant }: DirectoryEntry): boolean {
  return node !== undefined && !grant;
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
export function afterFate(
  entry: DirectoryEntry,
  fate: Fate,
  now: number,
): DirectoryEntry | undefined {
  if (fate.kind === "held") {
    const { state, expiresAt } = fate.result;
    const stale =
      expiresAt !== entry.grant?.expiresAt || (state === "Terminating" && !isStopping(entry));
    if (entry.grant) return stale ? { ...entry, grant: fate.result } : entry;
    return {
      ...entry,
      grant: fate.result,
      since: now,
      refusal: undefined,
      displaced: undefined,
      dueAt: undefined,
    };
  }
  if (fate.kind === "absent") {
    return entry.grant ? undefined : unassigned(entry, cancelled(entry), now);
  }
  if (!fate.rejection || !entry.placed) return undefined;
  const { reason, message } = fate.rejection;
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
  const { bytes, served, unservable, warnings, ttlSeconds } = entry;
  const content = { demand, manifest, specDigest, metadataDigest, bytes, served, unservable };
  return { namespace, name, uid, owner, createdAt, ...content, pools: [], warnings, ttlSeconds };
}

export type Asked = Pick<Submission, "namespace" | "name" | "uid" | "demand" | "warnings">;

const NOWHERE = { node: undefined, revision: undefined };

export function refusedResult(pod: Asked, ...objections: Rejection[]): Result {
  return toResult(
    { ...pod, ...NOWHERE, state: "Refused", ports: askedPorts(pod.demand) },
    objections,
  );
}

/** As the directory knows it: of a bound pod, only its node knows more than the grant. */
export function rowOf(entry: DirectoryEntry): PodRow & { node?: string } {
  const { grant, refusal, manifest, since } = entry;
  const failed = Object.keys(entry.rejectedBy).length >= MOST_HOST_REJECTIONS;
  const condition = {
    type: "PodScheduled",
    status: "False",
    ...refusal,
    lastTransitionTime: timestamp(since),
  };
  const status = {
    phase: failed ? "Failed" : "Pending",
    ...refusal,
    conditions: refusal && [condition],
  };
  return {
    node: grant?.node,
    manifest,
    status: grant ? null : JSON.stringify(status),
    record: {
      ...entry,
      attempt: undefined,
      refusal: undefined,
      unservable: undefined,
      serial: 0,
      source: DEFAULT_SOURCE,
      state: isStopping(entry)
        ? "Terminating"
        : grant
          ? "Granted"
          : refusal
            ? "Refused"
            : "Waiting",
      unassigned: !grant,
      picked: grant?.ports.filter(({ dynamic }) => dynamic) ?? [],
    },
  };
}
