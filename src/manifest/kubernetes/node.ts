import * as z from "zod";
import { badRequest } from "../../core/errors";
import { canonicalJson, mergePatch } from "../../core/json";
import { UNWATCHED_ANNOTATION } from "../../core/ledger/hosting";
import type { NodeSubmission } from "../../core/ledger/node-commands";
import { LIMITS } from "../../core/limits";
import { Location } from "../../core/location";
import type { NodeSettings, Reservation } from "../../core/node";
import { without } from "../../core/pick-fields";
import { ANY_ADDRESS, PROTOCOLS, parseRange, widthOf } from "../../core/ports/claim";
import { toAmounts } from "../../core/quantity";
import { byteLength } from "../../core/text";
import {
  canonicalAddress,
  dnsSubdomain,
  flag,
  hostIP,
  labels,
  mapping,
  portRange,
  text,
} from "../fields";
import { preconditionsOf, withoutLedgerMetadata } from "./pod";
import { quantities, taintEffect } from "./pod-schema";
import { inOrder, poolName, protocolList } from "./port-requests";
import { toMilli } from "./resources";

export const nodeName = z.string().toLowerCase().pipe(dnsSubdomain);

export const reservation = z.strictObject({
  name: z.string().min(1, "must not be empty").max(253).nullish(),
  ports: portRange,
  protocols: protocolList.nullish(),
  hostIP: hostIP.nullish(),
});

export const portSettingsSchema = z.strictObject({
  reservedPorts: z
    .array(reservation)
    .max(
      LIMITS.reservationsPerNode,
      `has more entries than the limit of ${LIMITS.reservationsPerNode}`,
    )
    .nullish(),
  portPools: z.record(poolName, portRange).nullish(),
});
export type PortSettings = z.output<typeof portSettingsSchema>;

const IN_SPEC = {
  reservedPorts: "in spec",
  portPools: "in spec",
  taints: "in spec",
  unschedulable: "in spec",
};

export const nodeSchema = mapping(
  {
    kind: z.literal("Node").optional(),
    metadata: mapping(
      {
        name: nodeName.nullish(),
        uid: z.string().nullish(),
        resourceVersion: z.union([z.string(), z.int()], "must be text").nullish(),
        labels: labels.nullish(),
        annotations: mapping({ [UNWATCHED_ANNOTATION]: z.unknown().optional() }, [
          UNWATCHED_ANNOTATION,
        ]).nullish(),
      },
      ["labels"],
    ).nullish(),
    spec: mapping(
      {
        unschedulable: flag.nullish(),
        drain: flag.nullish(),
        taints: z
          .array(
            z.looseObject({
              key: z.string().min(1).max(317),
              value: text.nullish(),
              effect: taintEffect,
            }),
          )
          .nullish(),
        ...portSettingsSchema.shape,
      },
      Object.keys(IN_SPEC),
      { allocatable: "in status" },
    ).nullish(),
    status: mapping(
      {
        allocatable: quantities.nullish(),
        addresses: z
          .array(z.looseObject({ type: z.string(), address: z.string().max(253) }))
          .nullish(),
      },
      ["allocatable", "addresses"],
    ).nullish(),
  },
  ["metadata", "spec", "status"],
  { ...IN_SPEC, allocatable: "in status", labels: "in metadata" },
);

/** The ledger's to say, and sent back with every Node that it has answered with. */
const DERIVED_STATUS =
  "warnings reporters reportedAddress silent behind kubelet quarantinedUntil pods pools";

/** Those that a client outside the fleet can reach come first. */
const ADDRESS_TYPES = ["ExternalIP", "ExternalDNS", "InternalIP", "InternalDNS", "Hostname"];

export function readNode(value: unknown, where: Location, nameInUrl?: string): NodeSubmission {
  const { metadata, spec, status, ...rest } = where.parse(nodeSchema, value);
  const name = metadata?.name ?? nameInUrl;
  if (!name) throw where.missing("metadata", "name");
  if (nameInUrl && name !== nameInUrl)
    throw badRequest(`the body is about node ${name}, but the URL names ${nameInUrl}`);
  const settings: NodeSettings = {
    name,
    address: addressAmong(status?.addresses ?? []),
    labels: metadata?.labels ?? undefined,
    allocatable: status?.allocatable ? toAmounts(toMilli(status.allocatable)) : undefined,
    unschedulable: spec?.unschedulable ?? undefined,
    draining: (spec?.unschedulable && spec.drain) || undefined,
    unwatched:
      where
        .at("metadata", "annotations", UNWATCHED_ANNOTATION)
        .parse(flag.nullish(), metadata?.annotations?.[UNWATCHED_ANNOTATION]) || undefined,
    taints: spec?.taints?.map(({ key, value, effect }) => ({ key, value: value ?? "", effect })),
    ...readPortSettings(spec ?? {}),
  };
  const manifest = canonicalJson({
    ...without(rest, "apiVersion kind"),
    metadata: withoutLedgerMetadata(metadata ?? {}),
    // A drain ends with its cordon, so that a later cordon moves nothing.
    spec: spec?.unschedulable ? spec : without(spec ?? {}, "drain"),
    status: without(status ?? {}, DERIVED_STATUS),
  });
  where.requireWithin("bytes in one node", byteLength(manifest), LIMITS.nodeBytes);
  return { settings, manifest, ...preconditionsOf(metadata ?? {}) };
}

export function addressAmong(
  addresses: readonly { type: string; address: string }[],
): string | undefined {
  const preferred = ADDRESS_TYPES.flatMap((type) => addresses.filter((each) => each.type === type));
  return (preferred[0] ?? addresses[0])?.address;
}

export function readPortSettings({
  reservedPorts,
  portPools,
}: PortSettings): Pick<NodeSettings, "reservations" | "pools"> {
  const pools = Object.entries(portPools ?? {}).flatMap(([pool, written]) => {
    const range = parseRange(written);
    return range ? [[pool, range] as const] : [];
  });
  return { reservations: reservedPorts?.map(toReservation), pools: Object.fromEntries(pools) };
}

export function readPatchedNode(name: string, manifest: string, patch: string): NodeSubmission {
  const value = mergePatch(JSON.parse(manifest), JSON.parse(patch));
  return readNode(value, Location.of(value, "the patched node"), name);
}

function toReservation({
  name,
  ports,
  protocols,
  hostIP,
}: z.output<typeof reservation>): Reservation {
  const range = parseRange(ports);
  const address = canonicalAddress(hostIP) ?? ANY_ADDRESS;
  const claims = inOrder(protocols ?? PROTOCOLS).flatMap((protocol) =>
    range ? { protocol, hostIP: address, hostPort: range.first, count: widthOf(range) } : [],
  );
  return { name: name ?? ports, claims };
}
