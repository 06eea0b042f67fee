// A workload's status, with the counts and conditions that Kubernetes gives one.

import { NO_KUBELET } from "../core/ledger/hosting";
import type { Rejection } from "../core/pod/schema";
import { abridge, plural, timestamp } from "../core/text";
import type { WorkloadStatus } from "../protocol/schemas";
import { activeBackoff, type Progress } from "./record";
import type { Actions, PlanInput, ReplicaState } from "./replicas";

type Condition = WorkloadStatus["conditions"][number];

export function statusOf(
  input: PlanInput,
  members: readonly ReplicaState[],
  { desired, minimum, unplaced, misplaced }: Actions,
  behind: Rejection | undefined,
): Pick<Progress, "status" | "advance"> & { deadline?: number } {
  const {
    workload: { kind, generation, policy },
    progress,
    nodeReplicas,
    now,
  } = input;
  const counted = kind === "DaemonSet" ? members : members.filter(({ lost }) => !lost);
  // A DaemonSet counts nodes.
  const count = (test: (member: ReplicaState) => boolean): number =>
    new Set(counted.filter(test).map((each) => (kind === "DaemonSet" ? each.node : each))).size;
  const isNew = ({ current }: ReplicaState): boolean => current || policy.strategy === "OnDelete";
  const [ready, available] = [count((each) => each.ready), count((each) => each.available)];
  const updated = count(({ current }) => current);
  const done = count(
    (each) => isNew(each) && each.available && (kind === "DaemonSet" || !each.draining),
  );
  const complete = done === desired && counted.length === desired && !behind;
  const unconfirmed = counted.filter(({ ready, unseen }) => ready && unseen);

  const score = done - count((each) => !isNew(each));
  const last = progress.advance;
  const advanced = last?.generation !== generation || score > last.best;
  const advance =
    complete || policy.paused ? undefined : advanced ? { at: now, generation, best: score } : last;
  const deadline = advance && advance.at + 1000 * policy.progressDeadlineSeconds;

  // A replica that crashes is ready for a moment now and then.
  const trouble = complete
    ? failureAmong(counted)
    : (behind ?? troubleOf(input, members, unplaced));
  const all = plural(desired, "replica");
  const stays = (policy.strategy === "OnDelete" || policy.paused) && updated < count(() => true);
  const nodes = abridge([...new Set(unconfirmed.map(({ node }) => node))], 5);
  const counts = stays
    ? `${available} of ${all} available, and ${updated} updated`
    : `${done} of ${all} updated${nodes ? "" : " and available"}`;
  const tally = nodes
    ? `${counts}; ${unconfirmed.length} could not be confirmed, since no agent reports the pods of ${nodes}`
    : counts;
  const waiting = `${tally}${trouble ? `; ${trouble.message}` : awaited(counted.find((each) => !each.available))}`;
  const condition = (
    type: string,
    holds: boolean | undefined,
    reason: string,
    message: string,
  ): Condition => {
    const status = holds === undefined ? "Unknown" : holds ? "True" : "False";
    const same = progress.status?.conditions.find(
      (each) => each.type === type && each.status === status,
    );
    return {
      type,
      status,
      reason,
      message,
      lastTransitionTime: same?.lastTransitionTime ?? timestamp(now),
    };
  };
  const progressing = (): Condition => {
    if (complete) return condition("Progressing", true, "NewReplicaSetAvailable", tally);
    if (deadline === undefined)
      return condition("Progressing", undefined, "DeploymentPaused", `${tally}; it is paused`);
    return condition(
      "Progressing",
      now < deadline,
      now < deadline ? "ReplicaSetUpdated" : "ProgressDeadlineExceeded",
      waiting,
    );
  };
  const enough = available >= minimum;
  const unavailable = Math.max(0, desired - available);
  const status: WorkloadStatus = {
    observedGeneration: generation,
    replicas: counted.length,
    updatedReplicas: updated,
    readyReplicas: ready,
    availableReplicas: available,
    unavailableReplicas: unavailable,
    terminatingReplicas: nodeReplicas
      .flatMap(({ stopping }) => Object.values(stopping))
      .reduce((a, b) => a + b, 0),
    unconfirmedReplicas: unconfirmed.length || undefined,
    allocatedReplicas:
      nodeReplicas.reduce((sum, each) => sum + (each.allocated ?? 0), 0) || undefined,
    ...(kind === "DaemonSet" && {
      desiredNumberScheduled: desired,
      currentNumberScheduled: count(() => true),
      updatedNumberScheduled: updated,
      numberReady: ready,
      numberAvailable: available,
      numberUnavailable: unavailable,
      numberMisscheduled: misplaced,
    }),
    conditions: [
      condition(
        "Available",
        enough,
        `MinimumReplicas${enough ? "Available" : "Unavailable"}`,
        `${available} available, and ${minimum} must be`,
      ),
      progressing(),
      ...(trouble ? [condition("ReplicaFailure", true, trouble.reason, trouble.message)] : []),
    ],
  };
  return { status, advance, deadline };
}

function failureAmong(members: readonly ReplicaState[]): Rejection | undefined {
  const failing = members.filter(({ waiting }) => waiting);
  const { waiting, name, node, exit } = failing.find(({ current }) => current) ?? failing[0] ?? {};
  const last = exit ? `, after ${exit}` : "";
  return waiting
    ? { reason: waiting, message: `pod ${name} on ${node} is in ${waiting}${last}` }
    : undefined;
}

/** Why it is stuck, if something has gone wrong. */
function troubleOf(
  { workload, progress, nodeReplicas, outage, now }: PlanInput,
  members: readonly ReplicaState[],
  unplaced: Rejection | undefined,
): Rejection | undefined {
  const { id } = workload.versions[0];
  const failure = failureAmong(members);
  if (failure) return failure;
  const backoff = activeBackoff(
    [progress, ...nodeReplicas].flatMap(({ backoffs }) => backoffs),
    id,
    now,
  );
  if (backoff)
    return {
      reason: backoff.reason,
      message: `${backoff.message}; the next try is at ${timestamp(backoff.until)}`,
    };
  const unseen = members.find(({ unseen, readySince }) => unseen && readySince === undefined);
  if (unseen)
    return {
      ...NO_KUBELET,
      message: `pod ${unseen.name} on ${unseen.node} is left as it is, but ${NO_KUBELET.message}, or drain it`,
    };
  if (unplaced) return unplaced;
  const onNode = nodeReplicas.find(
    ({ failingSince, silent, replicas }) => failingSince || (silent && replicas.length > 0),
  );
  const held = nodeReplicas.find(({ held }) => held);
  if (!onNode)
    return (
      held && {
        reason: "NodeBehind",
        message: `node ${held.node} changes nothing until its host is heard, and the ledger knows all of its pods`,
      }
    );
  const excuse =
    outage && !outage.until
      ? "; so are most hosts, and nothing is made up until they are back, drained or deleted"
      : "";
  return onNode.failingSince
    ? { reason: "NodeUnavailable", message: `the ledger of node ${onNode.node} does not answer` }
    : { reason: "NodeSilent", message: `node ${onNode.node} is silent${excuse}` };
}

function awaited(member: ReplicaState | undefined): string {
  return member
    ? `; pod ${member.name} on ${member.node} is not ${member.ready ? "ready for long enough" : "ready"}`
    : "";
}
