// A check of ports alone. Where a pod may go still decides whom it meets, but never refuses it.

import type { PodTemplate } from "../core/pod/template";
import type { Objection } from "../core/rules/rule";
import type { Host } from "./host-kinds";
import { mayUse } from "./plan";

export function forPortsAlone(template: PodTemplate, hosts: readonly Host[]): PodTemplate {
  const demand = { ...template.demand, resources: {} };
  const candidates = hosts.filter(
    ({ occupancy }) => occupancy.node.name === (demand.nodeName ?? occupancy.node.name),
  );
  if (template.replication === "everyNode" || candidates.some((host) => mayUse(demand, host)))
    return { ...template, demand };
  const anywhere = {
    nodeSelector: undefined,
    nodeTerms: undefined,
    tolerations: [{ key: "", effect: "" }],
  };
  return { ...template, demand: { ...demand, ...anywhere } };
}

export function isAboutPorts({ reason }: Objection): boolean {
  return reason === "HostPortConflict" || reason === "PortRangeExhausted";
}
