// Pools and reservations for the nodes that have certain labels.

import { readFileSync } from "node:fs";
import * as z from "zod";
import { Location } from "../core/location";
import type { Requirement } from "../core/pod/schema";
import { requirementsOf } from "../core/selectors";
import { reasonOf, UsageError } from "../host/errors";
import { labels, portRange } from "../manifest/fields";
import { type PortSettings, reservation } from "../manifest/kubernetes/node";
import { poolName } from "../manifest/kubernetes/port-requests";
import { parseDocuments } from "../manifest/parse/documents";
import { readText } from "../manifest/parse/text";

const nodeSelector = labels.nullish().transform((each) => requirementsOf(each ?? {}));

const rulesSchema = z.strictObject({
  pools: z.array(z.strictObject({ name: poolName, ports: portRange, nodeSelector })).default([]),
  reservations: z.array(reservation.extend({ nodeSelector })).default([]),
});
export type PortRules = z.output<typeof rulesSchema>;

export function readPortRules(file: string | undefined): PortRules {
  if (!file) return rulesSchema.parse({});
  let bytes: Buffer;
  try {
    bytes = readFileSync(file);
  } catch (error) {
    throw new UsageError(`cannot read ${file}: ${reasonOf(error)}`);
  }
  const [document, another] = parseDocuments(readText(bytes), file);
  if (another) throw new Location(another).invalid("must be in one document with the rest");
  const where = document ? new Location(document) : Location.of({}, file);
  return where.parse(rulesSchema, document?.value ?? {});
}

/** Of two pools with one name, the first counts. */
export function settingsBy(
  { pools, reservations }: PortRules,
  applies: (selector: Requirement[]) => boolean,
): PortSettings {
  const own = pools.filter((each) => applies(each.nodeSelector)).reverse();
  const reserved = reservations.filter((each) => applies(each.nodeSelector));
  return {
    portPools: Object.fromEntries(own.map(({ name, ports }) => [name, ports])),
    reservedPorts: reserved.map(({ nodeSelector: _, ...rest }) => rest),
  };
}
