import { spend } from "../../core/budget";
import { isObject } from "../../core/json";
import type { Location } from "../../core/location";
import type { PodTemplate } from "../../core/pod/template";
import { ANY_ADDRESS, isWildcard, portVariable } from "../../core/ports/claim";
import type { Claim } from "../../core/values";
import { canonicalAddress } from "../fields";
import type { Container, ContainerPort, PodSpec } from "./pod-schema";
import type { PortRequest } from "./port-requests";

interface Scope {
  hostNetwork: boolean;
  requests: ReadonlyMap<string | null | undefined, PortRequest>;
  warnings: string[];
}

/**
 * The host ports that a pod's containers claim, validated as the API server does. Also takes out
 * of `spec` what the ledger fills in for port requests, so that a stored pod reads back unchanged.
 */
export function readContainerPorts(
  spec: PodSpec,
  requests: readonly PortRequest[],
  where: Location,
  warnings: string[],
): PodTemplate["claimLocations"] {
  const byName = new Map(requests.map((request) => [request.name, request]));
  const scope = { hostNetwork: spec.hostNetwork === true, requests: byName, warnings };
  const variables = new Set<unknown>(requests.map(({ name }) => portVariable(name)));
  const claims: PodTemplate["claimLocations"] = [];
  const names = new Set<string>();
  const sharedByContainers = new Set<string>();
  for (const list of ["containers", "initContainers"] as const) {
    for (const [index, container] of (spec[list] ?? []).entries()) {
      const at = where.at(list, index);
      if (names.has(container.name)) throw at.at("name").repeats(`the name ${container.name}`);
      names.add(container.name);
      const init = list === "initContainers";
      const own = readPorts(container, at, scope, init, init ? new Set() : sharedByContainers);
      if (!init || container.restartPolicy === "Always")
        for (const claim of own) claims.push(claim);
      if (variables.size === 0) continue;
      const env = container.env?.filter((entry) => !(isObject(entry) && variables.has(entry.name)));
      container.env = env?.length ? env : undefined;
    }
  }
  return claims;
}

function readPorts(
  container: Container,
  containerLocation: Location,
  scope: Scope,
  init: boolean,
  taken: Set<string>,
): PodTemplate["claimLocations"] {
  const names = new Set<string>();
  return (container.ports ?? []).flatMap((port, index) => {
    const where = containerLocation.at("ports", index);
    const name = port.name || undefined;
    const protocol = port.protocol || "TCP";
    if (name && names.has(name)) throw where.at("name").repeats(`the name ${name}`);
    if (name) names.add(name);
    const request = scope.requests.get(name);
    if (!port.containerPort && !(request && scope.hostNetwork)) {
      throw where.missing("containerPort");
    }
    const own = (scope.hostNetwork && port.containerPort) || 0;
    const hostPort = port.hostPort || own;
    const identity = `${protocol}/${port.hostIP ?? ""}/${request ? name : hostPort}`;
    if ((request || hostPort > 0) && taken.has(identity)) {
      throw where.at("hostPort").repeats(`host port ${request ? name : hostPort}/${protocol}`);
    }
    taken.add(identity);
    if (request) {
      yieldToRequest(container, port, request, where, scope);
      return [];
    }
    if (own > 0 && hostPort !== own && !init) {
      throw where.at("hostPort").invalid("must match containerPort when hostNetwork is true");
    }
    const hostIP = canonicalAddress(port.hostIP) ?? ANY_ADDRESS;
    // The API server lets a sidecar's two numbers differ: one is reserved, the other is bound.
    return [...new Set([hostPort, own])]
      .filter((number) => number > 0)
      .map((number) => {
        const claim: Claim = {
          protocol,
          hostIP,
          hostPort: number,
          count: 1,
          ...(name && { name }),
        };
        return { claim, where: where.at(number === port.hostPort ? "hostPort" : "containerPort") };
      });
  });
}

/** A container port with a request's name gets its number from the request. */
function yieldToRequest(
  container: Container,
  port: ContainerPort,
  request: PortRequest,
  where: Location,
  scope: Scope,
): void {
  const { name, protocols, count } = request;
  if (!protocols.includes(port.protocol || "TCP")) {
    throw where
      .at("protocol")
      .invalid(`must be one that port request ${name} asks for: ${protocols.join(", ")}`);
  }
  spend(container.env?.length ?? 0);
  const echoed = container.env?.some(
    (entry) =>
      isObject(entry) && entry.value === `${port.hostPort}` && entry.name === portVariable(name),
  );
  if (port.hostPort && port.hostPort !== request.hostPort && !echoed) {
    throw where
      .at("hostPort")
      .invalid(`cannot be set, since port request ${name} gives it its number`);
  }
  if (!isWildcard(request.hostIP)) {
    if (port.hostIP && canonicalAddress(port.hostIP) !== request.hostIP) {
      throw where.at("hostIP").invalid(`must be ${request.hostIP}, as in port request ${name}`);
    }
    port.hostIP = undefined;
  }
  port.hostPort = undefined;
  if (scope.hostNetwork) port.containerPort = undefined;
  else if (count > 1 || protocols.length > 1) {
    const message = `forwards only one port and protocol of request ${name}; the rest needs hostNetwork`;
    scope.warnings.push(where.remark(message));
  }
}
