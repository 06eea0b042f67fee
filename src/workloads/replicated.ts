// The plan for a Deployment, a ReplicaSet or a ReplicationController.

import { groupBy } from "../core/collections";
import type { Version } from "../core/fleet/schema";
import { amountOf } from "../core/pod/template";
import { choose, isAboutChoice, whyNoNode } from "../placement/choose";
import { activeBackoff } from "./record";
import {
  type Actions,
  cannotStop,
  countOf,
  lostAfter,
  type PlanInput,
  type ReplicaState,
  shapeOf,
  startsPerRound,
} from "./replicas";

/** Ranks for placement, each outweighing all that follow. The last is the node's count of pods. */
const [SHUNNED, PER_ALIKE, PER_REPLICA] = [1e14, 1e10, 1e5];

export function planReplicated(input: PlanInput, members: readonly ReplicaState[]): Actions {
  const {
    workload: { policy, versions },
    progress,
    nodeReplicas,
    now,
  } = input;
  const desired = policy.replicas;
  const strategy = policy.paused ? "OnDelete" : policy.strategy;
  const rolls = strategy === "RollingUpdate";
  const surge = rolls ? amountOf(policy.maxSurge, desired, Math.ceil) : 0;
  const slack = rolls
    ? Math.max(amountOf(policy.maxUnavailable, desired, Math.floor), Number(surge === 0))
    : 0;
  const minimum = Math.max(0, desired - slack);
  const stable = versions.find(({ id }) => id === progress.stable);
  const target = (policy.paused && stable) || versions[0];

  const isLeaving = ({ lost, draining }: ReplicaState): boolean => lost || draining;
  const isNew = ({ current }: ReplicaState): boolean => current || strategy === "OnDelete";
  const isAvailable = ({ available }: ReplicaState): boolean => available;
  const kept = new Set(leastMissedFirst(members));
  const staying = (test: (member: ReplicaState) => unknown = () => true): ReplicaState[] =>
    [...kept].filter((member) => !isLeaving(member) && test(member));
  const unsure = new Set(nodeReplicas.filter(cannotStop).map(({ node }) => node));
  const stop: ReplicaState[] = [];
  const retire = (candidates: readonly ReplicaState[], count: number): void => {
    for (const member of candidates
      .filter(({ node }) => !unsure.has(node))
      .slice(0, Math.max(0, count))) {
      kept.delete(member);
      stop.push(member);
    }
  };

  // Those on a node that does not answer may be gone already, so no other goes in their place.
  const surplus = (some: ReplicaState[], most: number): void =>
    retire(some, countOf(some, ({ node }) => !unsure.has(node)) - most);
  surplus(staying(isNew), desired);
  if (strategy === "Recreate")
    retire(
      // One on a node that takes no replicas could not be started again.
      [...kept].filter(
        (member) => !isNew(member) && !(member.unseen && member.unknown && !member.draining),
      ),
      kept.size,
    );
  if (rolls) {
    const old = (test: (member: ReplicaState) => unknown): ReplicaState[] =>
      staying((member) => !isNew(member) && test(member));
    const unproven = staying((member) => isNew(member) && !member.available);
    retire(
      old(({ available, unknown }) => !available && !unknown),
      staying().length - unproven.length - minimum,
    );
    retire(old(isAvailable), staying(isAvailable).length - minimum);
    const unseen = old(({ unknown, unseen }) => unknown && unseen);
    retire(unseen, staying(isAvailable).length + unseen.length - desired);
    if (staying(isAvailable).length >= desired)
      retire(
        old(({ unknown }) => unknown),
        kept.size,
      );
    retire(unproven, staying().length - desired - surge);
  }
  // A replacement may never get ready. So once it has started, a drain does not wait for it
  // where the old replica does not serve, or where a rollout has its minimum without it.
  const hasMinimum = rolls && !members.every(isNew) && staying(isAvailable).length >= minimum;
  if (staying().length >= desired)
    retire(
      [...kept].filter(
        ({ draining, unknown, ready }) => draining && !unknown && (hasMinimum || !ready),
      ),
      kept.size,
    );
  // Any other goes only once a replacement is available.
  const leaving = [...kept].filter(isLeaving);
  retire(
    leaving,
    staying(isAvailable).length + countOf(leaving, ({ node }) => !unsure.has(node)) - desired,
  );

  const actions: Actions = { desired, minimum, start: [], stop };
  // A stop may be lost, so its room is counted only once its node has confirmed it.
  const active = members.filter((member) => !isLeaving(member));
  const oldRemains =
    members.some((member) => !isNew(member) && !member.lost) ||
    nodeReplicas.some(
      (onNode) =>
        lostAfter(onNode, target, input) > now &&
        Object.keys(onNode.stopping).some((id) => id !== target.id),
    );
  if (strategy === "Recreate" && oldRemains) return actions;

  // While a new version does not get ready, the one that served is kept up to the minimum.
  const fresh = active.filter(isNew);
  const fallback = rolls && stable !== target ? stable : undefined;
  const shortfall = fallback
    ? Math.max(0, minimum - countOf(active, (member) => !isNew(member) || member.available))
    : 0;
  const stalled =
    !members.filter(isNew).every(isAvailable) || activeBackoff(progress.backoffs, target.id, now);
  const room = desired + surge - active.length;
  addStarts(
    actions,
    input,
    active,
    target,
    Math.min(desired - fresh.length, room - (stalled ? shortfall : 0)),
  );
  if (fallback && actions.start.length === 0)
    addStarts(actions, input, active, fallback, Math.min(shortfall, room));
  return actions;
}

/** Those that do not serve, then stand-ins for those that are back, then those that share their node with most others, then the youngest. */
function leastMissedFirst(members: readonly ReplicaState[]): ReplicaState[] {
  const crowding = new Map<ReplicaState, number>();
  for (const group of groupBy(members, ({ node, version }) => `${node} ${version}`).values())
    for (const [index, member] of group.entries()) crowding.set(member, index);
  return members.toSorted(
    (a, b) =>
      Number(a.available) - Number(b.available) ||
      Number(a.ready) - Number(b.ready) ||
      Number(b.standsIn) - Number(a.standsIn) ||
      Number(!a.missing) - Number(!b.missing) ||
      (crowding.get(b) ?? 0) - (crowding.get(a) ?? 0) ||
      b.since - a.since,
  );
}

function addStarts(
  actions: Actions,
  input: PlanInput,
  active: readonly ReplicaState[],
  version: Version,
  count: number,
): void {
  const { nodes, nodeReplicas, progress, now } = input;
  if (count <= 0 || activeBackoff(progress.backoffs, version.id, now)) return;
  actions.needsNodes = !nodes;
  if (!nodes) return;
  const byNode = groupBy(active, ({ node }) => node);
  const shunned = new Set(
    nodeReplicas
      .filter(({ backoffs }) =>
        backoffs.some((each) => each.shunned && each.version === version.id),
      )
      .map(({ node }) => node),
  );
  const options = nodes.map((option) => {
    const own = byNode.get(option.node.name) ?? [];
    const alike = countOf(own, (member) => member.version === version.id);
    return {
      ...option,
      rank:
        option.rank +
        PER_REPLICA * own.length +
        PER_ALIKE * alike +
        SHUNNED * Number(shunned.has(option.node.name)),
    };
  });
  const shape = shapeOf(version, input);
  // It may tolerate the cordon, and would then be moved again and again.
  for (const { node } of nodes)
    if (node.settings.draining) shape.refusedBy[node.name] = ["NodeUnschedulable"];
  const outcomes = choose(
    Array(Math.min(count, startsPerRound(version))).fill(shape),
    options,
    PER_ALIKE + PER_REPLICA + 1,
  );
  if (outcomes.length === 0)
    actions.unplaced ??= {
      reason: "OverBudget",
      message: "finding a node takes too much work; ask for fewer picks",
    };
  for (const outcome of outcomes) {
    if ("node" in outcome) actions.start.push({ node: outcome.node.name, version });
    else if (!actions.unplaced) {
      const [first, ...reasons] = whyNoNode(outcome.reasons, nodes.length);
      // That some nodes were never meant for it is not why it is stuck.
      const { reason } = reasons.find((each) => !isAboutChoice(each.reason)) ?? first;
      actions.unplaced = { ...first, reason };
      const hasOld = (node: string): unknown =>
        byNode.get(node)?.some((each) => each.version !== version.id);
      const node = outcome.clashing.find(hasOld) ?? outcome.clashing.toSorted()[0];
      if (node) actions.clash = { node, claims: version.pod.demand.claims };
    }
  }
}
