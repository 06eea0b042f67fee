import * as z from "zod";
import type { Place } from "../../core/location";
import type { ReadContext, ReadWorkload } from "../context";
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
export function readPortClaim(value: unknown, place: Place, context: ReadContext): ReadWorkload {
  const { metadata, spec } = place.parse(portClaimSchema, value);
  const { ports, ...scheduling } = spec;
  const places = {
    pod: place,
    spec: place.at("spec"),
    metadata: place.at("metadata"),
    requests: place.at("spec", "ports"),
  };
  if (metadata.annotations?.[PORTS_ANNOTATION] != null) {
    throw places.metadata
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
    ...readTemplate(template, places, []),
    ...readIdentity(metadata, places.metadata, context),
    kind: "PortClaim",
  };
}
