// A Service's fixed nodePort is open on every node, and the cluster gives each number out once.

import type { Reservation } from "../node";
import { DEFAULT_SOURCE } from "../pod/origin";
import { keyOf } from "../pod/record";
import { toResult } from "../pod/result";
import { type Claimant, describeTemplate, type PodTemplate } from "../pod/template";
import { describeHold } from "../rules/host-ports";
import { abridge } from "../text";
import type { Conflict, Result } from "../values";
import { describeClaim } from "./claim";
import { PortIndex } from "./port-index";

export interface NodePorts extends Claimant {
  /** The cluster has it already. */
  given?: boolean;
}

export interface JudgedServices {
  /** For every node. Each is named by `reservationName`. */
  reservations: Reservation[];
  refused: { service: NodePorts; result: Result }[];
}

export function reservationName(service: NodePorts): string {
  return `a nodePort of ${describeTemplate(service)}`;
}

/** A later version of a Service takes the place of the cluster's, and of an earlier one in its file. */
function latestOf(services: readonly NodePorts[]): NodePorts[] {
  const written = new Set(services.flatMap((each) => (each.given ? [] : keyOf(each))));
  const versions = services
    .filter((each) => !each.given || !written.has(keyOf(each)))
    .map((each) => [`${keyOf(each)} ${each.given || each.where.document.file}`, each] as const);
  return [...new Map(versions).values()];
}

/** `running` are the pods that hold their ports already. */
export function judgeNodePorts(
  services: readonly NodePorts[],
  running: readonly PodTemplate[],
): JudgedServices {
  const judged: JudgedServices = { reservations: [], refused: [] };
  if (services.length === 0) return judged;
  const latest = latestOf(services);
  const pods = running.reduce(
    (index, pod, serial) => index.with(serial, pod.demand.claims, pod),
    new PortIndex<PodTemplate>(),
  );
  const taken = new Map<number, NodePorts>();
  for (const service of latest.sort((a, b) => Number(b.given ?? 0) - Number(a.given ?? 0))) {
    const { namespace, name } = service;
    const ports = service.claimLocations.map(({ claim }) => claim);
    const conflicts = ports.flatMap((claim): Conflict | [] => {
      const other = taken.get(claim.hostPort);
      if (other) return { ...claim, holder: { kind: "Reservation", name: reservationName(other) } };
      const pod = pods.conflicting(claim, 1)[0]?.owner;
      return pod
        ? {
            ...claim,
            holder: {
              kind: "Pod",
              namespace: pod.namespace,
              name: pod.name,
              source: DEFAULT_SOURCE,
            },
          }
        : [];
    });
    if (conflicts.length === 0 || service.given) {
      for (const { hostPort } of ports) taken.set(hostPort, service);
      judged.reservations.push({ name: reservationName(service), claims: ports });
      continue;
    }
    const message = abridge(
      conflicts.map((each) => `nodePort ${describeClaim(each)} is ${describeHold(each.holder)}`),
      5,
      "; ",
    );
    const result = toResult({ namespace, name, state: "Refused", ports, warnings: [] }, [
      { reason: "HostPortConflict", message, conflicts },
    ]);
    judged.refused.push({ service, result });
  }
  return judged;
}
