// The plan for a DaemonSet.

import { finishes } from "../core/budget";
import { groupBy } from "../core/collections";
import { isSilent } from "../core/fleet/outage";
import type { Version } from "../core/fleet/schema";
import type { Summary } from "../core/fleet/summary";
import { NO_KUBELET } from "../core/ledger/hosting";
import { emptyNode } from "../core/occupancy";
import { amountOf } from "../core/pod/template";
import { affinity } from "../core/rules/affinity";
import { NO_AGENT } from "../core/rules/agent";
import { nodeName } from "../core/rules/node-name";
import { taints } from "../core/rules/taints";
import { abridge } from "../core/text";
import { choose, whyNoNode } from "../placement/choose";
import { noReplicasOn } from "./record";
import {
  type Actions,
  cannotStop,
  countOf,
  type PlanInput,
  type ReplicaState,
  shapeOf,
  startsPerRound,
} from "./replicas";

export function planDaemons(input: PlanInput, members: readonly ReplicaState[]): Actions {
  const {
    workload: {
      policy,
      versions: [version],
    },
    nodes,
  } = input;
  const actions: Actions = { desired: 0, minimum: 0, start: [], stop: [], misplaced: 0 };
  if (!nodes) return { ...actions, needsNodes: true };
  const nodeReplicas = new Map(input.nodeReplicas.map((onNode) => [onNode.node, onNode]));
  const options = new Map(nodes.map((option) => [option.node.name, option]));
  const byNode = groupBy(members, ({ node }) => node);
  const stop = (some: readonly ReplicaState[]): void => {
    for (const member of some)
      if (!cannotStop(nodeReplicas.get(member.node) ?? noReplicasOn(""))) actions.stop.push(member);
  };

  const matching: [node: string, own: ReplicaState[]][] = [];
  for (const name of [...new Set([...options.keys(), ...byNode.keys()])].sort()) {
    const own = byNode.get(name) ?? [];
    if (belongsOn(version, options.get(name)?.node, own.length > 0)) matching.push([name, own]);
    else stop(own);
  }
  const hosts = matching.filter(([name, own]) => own.length > 0 || options.get(name)?.node.kubelet);
  // With no host among them, it is not done, and has to say why.
  const covered = hosts.length > 0 ? hosts : matching;
  actions.desired = covered.length;
  actions.misplaced = actions.stop.length;

  const rolls = policy.strategy === "RollingUpdate";
  const isNew = ({ current }: ReplicaState): boolean => current || !rolls;
  const surge = rolls ? amountOf(policy.maxSurge, covered.length, Math.ceil) : 0;
  const slack = surge > 0 ? 0 : amountOf(policy.maxUnavailable, covered.length, Math.ceil);
  actions.minimum = Math.max(0, covered.length - slack);
  // A host that is off holds up no other, unless it may be the new version that took it down.
  const isOutOfReach = ([name, own]: [string, ReplicaState[]]): boolean => {
    const [onNode = noReplicasOn(name), node] = [nodeReplicas.get(name), options.get(name)?.node];
    const away = onNode.silent || (node && (isSilent(node) || node.behind || !node.kubelet));
    return Boolean(away) && !onNode.pending && !own.some(({ current }) => current);
  };
  const unavailable = covered.filter(([, own]) => !own.some(({ available }) => available));
  let mayStop = slack - countOf(unavailable, (each) => !isOutOfReach(each));
  let maySurge = surge - countOf(covered, ([, own]) => own.some(isNew) && !own.every(isNew));

  const lacking: string[] = [];
  for (const [name, own] of covered) {
    // What a silent host runs may well be serving.
    if (own.some(({ unknown }) => unknown) || (own.length > 0 && nodeReplicas.get(name)?.held))
      continue;
    const [fresh, ...extra] = own
      .filter(isNew)
      .sort((a, b) => Number(b.available) - Number(a.available));
    const old = own.filter((member) => !isNew(member));
    const serves = old.some(({ available }) => available);
    stop(extra);
    if (own.length === 0) {
      if (Object.keys(nodeReplicas.get(name)?.stopping ?? {}).length === 0) lacking.push(name);
    } else if (!serves || fresh?.available || (!fresh && mayStop-- > 0)) stop(old);
    else if (!fresh && maySurge-- > 0) lacking.push(name);
  }

  const shape = shapeOf(version, input);
  const refusals: [node: string, reason: string][] = [];
  for (const name of lacking) {
    const option = options.get(name);
    if (!option || actions.start.length >= startsPerRound(version)) continue;
    const [outcome = { reasons: { OverBudget: 1 }, clashing: [] }] = choose([shape], [option]);
    if ("node" in outcome) actions.start.push({ node: name, version });
    else refusals.push([name, whyNoNode(outcome.reasons, 1)[0].reason]);
  }
  const where = abridge(
    refusals.map(([name, reason]) => `${name} (${reason})`),
    5,
  );
  const [[, reason] = []] = refusals;
  const known = [NO_KUBELET, NO_AGENT].find((each) => each.reason === reason);
  const advice = known ? `: ${known.message}` : "";
  const [node] = refusals.find(([, each]) => each === "HostPortConflict") ?? [];
  return {
    ...actions,
    clash: node === undefined ? undefined : { node, claims: version.pod.demand.claims },
    unplaced: reason ? { reason, message: `it cannot start on ${where}${advice}` } : undefined,
  };
}

/** As in Kubernetes, a `NoSchedule` taint keeps a daemon out, and removes none. Nor does a gap in the view, or labels that were lost. */
function belongsOn(
  { pod: { demand } }: Version,
  node: Summary | undefined,
  isThere: boolean,
): boolean {
  if (!node || node.skipped === "NodeTooLarge") return isThere;
  const on = emptyNode({
    ...node.settings,
    labels: node.settings.labels ?? (isThere ? undefined : {}),
  });
  let belongs = isThere;
  finishes(() => {
    belongs = [taints, affinity, nodeName].every(
      (rule) => rule({ demand, effort: 1, scheduled: !isThere }, on).length === 0,
    );
  });
  return belongs;
}
