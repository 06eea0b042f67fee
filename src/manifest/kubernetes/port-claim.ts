import * as z from "zod";
import type { Location } from "../../core/location";
import type { PodTemplate } from "../../core/pod/template";
import type { ReadContext } from "../context";
import { readIdentity, readTemplate } from "./pod";
import { KIND_ANNOTATION, metadataSchema, PORTS_ANNOTATION, schedulingFields } from "./pod-schema";
import { portRequestsSchema } from "./port-requests";

export const portClaimSchema = z.looseObject({
  metadata: metadataSchema,
  spec: z.strictObject({
    ports: portRequestsSchema.min(1, "must list a port request"),
    ...schedulingFields,
  }),
});

/** In the ledger a claim is a pod without containers, with its requests in the annotation. */
export function readPortClaim(value: unknown, where: Location, context: ReadContext): PodTemplate {
  const { metadata, spec } = where.parse(portClaimSchema, value);
  const { ports, ...scheduling } = spec;
  const locations = {
    pod: where,
    spec: where.at("spec"),
    metadata: where.at("metadata"),
    requests: where.at("spec", "ports"),
  };
  if (metadata.annotations?.[PORTS_ANNOTATION] != null) {
    throw locations.metadata
      .at("annotations", PORTS_ANNOTATION)
      .invalid("is for pods; a PortClaim has spec.ports");
  }
  const annotations = {
    ...metadata.annotations,
    [KIND_ANNOTATION]: "PortClaim",
    [PORTS_ANNOTATION]: ports,
  } as const;
  const template = {
    metadata: { ...metadata, annotations },
    spec: { containers: [], ...scheduling },
  };
  return {
    ...readTemplate(template, locations, []),
    ...readIdentity(metadata, locations.metadata, context),
    kind: "PortClaim",
  };
}
