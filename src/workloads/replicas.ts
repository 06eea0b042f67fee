// A workload's replicas as the plans see them.

import { excusedUntil } from "../core/fleet/outage";
import type { Version, WorkloadRecord } from "../core/fleet/schema";
import type { Stray } from "../core/fleet/summary";
import type { Absence } from "../core/ledger/health";
import type { Replica } from "../core/ledger/replicas";
import { LIMITS } from "../core/limits";
import { footprintOf } from "../core/occupancy";
import { claimCount } from "../core/pod/demand";
import type { Rejection } from "../core/pod/schema";
import { TIMINGS } from "../core/timings";
import type { Option } from "../placement/choose";
import type { Clash, Named } from "../placement/clash";
import type { Shape } from "../placement/simulated-node";
import { activeBackoff, type NodeReplicas, type Progress } from "./record";

/** All that a plan goes by. */
export interface PlanInput {
  workload: WorkloadRecord;
  progress: Progress;
  nodeReplicas: readonly NodeReplicas[];
  /** The fleet view. Absent until a plan has asked for it. */
  nodes?: readonly Option[];
  strays: readonly StrayReplica[];
  /** The last time that most hosts were silent. */
  outage?: Absence;
  /** Who is in the way, once a plan has asked. */
  named?: Named;
  now: number;
}

export interface ReplicaState extends Replica {
  node: string;
  current: boolean;
  ready: boolean;
  available: boolean;
  /** Its host is silent or has no agent, or its ledger does not answer: it may well be serving. */
  unknown: boolean;
  /** Its host has been silent for longer than it tolerates. */
  lost: boolean;
  draining: boolean;
  /** It was started while another's host was away, and that host has just come back. */
  standsIn: boolean;
  /** When it becomes available or lost, if nothing else happens. */
  changesAt?: number;
}

export interface Start {
  node: string;
  version: Version;
  /** Of a replica that runs there, and is to be adopted. */
  name?: string;
}

/** What a workload's own plan decides. */
export interface Actions {
  desired: number;
  minimum: number;
  start: Start[];
  stop: ReplicaState[];
  /** It has replicas to start, and was given no view. */
  needsNodes?: boolean;
  /** Why a replica that it lacks has no node. */
  unplaced?: Rejection;
  /** Where to ask who is in its way. */
  clash?: Clash;
  /** A DaemonSet's replicas on nodes that no longer match. */
  misplaced?: number;
}

export function isUnsure({ pending, failingSince }: NodeReplicas): boolean {
  return pending !== undefined || failingSince !== undefined;
}

/** An order to stop a replica there may be lost, or be turned down. */
export function cannotStop(onNode: NodeReplicas): boolean {
  return isUnsure(onNode) || onNode.held === true;
}

/** When a silent node's replicas are given up. No time counts in which the fault may have been ours. */
export function lostAfter(
  { silentSince, resumedAt = 0 }: NodeReplicas,
  { patienceMs }: Version,
  { outage }: PlanInput,
): number {
  if (silentSince === undefined || patienceMs === undefined) return Number.POSITIVE_INFINITY;
  return Math.max(silentSince, resumedAt + TIMINGS.silence, excusedUntil(outage)) + patienceMs;
}

export function listReplicas(input: PlanInput): ReplicaState[] {
  const {
    workload: { versions, policy },
    nodeReplicas,
    now,
  } = input;
  const justBack = nodeReplicas.flatMap(({ absence, replicas }) =>
    absence && replicas.length > 0 && now - absence.until < TIMINGS.silence ? absence.since : [],
  );
  const awaySince = justBack.reduce((a, b) => Math.min(a, b), Number.POSITIVE_INFINITY);
  return nodeReplicas.flatMap((onNode) =>
    onNode.replicas.map((replica): ReplicaState => {
      const version = versions.find(({ id }) => id === replica.version) ?? versions[0];
      const lostAt = onNode.silent ? lostAfter(onNode, version, input) : undefined;
      const unknown =
        onNode.silent === true ||
        isUnsure(onNode) ||
        (replica.unseen === true && replica.readySince === undefined);
      const readySince = unknown ? undefined : replica.readySince;
      const availableAt =
        readySince === undefined ? undefined : readySince + 1000 * policy.minReadySeconds;
      return {
        ...replica,
        node: onNode.node,
        current: replica.version === versions[0].id,
        ready: readySince !== undefined,
        // The node's clock may be a little ahead of this one.
        available:
          availableAt !== undefined && (availableAt <= now || policy.minReadySeconds === 0),
        unknown,
        lost: lostAt !== undefined && lostAt <= now,
        draining: onNode.draining === true,
        standsIn: replica.since > awaySince,
        changesAt: lostAt ?? availableAt,
      };
    }),
  );
}

export function countOf<Item>(items: readonly Item[], test: (item: Item) => unknown): number {
  return items.filter(test).length;
}

/** For placement, with the nodes that it has to pass over for now. */
export function shapeOf({ id, pod }: Version, { nodeReplicas, now }: PlanInput): Shape {
  const barred = nodeReplicas.flatMap((onNode) => {
    const reason = isUnsure(onNode)
      ? "NodeUnavailable"
      : activeBackoff(onNode.backoffs, id, now)?.reason;
    return reason ? [[onNode.node, [reason]]] : [];
  });
  return {
    demand: pod.demand,
    footprint: footprintOf(pod),
    work: "replica",
    refusedBy: Object.fromEntries(barred),
  };
}

/** How many replicas one round may start, so that no node is sent more than one request could. */
export function startsPerRound({ pod }: Version): number {
  const most = Math.min(
    LIMITS.expandedBytesPerRequest / pod.bytes,
    LIMITS.claimsPerRequest / claimCount(pod.demand),
  );
  return Math.min(500, Math.floor(most));
}

export type StrayReplica = Stray & { node: string; version: string };
