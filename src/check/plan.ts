import { spend } from "../core/budget";
import type { NodeSettings } from "../core/node";
import { claimCount } from "../core/pod/demand";
import { isFinished, type PodName } from "../core/pod/record";
import type { Demand } from "../core/pod/schema";
import { withNames } from "../core/pod/submission";
import {
  describeTemplate,
  type PodTemplate,
  replicaNames,
  requireRequestWithin,
  suffixed,
} from "../core/pod/template";
import { affinity } from "../core/rules/affinity";
import { cordon } from "../core/rules/cordon";
import { STANDARD_RESOURCES } from "../core/rules/resources";
import { taints } from "../core/rules/taints";
import { isPinned } from "./constraints";
import { type Host, newHost } from "./host-kinds";

export interface Planned extends PodName {
  template: PodTemplate;
  generateName?: boolean;
  createdAt?: number;
  host?: Host;
  /** Set on a workload's first pod, which carries its warnings. */
  first: boolean;
}

export function chooseHosts(
  described: readonly NodeSettings[],
  templates: readonly PodTemplate[],
  blankNodes: number,
  warnings: string[],
): { hosts: Host[]; sizeKnown: boolean } {
  const named = new Set(
    templates.flatMap(({ demand, phase }) => (isFinished(phase) ? [] : (demand.nodeName ?? []))),
  );
  const hosts = [
    ...described.map((node) => newHost(asTheSchedulerReads(node))),
    ...Array.from({ length: blankNodes }, (_, index) =>
      newHost({ name: `blank-${index + 1}` }, true),
    ),
  ];
  if (hosts.length === 0 && named.size === 0)
    return { hosts: [newHost({}, true)], sizeKnown: false };
  for (const { name = "" } of described) named.delete(name);
  const asked = new Set(templates.flatMap(({ demand, given }) => (given ? [] : demand.nodeName)));
  if (described.length === 0)
    return { hosts: [...[...named].map((name) => newHost({ name })), ...hosts], sizeKnown: true };
  for (const name of named)
    if (asked.has(name))
      warnings.push(`node ${name} is named but not described, so only its ports are judged`);
  return { hosts, sizeKnown: true };
}

/**
 * A kubelet can leave out one standard resource, and the scheduler then takes it for zero. So a
 * Node that lists all but one is read that way too; one that lists fewer is a sketch.
 */
function asTheSchedulerReads(node: NodeSettings): NodeSettings {
  const { allocatable = {} } = node;
  const [missing, ...others] = STANDARD_RESOURCES.filter(
    (name) => !Object.hasOwn(allocatable, name),
  );
  return missing && others.length === 0
    ? { ...node, allocatable: { ...allocatable, [missing]: "0" } }
    : node;
}

export function plan(
  templates: readonly PodTemplate[],
  hosts: readonly Host[],
  sizeKnown: boolean,
  offline: boolean,
  warnings: string[],
): Planned[] {
  const pods: Planned[] = [];
  let claims = 0;
  for (const template of templates) {
    const { namespace, createdAt, generateName, demand } = template;
    const copies = copiesOf(template, hosts, sizeKnown);
    claims += copies.length * claimCount(demand);
    requireRequestWithin(pods.length + copies.length, claims, offline);
    copies.forEach((copy, index) => {
      pods.push({ template, namespace, createdAt, generateName, first: index === 0, ...copy });
    });
    if (copies.length > 0) continue;
    warnings.push(
      ...template.warnings.map((warning) => `${describeTemplate(template)}: ${warning}`),
    );
    if (template.replication === "everyNode")
      warnings.push(`${describeTemplate(template)} matches no node`);
  }
  let seed = 0;
  return withNames(pods, () => `${seed++}`);
}

function copiesOf(
  template: PodTemplate,
  hosts: readonly Host[],
  sizeKnown: boolean,
): { name: string; host?: Host }[] {
  const { replication, podName, demand, replicas } = template;
  if (replication === "everyNode" && sizeKnown && demand.nodeName === undefined) {
    spend(5 * hosts.length);
    return hosts
      .filter((host) => mayUse(demand, host))
      .map((host) => ({ name: suffixed(podName, host.occupancy.node.name ?? ""), host }));
  }
  if (judgedOnce(template, sizeKnown)) return replicas > 0 ? [{ name: podName }] : [];
  return replicaNames(template).map((name) => ({ name }));
}

/** Whatever else is on the node. */
export function mayUse(demand: Demand, { occupancy }: Host): boolean {
  return [cordon, taints, affinity].every(
    (rule) => rule({ demand, effort: 1, scheduled: true }, occupancy).length === 0,
  );
}

export function judgedOnce({ replication, demand }: PodTemplate, sizeKnown: boolean): boolean {
  return replication === "spread" && !sizeKnown && !isPinned(demand);
}
