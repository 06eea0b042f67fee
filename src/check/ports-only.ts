// A check of ports alone. Where a pod may go still decides whom it meets, but never refuses it.

import type { Workload } from "../core/pod/workload";
import type { Objection } from "../core/rules/rule";
import type { Host } from "./host-kinds";
import { mayUse } from "./plan";

export function forPortsAlone(workload: Workload, hosts: readonly Host[]): Workload {
  const demand = { ...workload.demand, resources: {} };
  const candidates = hosts.filter(
    ({ occupancy }) => occupancy.node.name === (demand.nodeName ?? occupancy.node.name),
  );
  if (workload.replication === "everyNode" || candidates.some((host) => mayUse(demand, host)))
    return { ...workload, demand };
  const anywhere = {
    nodeSelector: undefined,
    nodeTerms: undefined,
    tolerations: [{ key: "", effect: "" }],
  };
  return { ...workload, demand: { ...demand, ...anywhere } };
}

export function isAboutPorts({ reason }: Objection): boolean {
  return reason === "HostPortConflict" || reason === "PortRangeExhausted";
}
