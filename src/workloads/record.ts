// A workload as its directory shard stores it.

import type { Resolution } from "../core/config/bundle";
import type { Version, WorkloadRecord } from "../core/fleet/schema";
import type { Preconditions } from "../core/ledger/pod-commands";
import type { ReplicaReport } from "../core/ledger/replicas";
import type { PodName } from "../core/pod/record";
import type { Rejection } from "../core/pod/schema";
import { TIMINGS } from "../core/timings";
import type { Topic } from "../placement/view";
import type { WorkloadStatus } from "../protocol/schemas";

export interface Resolved extends Resolution {
  /** Of each config that was read, by `KIND/NAME`; 0 if there is none. */
  revisions: Record<string, number>;
  /** Stands for the values, and helps nobody to guess them. It starts with a mark of its salt. */
  tag: string;
}

/** A workload as it is asked for. */
export interface WorkloadSpec
  extends Preconditions,
    Pick<WorkloadRecord, keyof PodName | "kind" | "manifest" | "policy"> {
  version: Version;
  /** Its values, if it uses any. */
  resolved?: Resolved;
}

export interface WorkloadView {
  workload: WorkloadRecord;
  status?: WorkloadStatus;
}

/** Starts of one version have failed, and wait. */
export interface Backoff extends Rejection {
  version: string;
  count: number;
  at: number;
  until: number;
  /** The node would not have it, so another is preferred. */
  shunned?: boolean;
}

/** What the controller remembers of a workload between rounds. */
export interface Progress {
  status?: WorkloadStatus;
  /** The last version that served alone, unless another has taken over outright. */
  stable?: string;
  backoffs: Backoff[];
  /** When the rollout last got further than ever, and how far. Absent while it is complete. */
  advance?: { at: number; generation: number; best: number };
  /** When somebody last said the whole of it, and not just a change to what is stored. */
  appliedAt?: number;
  /** Of the ConfigMaps and Secrets that its template uses. */
  config?: {
    /** As they were last read. */
    revisions?: Resolved["revisions"];
    waits?: string;
    /** Counts the reasons to read them again. */
    stale?: number;
  };
  /** The changes in the fleet that it waits for. */
  awaits: Topic[];
  /** Since when it has lacked room. */
  stuckSince?: number;
  resyncAt: number;
}

/** What the controller knows of a workload on one node. */
export interface NodeReplicas extends ReplicaReport {
  node: string;
  /** Counts the node's messages that its replicas have changed. Absent once it has been asked since. */
  stale?: number;
  /** An order that may or may not have been carried out. Its starts are among the replicas. */
  pending?: { attempt: number; stop: string[]; start: string[] };
  /** When the controller first saw it silent. An outage of the service is thus no time of silence. */
  silentSince?: number;
  /** Since when its ledger has failed to answer. */
  failingSince?: number;
  backoffs: Backoff[];
}

export const NO_PROGRESS: Progress = { backoffs: [], awaits: [], resyncAt: 0 };

export function noReplicasOn(node: string): NodeReplicas {
  return { node, replicas: [], stopping: {}, backoffs: [] };
}

/** Replicas that were started together fail together, which counts once. */
export function backOff(
  backoffs: readonly Backoff[],
  failure: Omit<Backoff, "count" | "at" | "until">,
  startedAt: number,
  now: number,
): Backoff[] {
  const last = backoffs.find(({ version }) => version === failure.version);
  const others = backoffs.filter((each) => each !== last);
  if (last && startedAt < last.at) return [...others, { ...last, ...failure }];
  const count = (last?.count ?? 0) + 1;
  const until = now + Math.min(TIMINGS.firstBackOff * 2 ** (count - 1), TIMINGS.longestBackOff);
  return [...others, { ...failure, count, at: now, until }];
}

export function recentBackoffs(backoffs: readonly Backoff[], now: number): Backoff[] {
  return backoffs.filter(({ until }) => now < until + TIMINGS.provenAfter);
}

/** The backoff that holds a version up now, if any. */
export function activeBackoff(
  backoffs: readonly Backoff[],
  version: string,
  now: number,
): Backoff | undefined {
  return backoffs.find((each) => each.version === version && each.until > now);
}
