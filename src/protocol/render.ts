// What the service holds, as the Kubernetes objects that callers see.

import { base64url } from "jose";
import { withVariables } from "../core/config/bundle";
import { isObject, type JsonObject, objectsIn } from "../core/json";
import { hasVoided, VOIDED } from "../core/ledger/bisect-manifest";
import { awaitsConfig, CONFIG_MISSING, describeWait } from "../core/ledger/config";
import type { PodRow } from "../core/ledger/draft";
import type { NodeStatus } from "../core/ledger/node-status";
import type { NodeRecord } from "../core/ledger/schema";
import type { Page } from "../core/page";
import { ALLOCATION_ANNOTATION } from "../core/pod/observed";
import { originOf } from "../core/pod/origin";
import {
  holdsPorts,
  isFinished,
  isReporter,
  isServed,
  leaseEnd,
  portsOf,
} from "../core/pod/record";
import type { PodRecord } from "../core/pod/schema";
import { isWildcard, portVariable } from "../core/ports/claim";
import { timestamp } from "../core/text";
import type { Claim } from "../core/values";
import type { List, StoredNode, StoredPod } from "./schemas";
import { asStaticPod } from "./static-pod";

type PodSpec = StoredPod["spec"];

interface Manifest {
  metadata?: JsonObject;
  spec?: PodSpec;
  status?: JsonObject;
}

export function renderPod(
  { record, manifest, status, silent }: PodRow,
  node: string | undefined,
): StoredPod {
  const { state, source, workload } = record;
  const said: JsonObject & { phase: string } = status ? JSON.parse(status) : scheduled(record);
  const reported = silent && record.presentIn && !originOf(source).ownNames ? unknown(said) : said;
  const crashLoop = reported === said && holdsPorts(record) ? record.health?.crashLoop : undefined;
  const granted = state !== "Refused" && state !== "Waiting";
  const released = granted && !holdsPorts(record) && !isFinished(reported.phase);
  const fill = (spec: PodSpec): PodSpec => ({
    ...(granted ? withPorts(spec, record) : spec),
    nodeName: record.unassigned ? undefined : spec.nodeName || node,
  });
  const pod = asStoredPod(manifest, record, fill, {
    ...reported,
    ...(awaitsConfig(record) && {
      reason: CONFIG_MISSING,
      message: `it ${describeWait(record.config?.waits)}`,
    }),
    phase: released ? "Succeeded" : reported.phase,
    state,
    source,
    since: timestamp(record.since),
    ports: portsOf(record),
    expiresAt: leaseEnd(record),
    reporters: record.presentIn?.filter(isReporter),
    workload: workload && { kind: workload.kind, name: workload.name, version: workload.version },
    allocated: workload && record.allocation && true,
    served: (isServed(record) && !hasVoided(record) && !awaitsConfig(record)) || undefined,
    warnings: warningsOf(record),
    container: record.container,
    crashLoop: crashLoop && { since: timestamp(crashLoop.since), exit: crashLoop.exit },
  });
  const { annotations } = pod.metadata;
  // A template that has it would make each replica look allocated.
  if (workload && (record.allocation || annotations?.[ALLOCATION_ANNOTATION]))
    pod.metadata.annotations = { ...annotations, [ALLOCATION_ANNOTATION]: record.allocation?.key };
  return pod;
}

/** Puts back into a stored manifest what the service keeps apart. */
export function asStoredPod(
  manifest: string,
  pod: Pick<PodRecord, "namespace" | "name" | "uid" | "revision" | "createdAt" | "deletedAt">,
  fill: (spec: PodSpec) => PodSpec,
  status: StoredPod["status"],
): StoredPod {
  const { metadata, spec = {}, ...rest }: Manifest = JSON.parse(manifest);
  const { name, namespace, uid, deletedAt } = pod;
  return {
    ...rest,
    apiVersion: "v1",
    kind: "Pod",
    metadata: {
      name,
      namespace,
      uid,
      resourceVersion: `${pod.revision}`,
      creationTimestamp: timestamp(pod.createdAt),
      deletionTimestamp: deletedAt === undefined ? undefined : timestamp(deletedAt),
      ...metadata,
    },
    spec: fill(spec),
    status,
  };
}

/** The last word of a host that has gone silent. */
function unknown(status: JsonObject): JsonObject & { phase: string } {
  const why = { reason: "NodeSilent", message: "its host has stopped reporting its pods" };
  const isReadiness = ({ type }: JsonObject): boolean =>
    type === "Ready" || type === "ContainersReady";
  const others = objectsIn(status.conditions).filter((each) => !isReadiness(each));
  return {
    ...status,
    ...why,
    phase: "Unknown",
    conditions: [...others, { type: "Ready", status: "False", ...why }],
    containerStatuses: mapObjects(status.containerStatuses, (each) => ({ ...each, ready: false })),
  };
}

function warningsOf(record: PodRecord): string[] | undefined {
  const { ending, unservable = hasVoided(record) ? VOIDED : undefined } = record;
  const pending =
    ending &&
    `it was reported as ${ending.status.phase}, and keeps its ports until no report lists it`;
  return unservable || pending ? [unservable, pending].flatMap((each) => each ?? []) : undefined;
}

/** The same bytes until a pod changes: so no status and no resourceVersion. */
export function renderKubeletManifest(rows: Iterable<PodRow>, node: string): string {
  const items = Array.from(rows, (row) => {
    const pod = asStaticPod(renderPod(row, node));
    const spec = row.bundle ? withVariables(pod.spec, JSON.parse(row.bundle)) : pod.spec;
    return JSON.stringify({ ...pod, spec });
  });
  return `{"apiVersion":"v1","kind":"PodList","items":[${items.join(",")}]}`;
}

function scheduled({ since }: PodRecord): JsonObject & { phase: string } {
  const condition = { type: "PodScheduled", status: "True", lastTransitionTime: timestamp(since) };
  return { phase: "Pending", conditions: [condition] };
}

/** Tells the workload the numbers of its port requests. */
function withPorts(spec: JsonObject, record: PodRecord): JsonObject {
  const names = new Set(record.demand.requests);
  const given = new Map<unknown, Claim>();
  for (const claim of portsOf(record)) {
    if (claim.name && claim.hostPort > 0 && names.has(claim.name)) given.set(claim.name, claim);
  }
  if (given.size === 0) return spec;
  const variables = [...given.values()].map(({ name = "", hostPort }) => ({
    name: portVariable(name),
    value: `${hostPort}`,
  }));
  const fillPort = (port: JsonObject): JsonObject => {
    const claim = given.get(port.name);
    if (!claim) return port;
    return {
      ...port,
      hostPort: claim.hostPort,
      ...(spec.hostNetwork === true && { containerPort: claim.hostPort }),
      ...(!isWildcard(claim.hostIP) && { hostIP: claim.hostIP }),
    };
  };
  const fill = (container: JsonObject): JsonObject => ({
    ...container,
    // First, so that the container's own variables can refer to them.
    env: [...variables, ...(Array.isArray(container.env) ? container.env : [])],
    ports: mapObjects(container.ports, fillPort),
  });
  return {
    ...spec,
    containers: mapObjects(spec.containers, fill),
    initContainers: mapObjects(spec.initContainers, fill),
  };
}

function mapObjects(list: unknown, change: (item: JsonObject) => JsonObject): unknown {
  return Array.isArray(list) ? list.map((item) => (isObject(item) ? change(item) : item)) : list;
}

export function renderNode(
  name: string,
  record: Omit<NodeRecord, "settings">,
  derived: NodeStatus & Pick<StoredNode["status"], "problems">,
): StoredNode {
  const { metadata, spec = {}, status, ...rest }: Manifest = JSON.parse(record.manifest);
  const stated = isObject(status?.allocatable) ? status.allocatable : undefined;
  return {
    ...rest,
    apiVersion: "v1",
    kind: "Node",
    metadata: {
      name,
      uid: record.uid,
      resourceVersion: `${record.revision}`,
      creationTimestamp: timestamp(record.createdAt),
      ...metadata,
    },
    spec,
    status: {
      ...status,
      ...derived,
      allocatable: (stated ?? derived.allocatable) && { ...derived.allocatable, ...stated },
    },
  };
}

export function toList<Item>(kind: string, page: Page<Item, unknown>): List<Item> {
  const { items, next, revision = "", lagSeconds, total, unanswered } = page;
  const token = next === undefined ? undefined : base64url.encode(JSON.stringify(next));
  return {
    apiVersion: "v1",
    kind,
    metadata: { resourceVersion: `${revision}`, continue: token, lagSeconds, total, unanswered },
    items,
  };
}

export function success(message: string): { kind: "Status"; status: "Success"; message: string } {
  return { kind: "Status", status: "Success", message };
}
