// The cluster's nodes as a pod that wants ports would find them.

import { emptyNode, type Occupancy } from "../../core/occupancy";
import { isFinished } from "../../core/pod/record";
import { overlap } from "../../core/ports/claim";
import { affinity } from "../../core/rules/affinity";
import type { Rule } from "../../core/rules/rule";
import { taints } from "../../core/rules/taints";
import { satisfiable } from "../../core/selectors";
import type { Claim } from "../../core/values";
import { type PortSettings, readPortSettings } from "../../manifest/kubernetes/node";
import type { Scheduling } from "../../manifest/kubernetes/pod";
import { PORTS_ANNOTATION } from "../../manifest/kubernetes/pod-schema";
import type { BesideCluster } from "../../protocol/kubernetes";
import type { KubeNode, NodeCache } from "../node-cache";
import type { PodCache } from "../pod-cache";
import { annotated, type KubePod, keyOfPod, portsOf } from "../pods";
import { type PortRules, settingsBy } from "../port-rules";

export interface Site extends Pick<Occupancy, "node"> {
  reserved: Claim[];
  /** Held for now, by what the scheduler cannot see. */
  unseen: Claim[];
  /** What the scheduler can see, with the priority that it takes to have it freed. */
  held: (Claim & { key: string; priority: number })[];
}

export function sitesOf(
  nodes: NodeCache,
  pods: PodCache,
  beside: readonly BesideCluster[],
): Site[] {
  const outside = new Map(beside.map((each) => [each.name, each]));
  const names = nodes.isListed ? nodes.all.keys() : new Set([...pods.nodes(), ...outside.keys()]);
  return Array.from(names, (name) => siteOf(name, nodes, pods, outside.get(name)));
}

export function siteOf(
  name: string,
  nodes: NodeCache,
  pods: PodCache,
  beside: BesideCluster | undefined,
): Site {
  const site = blankSite(nodes.settingsOf(name));
  const node = nodes.all.get(name);
  const live = pods.podsOn(name).filter(({ status }) => !isFinished(status?.phase));
  return {
    ...site,
    node: {
      name,
      labels: node && (node.metadata?.labels ?? {}),
      taints: taintsOf(node),
      pools: { ...site.node.pools, ...beside?.pools },
    },
    reserved: [...site.reserved, ...(beside?.reserved ?? [])],
    unseen: [...(beside?.held ?? []), ...live.flatMap(undeclaredOf)],
    held: live.flatMap(heldBy),
  };
}

const HELD = new WeakMap<KubePod, Site["held"]>();

function heldBy(pod: KubePod): Site["held"] {
  const priority = pod.metadata?.deletionTimestamp ? Number.NEGATIVE_INFINITY : pod.spec?.priority;
  const held =
    HELD.get(pod) ??
    portsOf(pod).claims.map(({ protocol, hostIP, hostPort, count }) => ({
      protocol,
      hostIP,
      hostPort,
      count,
      key: keyOfPod(pod),
      priority: priority ?? 0,
    }));
  HELD.set(pod, held);
  return held;
}

/** A node that an autoscaler may add for the pod. */
export function siteToCome(rules: PortRules, { nodeSelector = [] }: Scheduling): Site {
  return blankSite(settingsBy(rules, (selector) => satisfiable([...selector, ...nodeSelector])));
}

function blankSite(settings: PortSettings): Site {
  const { pools, reservations = [] } = readPortSettings(settings);
  const reserved = reservations.flatMap(({ claims }) => claims);
  return { node: { pools }, reserved, unseen: [], held: [] };
}

function taintsOf(node: KubeNode | undefined): Site["node"]["taints"] {
  const cordon = { key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" };
  const all = [...(node?.spec?.taints ?? []), ...(node?.spec?.unschedulable ? [cordon] : [])];
  return all.map((taint) => ({ value: "", ...taint }));
}

const UNDECLARED = new WeakMap<KubePod, Claim[]>();

/** The claims that are in its annotation alone. */
export function undeclaredOf(pod: KubePod): Claim[] {
  if (!pod.spec?.hostNetwork) return [];
  const known = UNDECLARED.get(pod);
  if (known) return known;
  const declared = portsOf(annotated(pod, { [PORTS_ANNOTATION]: undefined })).claims;
  const covered = (claim: Claim): number =>
    declared.reduce((sum, each) => sum + (overlap(each, claim)?.count ?? 0), 0);
  const claims = portsOf(pod).claims.filter((claim) => covered(claim) < claim.count);
  UNDECLARED.set(pod, claims);
  return claims;
}

const NO_DEMAND = { claims: [], picks: [], resources: {} };
const EMPTY = emptyNode({});

function meets(rule: Rule, pod: Scheduling, { node }: Site): boolean {
  const candidate = { demand: { ...NO_DEMAND, ...pod }, effort: 1, scheduled: true };
  return rule(candidate, { ...EMPTY, node }).length === 0;
}

export function isSelected({ nodeName, nodeSelector, nodeTerms }: Scheduling, site: Site): boolean {
  if (nodeName) return nodeName === site.node.name;
  return !(nodeSelector || nodeTerms) || meets(affinity, { nodeSelector, nodeTerms }, site);
}

export function isTolerated({ tolerations }: Scheduling, site: Site): boolean {
  return !site.node.taints?.length || meets(taints, { tolerations }, site);
}

export function clash(some: readonly Claim[], others: readonly Claim[]): boolean {
  return some.some((one) => others.some((other) => overlap(one, other)));
}
