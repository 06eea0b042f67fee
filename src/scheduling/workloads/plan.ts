// The controller's decisions, as one pure function: from what is known to what to do.

import { TIMINGS } from "../../core/timings";
import type { Member, Moves, Situation } from "./census";
import { census, isUnsure } from "./census";
import { planDaemons } from "./daemons";
import type { Progress } from "./record";
import { remembered } from "./record";
import { planReplicated } from "./replicated";
import { statusOf } from "./status";

export interface Plan extends Pick<Moves, "start" | "stop" | "needsNodes"> {
  progress: Progress;
  /** When to look again, should nothing be heard. */
  wakeAt: number;
}

export function plan(situation: Situation): Plan {
  const { workload, progress: before, sites, now } = situation;
  const members = census(situation);
  const moves = movesOf(situation, members);
  const lacksRoom = moves.unplaced !== undefined;
  const servesAlone =
    members.some(({ available }) => available) && members.every(({ current }) => current);
  const { status, advance, deadline } = statusOf(situation, members, moves);
  const progress: Progress = {
    ...{ status, advance, resyncAt: before.resyncAt },
    stable: servesAlone ? workload.versions[0].id : before.stable,
    setbacks: remembered(before.setbacks, now),
    awaits: lacksRoom ? ["nodes", "room"] : workload.kind === "DaemonSet" ? ["nodes"] : [],
    stuckSince: lacksRoom ? (before.stuckSince ?? now) : undefined,
  };
  const times = [
    deadline,
    ...members.map(({ changesAt }) => changesAt),
    ...[before, ...sites].flatMap(({ setbacks }) => setbacks.map(({ until }) => until)),
    ...sites.flatMap(({ silentSince, failingSince }) => [
      silentSince && silentSince + (workload.versions[0].patienceMs ?? 0),
      failingSince && now + Math.max(TIMINGS.firstBackOff, patiently(failingSince, now)),
    ]),
  ];
  const wakeAt = times.reduce<number>(
    (first, at = 0) => (at > now ? Math.min(first, at) : first),
    before.resyncAt,
  );
  return { start: moves.start, stop: moves.stop, needsNodes: moves.needsNodes, progress, wakeAt };
}

function movesOf(situation: Situation, members: Member[]): Moves {
  const { deleted, kind } = situation.workload;
  if (!deleted) return (kind === "DaemonSet" ? planDaemons : planReplicated)(situation, members);
  const unsure = new Set(situation.sites.filter(isUnsure).map(({ node }) => node));
  return {
    desired: 0,
    minimum: 0,
    start: [],
    stop: members.filter(({ node }) => !unsure.has(node)),
  };
}

/** How long to wait before another look at what has not changed since `since`. */
export function patiently(since: number, now: number): number {
  return Math.min(Math.max(0, now - since) / 10, 30_000);
}
