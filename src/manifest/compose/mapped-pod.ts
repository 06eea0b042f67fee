// The pod that stands for a container's published ports.

import type { JsonObject } from "../../core/json";
import type { Location } from "../../core/location";
import { impliedPorts } from "../../core/pod/demand";
import { ANY_ADDRESS, describeRange, widthOf } from "../../core/ports/claim";
import { readTemplate } from "../kubernetes/pod";
import {
  type ContainerPort,
  KIND_ANNOTATION,
  type Metadata,
  PORTS_ANNOTATION,
} from "../kubernetes/pod-schema";
import { isPick, type PortMapping, requireApart, withoutRepeats } from "./ports";

export type MappedPod = ReturnType<typeof readTemplate>;

/** What the engine binds. On the host's network nothing is mapped: the process binds its own port. */
export function boundBy(mappings: readonly PortMapping[], hostNetwork: boolean): PortMapping[] {
  if (hostNetwork)
    return withoutRepeats(
      mappings.map((each) => ({ ...each, hostIP: ANY_ADDRESS, published: each.target })),
    );
  const kept = withoutRepeats(mappings);
  requireApart(kept);
  return kept;
}

export function hostNetworkWarning(where: Location, mappings: readonly PortMapping[]): string {
  const claimed =
    mappings.length > 0 ? "only the container side of its ports is claimed" : "no port is declared";
  return where.remark(`on the host network ${claimed}, so whatever else it binds is not guarded`);
}

export function toPod(
  container: { name: string; image: string },
  mappings: readonly PortMapping[],
  hostNetwork: boolean,
  where: Location,
): MappedPod {
  const { ports, requests } = toPodPorts(mappings);
  const metadata: Metadata = {
    annotations: {
      [KIND_ANNOTATION]: "ComposeService",
      [PORTS_ANNOTATION]: requests.length > 0 ? requests : undefined,
    },
  };
  const template = readTemplate(
    { metadata, spec: { containers: [{ ...container, ports }] } },
    { pod: where, spec: where, metadata: where },
    [],
  );
  const claimLocations = mappings.flatMap(({ protocol, hostIP, published, where }) =>
    published
      ? { claim: { protocol, hostIP, hostPort: published.first, count: widthOf(published) }, where }
      : [],
  );
  if (hostNetwork) template.demand.implied = impliedPorts(template.demand.claims);
  return { ...template, replication: "compose", claimLocations };
}

/** Single ports become container ports; ranges and picks become port requests. */
function toPodPorts(mappings: readonly PortMapping[]): {
  ports: ContainerPort[];
  requests: JsonObject[];
} {
  const ports: ContainerPort[] = [];
  const requests: JsonObject[] = [];
  const names = new Set<string>();
  for (const entry of mappings) {
    const { protocol, published, target } = entry;
    if (!published) continue;
    const hostIP = entry.hostIP === ANY_ADDRESS ? undefined : entry.hostIP;
    if (widthOf(published) === 1) {
      ports.push({ containerPort: target.first, hostPort: published.first, protocol, hostIP });
      continue;
    }
    // Named for the container port, so that a pick keeps its number when other entries change.
    const stem = `${protocol.toLowerCase()}-${target.first}`;
    const name = names.has(stem) ? `${stem}-${names.size}` : stem;
    names.add(name);
    const numbers = isPick(entry)
      ? { pool: describeRange(published) }
      : { hostPort: published.first, count: widthOf(published) };
    requests.push({ name, protocols: [protocol], hostIP, ...numbers });
    if (isPick(entry)) ports.push({ name, containerPort: target.first, protocol });
  }
  return { ports, requests };
}
