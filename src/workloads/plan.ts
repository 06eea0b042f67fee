// The controller's decisions, as one pure function: from what is known to what to do.

import { CONFIG_MISSING, describeWait } from "../core/ledger/config";
import type { Rejection } from "../core/pod/schema";
import { TIMINGS } from "../core/timings";
import { lacksBundle } from "./config";
import { planDaemons } from "./daemons";
import { type Progress, recentBackoffs } from "./record";
import {
  type Actions,
  cannotStop,
  listReplicas,
  lostAfter,
  type PlanInput,
  type ReplicaState,
} from "./replicas";
import { planReplicated } from "./replicated";
import { statusOf } from "./status";
import { planStrays } from "./strays";

export interface Plan extends Pick<Actions, "start" | "stop" | "needsNodes" | "clash"> {
  progress: Progress;
  /** When to look again, should nothing be heard. */
  wakeAt: number;
}

export function plan(input: PlanInput): Plan {
  const { workload, progress: before, nodeReplicas, now } = input;
  const members = listReplicas(input);
  const { adopt, frozen, trouble } = planStrays(input, members);
  const waits = whyItWaits(input);
  const planned = waits ? actionsWithoutConfig(input, members) : actionsOf(input, members);
  const actions = frozen ? { ...planned, start: adopt, stop: [] } : planned;
  const lacksRoom = actions.unplaced !== undefined;
  const awaitsHosts = workload.kind === "DaemonSet" || nodeReplicas.some(({ silent }) => silent);
  const servesAlone =
    members.some(({ available }) => available) && members.every(({ current }) => current);
  const told = { ...actions, unplaced: withHolder(input, members, actions.unplaced) };
  const { status, advance, deadline } = statusOf(input, members, told, waits ?? trouble);
  const progress: Progress = {
    ...{ status, advance, resyncAt: before.resyncAt, appliedAt: before.appliedAt },
    config: before.config,
    stable: servesAlone ? workload.versions[0].id : before.stable,
    backoffs: recentBackoffs(before.backoffs, now),
    awaits: lacksRoom ? ["nodes", "room"] : awaitsHosts ? ["nodes"] : [],
    stuckSince: lacksRoom ? (before.stuckSince ?? now) : undefined,
  };
  const times = [
    deadline,
    ...members.map(({ changesAt }) => changesAt),
    ...[before, ...nodeReplicas].flatMap(({ backoffs }) => backoffs.map(({ until }) => until)),
    ...nodeReplicas.map((onNode) => lostAfter(onNode, workload.versions[0], input)),
    ...nodeReplicas.map(
      ({ failingSince }) =>
        failingSince && now + Math.max(TIMINGS.firstBackOff, recheckDelay(failingSince, now)),
    ),
    // An outage that is only suspected ends without any message.
    input.outage && now < input.outage.since + 2 * TIMINGS.silence
      ? now + TIMINGS.retry
      : undefined,
  ];
  const wakeAt = times.reduce<number>(
    (first, at = 0) => (at > now ? Math.min(first, at) : first),
    before.resyncAt,
  );
  // Asking for the nodes is also how it comes to hear of their changes.
  const needsNodes = !input.nodes && (actions.needsNodes || awaitsHosts);
  const { start, stop, clash } = actions;
  return { start, stop, clash, needsNodes, progress, wakeAt };
}

function withHolder(
  { named, workload }: PlanInput,
  members: readonly ReplicaState[],
  unplaced: Rejection | undefined,
): Rejection | undefined {
  if (!named || !unplaced) return unplaced;
  const { holder, sentence } = named;
  const own = members.find(
    ({ name }) => name === holder.name && holder.namespace === workload.namespace,
  );
  const hint = own?.current
    ? ", its own replica: add a node, or have the port picked"
    : ", its own old replica: set maxUnavailable to 1 and maxSurge to 0, so that the old one stops first";
  return { ...unplaced, message: `${unplaced.message}; ${sentence}${own ? hint : ""}` };
}

function whyItWaits({ workload, progress: { config } }: PlanInput): Rejection | undefined {
  if (!config?.waits && !lacksBundle(workload.versions[0])) return undefined;
  return { reason: CONFIG_MISSING, message: `a new replica ${describeWait(config?.waits)}` };
}

/** The current version cannot start, so nothing is stopped to make way for it. */
function actionsWithoutConfig(input: PlanInput, members: ReplicaState[]): Actions {
  const { workload } = input;
  const policy = { ...workload.policy, paused: true, strategy: "OnDelete" } as const;
  const actions = actionsOf({ ...input, workload: { ...workload, policy } }, members);
  const start = actions.start.filter(({ version }) => version.id !== workload.versions[0].id);
  return { ...actions, start };
}

function actionsOf(input: PlanInput, members: ReplicaState[]): Actions {
  const { deleted, kind } = input.workload;
  if (!deleted) return (kind === "DaemonSet" ? planDaemons : planReplicated)(input, members);
  const unsure = new Set(input.nodeReplicas.filter(cannotStop).map(({ node }) => node));
  return {
    desired: 0,
    minimum: 0,
    start: [],
    stop: members.filter(({ node }) => !unsure.has(node)),
  };
}

/** How long to wait before another look at what has not changed since `since`. */
export function recheckDelay(since: number, now: number): number {
  return Math.min(Math.max(0, now - since) / 10, 30_000);
}
