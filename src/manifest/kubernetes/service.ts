import * as z from "zod";
import { type JsonObject, objectAt } from "../../core/json";
import { LIMITS } from "../../core/limits";
import type { Location } from "../../core/location";
import { ANY_ADDRESS, LAST_PORT } from "../../core/ports/claim";
import type { NodePorts } from "../../core/ports/node-ports";
import type { ReadContext } from "../context";
import { protocol, wholeNumber } from "../fields";

const port = wholeNumber(0, LAST_PORT).nullish();
const serviceSchema = z.looseObject({
  metadata: z.looseObject({ name: z.string().max(253), namespace: z.string().max(253).nullish() }),
  spec: z.looseObject({
    ports: z
      .array(z.looseObject({ nodePort: port, protocol: protocol.nullish() }))
      .max(LIMITS.claimsPerPod)
      .nullish(),
    healthCheckNodePort: port,
  }),
});

/** Undefined if it leaves the numbers to Kubernetes. */
export function readNodePorts(
  value: JsonObject,
  where: Location,
  context: ReadContext,
): NodePorts | undefined {
  const { ports, healthCheckNodePort } = objectAt(value.spec);
  if (!healthCheckNodePort && !(Array.isArray(ports) && ports.some((each) => each?.nodePort)))
    return undefined;
  const { metadata, spec } = where.parse(serviceSchema, value);
  const written = [
    ...(spec.ports ?? []).map(
      (each, index) => [each.nodePort, each.protocol, ["ports", index, "nodePort"]] as const,
    ),
    [spec.healthCheckNodePort, "TCP", ["healthCheckNodePort"]] as const,
  ];
  const claimLocations = written.flatMap(([hostPort, protocol, path]) =>
    hostPort
      ? {
          claim: { protocol: protocol ?? "TCP", hostIP: ANY_ADDRESS, hostPort, count: 1 },
          where: where.at("spec", ...path),
        }
      : [],
  );
  return {
    kind: "Service",
    namespace: metadata.namespace || context.namespace,
    name: metadata.name,
    where,
    claimLocations,
  };
}
