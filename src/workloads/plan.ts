// The controller's decisions, as one pure function: from what is known to what to do.

import { TIMINGS } from "../core/timings";
import type { Member, Moves, Situation } from "./census";
import { cannotStop, census, givenUpAt } from "./census";
import { planDaemons } from "./daemons";
import type { Progress } from "./record";
import { remembered } from "./record";
import { planReplicated } from "./replicated";
import { statusOf } from "./status";
import { settle } from "./strays";

export interface Plan extends Pick<Moves, "start" | "stop" | "needsNodes"> {
  progress: Progress;
  /** When to look again, should nothing be heard. */
  wakeAt: number;
}

export function plan(situation: Situation): Plan {
  const { workload, progress: before, sites, now } = situation;
  const members = census(situation);
  const { adopt, frozen, trouble } = settle(situation, members);
  const planned = movesOf(situation, members);
  const moves = frozen ? { ...planned, start: adopt, stop: [] } : planned;
  const lacksRoom = moves.unplaced !== undefined;
  const awaitsHosts = workload.kind === "DaemonSet" || sites.some(({ silent }) => silent);
  const servesAlone =
    members.some(({ available }) => available) && members.every(({ current }) => current);
  const { status, advance, deadline } = statusOf(situation, members, moves, trouble);
  const progress: Progress = {
    ...{ status, advance, resyncAt: before.resyncAt, appliedAt: before.appliedAt },
    stable: servesAlone ? workload.versions[0].id : before.stable,
    setbacks: remembered(before.setbacks, now),
    awaits: lacksRoom ? ["nodes", "room"] : awaitsHosts ? ["nodes"] : [],
    stuckSince: lacksRoom ? (before.stuckSince ?? now) : undefined,
  };
  const times = [
    deadline,
    ...members.map(({ changesAt }) => changesAt),
    ...[before, ...sites].flatMap(({ setbacks }) => setbacks.map(({ until }) => until)),
    ...sites.map((site) => givenUpAt(site, workload.versions[0], situation)),
    ...sites.map(
      ({ failingSince }) =>
        failingSince && now + Math.max(TIMINGS.firstBackOff, patiently(failingSince, now)),
    ),
    // An outage that is only suspected ends without any news.
    situation.outage && now < situation.outage.since + 2 * TIMINGS.silence
      ? now + TIMINGS.retry
      : undefined,
  ];
  const wakeAt = times.reduce<number>(
    (first, at = 0) => (at > now ? Math.min(first, at) : first),
    before.resyncAt,
  );
  // Asking for the nodes is also how it comes to hear of their changes.
  const needsNodes = !situation.nodes && (moves.needsNodes || awaitsHosts);
  return { start: moves.start, stop: moves.stop, needsNodes, progress, wakeAt };
}

function movesOf(situation: Situation, members: Member[]): Moves {
  const { deleted, kind } = situation.workload;
  if (!deleted) return (kind === "DaemonSet" ? planDaemons : planReplicated)(situation, members);
  const unsure = new Set(situation.sites.filter(cannotStop).map(({ node }) => node));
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
