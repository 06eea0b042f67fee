import * as z from "zod";
import { requireWithin } from "../core/errors";
import { at, isObject, objectsIn } from "../core/json";
import type { Report } from "../core/ledger/report";
import { LIMITS } from "../core/limits";
import { type Document, Location } from "../core/location";
import type { Listener } from "../core/pod/holder";
import { ALLOCATION_ANNOTATION, type ObservedPod } from "../core/pod/observed";
import { FILE_SOURCE, URL_SOURCE } from "../core/pod/origin";
import { isFinished } from "../core/pod/record";
import { ANY_ADDRESS, parseRange } from "../core/ports/claim";
import { toAmounts } from "../core/quantity";
import { byteLength, compareText } from "../core/text";
import { canonicalAddress, hostIP, portNumber, portRange, protocol } from "./fields";
import { orNothing } from "./kubernetes/annotated-ports";
import {
  claimsOfExisting,
  existingPodSchema,
  MIRROR_ANNOTATION,
  withServedPicks,
} from "./kubernetes/existing-pod";
import { portSettingsSchema, readPortSettings } from "./kubernetes/node";
import { withoutLedgerMetadata } from "./kubernetes/pod";
import { quantities } from "./kubernetes/pod-schema";
import { readResources, toMilli } from "./kubernetes/resources";
import { readStatus } from "./kubernetes/status";

const LONGEST_PROCESS = 64;
const LONGEST_WARNING = 500;

const listenerSchema = z.strictObject({
  protocol: protocol.nullish(),
  hostIP: hostIP.nullish(),
  hostPort: portNumber,
  process: z.string().nullish(),
});

/** As Linux prints it, as a pair, or as a range. */
const ephemeralSchema = z.preprocess((value) => {
  if (typeof value === "string") return value.trim().replace(/(?<=\d)\s+(?=\d)/, "-");
  const pair = isObject(value) ? Object.values(value) : value;
  return Array.isArray(pair) && pair.length === 2
    ? pair.toSorted((a, b) => a - b).join("-")
    : value;
}, portRange);

const warningSchema = z.preprocess(
  (value) => (typeof value === "string" ? { message: value } : value),
  z.strictObject({
    reason: z
      .string()
      .regex(/^[A-Za-z]{1,64}$/, "must be one word")
      .default("HostWarning"),
    message: z.string().min(1, "must not be empty"),
  }),
);

const versionSchema = z.string().regex(/^\d{1,40}$/, "must be a whole number, as text");

const addressSchema = z.string().regex(/^[\w.:-]{1,253}$/, "must be an IP address or a host name");

export const reportSchema = z
  .strictObject({
    apiVersion: z.string().optional(),
    kind: z.literal("Report").optional(),
    observedAt: z.iso.datetime({
      offset: true,
      error: "must be a time such as 2026-01-31T12:00:00Z",
    }),
    resourceVersion: versionSchema
      .optional()
      .describe("Of the cluster, as far as the sender has seen it"),
    supersedes: versionSchema
      .optional()
      .describe("A higher version that the cluster no longer has"),
    pods: z.array(existingPodSchema).nullish(),
    listeners: z.array(listenerSchema).nullish(),
    allocatable: quantities.nullish(),
    ephemeralPorts: ephemeralSchema.nullish(),
    address: addressSchema.nullish(),
    cluster: portSettingsSchema
      .extend({ address: addressSchema.optional() })
      .optional()
      .describe(
        "What a Kubernetes cluster says of the node; only while its sender sees the cluster",
      ),
    warnings: z.array(warningSchema).nullish(),
    feeds: z.boolean().optional().describe("Its sender writes the kubelet's pods; said each time"),
  })
  .meta({ id: "Report" });

export function readReport(value: unknown, where: Location): Report {
  const count = (key: string): number =>
    isObject(value) && Array.isArray(value[key]) ? value[key].length : 0;
  requireWithin("pods in one report", count("pods"), LIMITS.podsPerNode);
  requireWithin("listeners in one report", count("listeners"), LIMITS.listenersPerNode);
  requireWithin("warnings in one report", count("warnings"), LIMITS.warningsPerReport);
  const said = where.parse(reportSchema, value);
  const allocatableBytes = JSON.stringify(said.allocatable ?? {}).length;
  requireWithin("bytes of allocatable", allocatableBytes, LIMITS.allocatableBytes);
  requireWithin("bytes of cluster", JSON.stringify(said.cluster ?? {}).length, LIMITS.nodeBytes);
  const pods = said.pods?.map((pod, index) => readObservedPod(pod, where.at("pods", index)));
  const claims = pods?.reduce((sum, { spec }) => sum + (spec?.demand.claims.length ?? 0), 0) ?? 0;
  requireWithin("claims in one request", claims, LIMITS.claimsPerRequest);
  return {
    observedAt: Date.parse(said.observedAt),
    view: said.resourceVersion
      ? { version: said.resourceVersion, supersedes: said.supersedes }
      : undefined,
    pods: pods && oncePerUid(pods),
    // Sorted, so that the same sockets in another order are no change.
    listeners: said.listeners
      ?.map(toListener)
      .sort(
        (a, b) =>
          a.socket.hostPort - b.socket.hostPort ||
          compareText(JSON.stringify(a), JSON.stringify(b)),
      ),
    allocatable: said.allocatable ? toAmounts(toMilli(said.allocatable)) : undefined,
    address: said.address ?? undefined,
    cluster: said.cluster && { address: said.cluster.address, ...readPortSettings(said.cluster) },
    feeds: said.feeds || undefined,
    ephemeralPorts: said.ephemeralPorts ? parseRange(said.ephemeralPorts) : undefined,
    warnings: said.warnings?.map(({ reason, message }) => ({
      reason,
      message: message.slice(0, LONGEST_WARNING),
    })),
  };
}

/** Those that a List brings along, from a caller who has just looked at the host. */
export function readListeners([first]: readonly Document[]): Listener[] {
  const written = at(first?.value, "listeners");
  const where = (first ? new Location(first) : Location.of({})).at("listeners");
  if (!Array.isArray(written)) throw where.invalid("must be a list, since assumeListeners is set");
  requireWithin("listeners in one request", written.length, LIMITS.listenersPerNode);
  return where.parse(z.array(listenerSchema), written).map(toListener);
}

function toListener(said: z.output<typeof listenerSchema>): Listener {
  const address = canonicalAddress(said.hostIP) ?? ANY_ADDRESS;
  const { protocol, hostPort } = said;
  return {
    socket: { protocol: protocol ?? "TCP", hostIP: address, hostPort, count: 1 },
    process: said.process?.replace(/[^ -~]|["\\]/g, "?").slice(0, LONGEST_PROCESS) || undefined,
  };
}

function readObservedPod(pod: z.output<typeof existingPodSchema>, where: Location): ObservedPod {
  const { metadata, spec, status } = pod;
  const mirrored = metadata.annotations?.[MIRROR_ANNOTATION];
  const uid = (typeof mirrored === "string" && mirrored.slice(0, 253)) || metadata.uid;
  if (!uid) throw where.missing("metadata", "uid");
  const origin = metadata.annotations?.["kubernetes.io/config.source"];
  const manifest = JSON.stringify({ metadata: withoutLedgerMetadata(metadata), spec: spec ?? {} });
  requireWithin(`${where.field}: bytes in one pod`, byteLength(manifest), LIMITS.podBytes);
  const resources = orNothing(() => readResources(spec ?? {}, where));
  const isStatic = origin === FILE_SOURCE || origin === URL_SOURCE;
  const container = objectsIn(spec?.containers)[0]?.name;
  const { claims, implied } = claimsOfExisting(pod, isStatic);
  const demand = {
    claims: isStatic ? withServedPicks(pod, claims) : claims,
    implied,
    picks: [],
    resources: { ...resources, pods: "1" },
  };
  const bytes = JSON.stringify(demand).length;
  requireWithin(`${where.field}: bytes of ports and resources`, bytes, LIMITS.demandBytes);
  // To be listed is to be present, even with no word on how it fares.
  const phased =
    isObject(status) || status == null ? { ...status, phase: status?.phase || "Unknown" } : status;
  return {
    namespace: metadata.namespace || "default",
    name: metadata.name,
    uid,
    spec: {
      origin: isStatic ? origin : undefined,
      container: typeof container === "string" ? container.slice(0, 253) : undefined,
      allocation: /^[\da-f]{24}$/.exec(`${metadata.annotations?.[ALLOCATION_ANNOTATION]}`)?.[0],
      createdAt: Date.parse(metadata.creationTimestamp ?? "") || undefined,
      demand,
      manifest,
    },
    status: readStatus(phased, where.at("status")),
  };
}

/** A static pod and its mirror are one pod, which has ended only if both say so. */
function oncePerUid(pods: readonly ObservedPod[]): ObservedPod[] {
  const byUid = new Map<string, ObservedPod>();
  for (const pod of pods) {
    const first = byUid.get(pod.uid);
    if (!first || isFinished(first.status.phase)) byUid.set(pod.uid, pod);
  }
  return [...byUid.values()];
}
