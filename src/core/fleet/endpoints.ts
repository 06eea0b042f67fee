// Where the ready pods can be reached.

import { isObject } from "../json";
import type { PodRow } from "../ledger/draft";
import { isReadyByGrant } from "../ledger/replicas";
import type { Ledger } from "../ledger/state";
import { healthOf } from "../pod/health";

import { originOf } from "../pod/origin";
import { claimsOf, leaseEnd } from "../pod/record";
import type { Requirement } from "../pod/schema";
import { matchesLabels } from "../selectors";
import type { Allocation, Endpoint } from "../values";

export interface EndpointFilter {
  labelSelector?: Requirement[];
  namespace?: string;
  /** The name of a port, or its number on the host. Other ports are left out. */
  port?: string;
}

/** With `selfDeclared`, its labels are on the word of a role that is not trusted with the fleet. */
export type KnownEndpoint = Endpoint & { selfDeclared?: true };

/** Undefined unless the pod was ready when its host last spoke. */
export function endpointOf(ledger: Ledger, row: PodRow): KnownEndpoint | undefined {
  const { record, status } = row;
  const reportedReady =
    record.state === "Running" && !record.ending && status && healthOf(JSON.parse(status)).ready;
  // A cluster's pod that is only granted may never exist.
  const isGranted = !originOf(record.source).ownNames && isReadyByGrant(ledger, record);
  return reportedReady || isGranted ? whereabouts(ledger, row) : undefined;
}

/** A port without a name goes by its number. */
export function allocationOf(ledger: Ledger, row: PodRow): Allocation {
  const { namespace, name, uid, node, address, ports } = whereabouts(ledger, row);
  const numbers = ports.map(({ name, hostPort }) => [name ?? `${hostPort}`, hostPort]);
  const pod = { namespace, name, uid, node, address, ports: Object.fromEntries(numbers) };
  return { kind: "Allocation", ...pod, expiresAt: leaseEnd(row.record) };
}

function whereabouts(ledger: Ledger, { record, manifest }: PodRow): KnownEndpoint {
  const { metadata, spec } = JSON.parse(manifest);
  const names = new Map<string, unknown>(
    [spec?.containers ?? [], spec?.initContainers ?? []]
      .flat()
      .flatMap((container) => container.ports ?? [])
      .map(({ name, protocol, hostPort, containerPort }) => [
        `${hostPort || (spec.hostNetwork && containerPort)}/${protocol || "TCP"}`,
        name,
      ]),
  );
  const ports = claimsOf(record).map((claim) => {
    const name = claim.name ?? names.get(`${claim.hostPort}/${claim.protocol}`);
    return name && typeof name === "string" ? { ...claim, name } : claim;
  });
  const labels = Object.entries(isObject(metadata?.labels) ? metadata.labels : {}).map(
    ([key, value]) => [key, typeof value === "string" ? value : JSON.stringify(value)],
  );
  const { namespace, name, uid } = record;
  const { name: node = "", address } = ledger.occupancy.node;
  const selfDeclared = record.author ? true : undefined;
  return {
    namespace,
    name,
    uid,
    node,
    address,
    labels: Object.fromEntries(labels),
    ports,
    selfDeclared,
  };
}

/** The endpoint as the filter leaves it, if at all. */
export function narrowed(
  endpoint: Endpoint,
  { labelSelector = [], namespace, port }: EndpointFilter,
): Endpoint[] {
  if (
    (namespace && namespace !== endpoint.namespace) ||
    !matchesLabels(labelSelector, endpoint.labels)
  )
    return [];
  const ports = endpoint.ports.filter(
    ({ name, hostPort }) => !port || name === port || `${hostPort}` === port,
  );
  return port && ports.length === 0 ? [] : [{ ...endpoint, ports }];
}
