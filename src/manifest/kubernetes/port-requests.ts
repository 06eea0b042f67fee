import * as z from "zod";
import { isOverBudget } from "../../core/budget";
import { StatusError } from "../../core/errors";
import type { Location } from "../../core/location";
import { DEFAULT_POOL } from "../../core/node";
import type { PortPick } from "../../core/pod/schema";
import type { PodTemplate } from "../../core/pod/template";
import { ANY_ADDRESS, LAST_PORT, PROTOCOLS, parseRange } from "../../core/ports/claim";
import type { Protocol } from "../../core/values";
import { canonicalAddress, dnsLabel, hostIP, portNumber, protocol, wholeNumber } from "../fields";
import { parseDocuments } from "../parse/documents";

/** A name has a letter, so that it can never be taken for a range. */
export const poolName = z
  .string()
  .regex(
    /^(?=.*[A-Za-z])[A-Za-z0-9][\w.-]{0,62}$/,
    "must be up to 63 letters, digits, dots, hyphens and underscores, with a letter",
  );

export const protocolList = z.array(protocol).min(1, "must list a protocol");

export const portRequestsSchema = z.array(
  z.strictObject({
    name: dnsLabel,
    protocols: protocolList.nullish(),
    hostIP: hostIP.nullish(),
    hostPort: portNumber.nullish(),
    count: wholeNumber(1, LAST_PORT).nullish(),
    pool: z
      .union([z.string(), z.int()], "must be a pool's name or a range")
      .refine(
        (pool) => parseRange(`${pool}`) || poolName.safeParse(pool).success,
        `must be a pool's name, or a range such as 7000-7999 within 1 to ${LAST_PORT}`,
      )
      .nullish(),
  }),
);

/** Fixed if it has `hostPort`; else a pick. */
export interface PortRequest extends PortPick {
  hostPort?: number;
  where: Location;
}

/** The annotation holds a list as YAML or JSON text; a list written in place is read as well. */
export function parseAnnotation(annotation: unknown, where: Location): unknown {
  if (typeof annotation !== "string") return annotation;
  try {
    const documents = parseDocuments(annotation);
    if (documents.length === 1) return documents[0]?.value;
  } catch (error) {
    if (!(error instanceof StatusError) || isOverBudget(error)) throw error;
    throw where.invalid(`must be a list of port requests: ${error.message}`);
  }
  throw where.invalid("must be one list of port requests");
}

export function readPortRequests(value: unknown, listLocation: Location): PortRequest[] {
  const names = new Set<string>();
  return listLocation.parse(portRequestsSchema, value).map((request, index): PortRequest => {
    const where = listLocation.at(index);
    const { name, hostPort } = request;
    const count = request.count ?? 1;
    const written = `${request.pool ?? DEFAULT_POOL}`;
    const pool = parseRange(written) ?? written;
    if (names.has(name)) throw where.at("name").repeats(`the name ${name}`);
    names.add(name);
    if (hostPort && request.pool != null)
      throw where.at("pool").invalid("cannot be combined with a fixed hostPort");
    if (hostPort && hostPort + count - 1 > LAST_PORT) {
      throw where
        .at("count")
        .invalid(`${count} ports from hostPort ${hostPort} would run past ${LAST_PORT}`);
    }
    return {
      name,
      protocols: inOrder(request.protocols ?? ["TCP"]),
      hostIP: canonicalAddress(request.hostIP) ?? ANY_ADDRESS,
      count,
      pool,
      hostPort: hostPort ?? undefined,
      where,
    };
  });
}

export function inOrder(protocols: readonly Protocol[]): Protocol[] {
  return PROTOCOLS.filter((each) => protocols.includes(each));
}

export function fixedClaims({
  name,
  protocols,
  hostIP,
  hostPort,
  count,
  where,
}: PortRequest): PodTemplate["claimLocations"] {
  if (hostPort === undefined) return [];
  return protocols.map((protocol) => ({
    claim: { protocol, hostIP, hostPort, count, name },
    where: where.at("hostPort"),
  }));
}
