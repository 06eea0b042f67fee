// A workload's replicas as the plans see them.

import type { Absence } from "../core/fleet/outage";
import { excusedUntil } from "../core/fleet/outage";
import type { Replica } from "../core/ledger/replicas";
import { LIMITS } from "../core/limits";
import { footprintOf } from "../core/occupancy";
import { claimCount } from "../core/pod/demand";
import type { Rejection } from "../core/pod/record";
import { TIMINGS } from "../core/timings";
import type { Option } from "../placement/choose";
import type { Shape } from "../placement/guess";
import type { KeptWorkload, Progress, Site, Version } from "./record";
import { holdUp } from "./record";
import type { StrayReplica } from "./strays";

/** All that a plan goes by. */
export interface Situation {
  workload: KeptWorkload;
  progress: Progress;
  sites: readonly Site[];
  /** The fleet view. Absent until a plan has asked for it. */
  nodes?: readonly Option[];
  strays: readonly StrayReplica[];
  /** The last time that most hosts were silent. */
  outage?: Absence;
  now: number;
}

export interface Member extends Replica {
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
export interface Moves {
  desired: number;
  minimum: number;
  start: Start[];
  stop: Member[];
  /** It has replicas to start, and was given no view. */
  needsNodes?: boolean;
  /** Why a replica that it lacks has no node. */
  unplaced?: Rejection;
  /** A DaemonSet's replicas on nodes that no longer match. */
  misplaced?: number;
}

export function isUnsure({ pending, failingSince }: Site): boolean {
  return pending !== undefined || failingSince !== undefined;
}

/** An order to stop a replica there may be lost, or be turned down. */
export function cannotStop(site: Site): boolean {
  return isUnsure(site) || site.held === true;
}

/** When a silent node's replicas are given up. No time counts in which the fault may have been ours. */
export function givenUpAt(
  { silentSince, resumedAt = 0 }: Site,
  { patienceMs }: Version,
  { outage }: Situation,
): number {
  if (silentSince === undefined || patienceMs === undefined) return Number.POSITIVE_INFINITY;
  return Math.max(silentSince, resumedAt + TIMINGS.silence, excusedUntil(outage)) + patienceMs;
}

export function census(situation: Situation): Member[] {
  const {
    workload: { versions, policy },
    sites,
    now,
  } = situation;
  const justBack = sites.flatMap(({ absence, replicas }) =>
    absence && replicas.length > 0 && now - absence.until < TIMINGS.silence ? absence.since : [],
  );
  const awaySince = justBack.reduce((a, b) => Math.min(a, b), Number.POSITIVE_INFINITY);
  return sites.flatMap((site) =>
    site.replicas.map((replica): Member => {
      const version = versions.find(({ id }) => id === replica.version) ?? versions[0];
      const lostAt = site.silent ? givenUpAt(site, version, situation) : undefined;
      const unknown =
        site.silent === true ||
        isUnsure(site) ||
        (replica.unseen === true && replica.readySince === undefined);
      const readySince = unknown ? undefined : replica.readySince;
      const availableAt =
        readySince === undefined ? undefined : readySince + 1000 * policy.minReadySeconds;
      return {
        ...replica,
        node: site.node,
        current: replica.version === versions[0].id,
        ready: readySince !== undefined,
        // The node's clock may be a little ahead of this one.
        available:
          availableAt !== undefined && (availableAt <= now || policy.minReadySeconds === 0),
        unknown,
        lost: lostAt !== undefined && lostAt <= now,
        draining: site.draining === true,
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
export function shapeOf({ id, pod }: Version, { sites, now }: Situation): Shape {
  const barred = sites.flatMap((site) => {
    const reason = isUnsure(site) ? "NodeUnavailable" : holdUp(site.setbacks, id, now)?.reason;
    return reason ? [[site.node, [reason]]] : [];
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
