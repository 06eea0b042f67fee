// A Kubernetes pod, cut down to what decides its ports and to what discovery needs.

import { only } from "../core/pick-fields";
import { CONTAINER_STATUSES, healthOf, isTrouble } from "../core/pod/health";
import { decidesPorts } from "../manifest/kubernetes/admission-review";
import {
  type Annotated,
  PICKED_ANNOTATION,
  TICKET_ANNOTATION,
} from "../manifest/kubernetes/annotated-ports";
import {
  claimsOfExisting,
  existingPodSchema,
  MIRROR_ANNOTATION,
} from "../manifest/kubernetes/existing-pod";
import type { WrittenScheduling } from "../manifest/kubernetes/pod";
import { PORTS_ANNOTATION } from "../manifest/kubernetes/pod-schema";

export interface KubePod {
  metadata?: {
    name?: string;
    generateName?: string;
    namespace?: string;
    uid?: string;
    resourceVersion?: string;
    creationTimestamp?: string;
    deletionTimestamp?: string;
    labels?: Record<string, string>;
    annotations?: Record<string, string>;
    ownerReferences?: { kind: string; name: string; controller?: boolean }[];
  };
  spec?: WrittenScheduling & {
    hostNetwork?: boolean;
    priority?: number;
    containers?: KubeContainer[];
    initContainers?: KubeContainer[];
  };
  status?: {
    phase?: string;
    reason?: string;
    podIP?: string;
    conditions?: { type: string; status: string }[];
    containerStatuses?: unknown;
    initContainerStatuses?: unknown;
  };
}

export interface KubeContainer {
  name?: string;
  restartPolicy?: string;
  ports?: KubePort[];
  env?: { name: string }[];
}

export interface KubePort {
  name?: string;
  protocol?: string;
  hostIP?: string;
  hostPort?: number;
  containerPort?: number;
}

export function trim({ metadata = {}, spec = {}, status }: KubePod): KubePod {
  const { name, generateName, namespace, uid, creationTimestamp, deletionTimestamp } = metadata;
  const { nodeName, hostNetwork, priority, nodeSelector, tolerations } = spec;
  const [containers, initContainers] = [spec.containers, spec.initContainers].map((list) =>
    (list ?? [])
      .filter(({ ports }) => ports?.some(({ hostPort }) => hostPort || hostNetwork))
      .map(({ name, restartPolicy, ports }) => ({ name, restartPolicy, ports })),
  );
  const annotations = Object.fromEntries(
    Object.entries(metadata.annotations ?? {}).filter(
      ([key]) => decidesPorts(key) || key === TICKET_ANNOTATION || key === MIRROR_ANNOTATION,
    ),
  );
  const ownerReferences = metadata.ownerReferences
    ?.filter(({ controller }) => controller)
    .map(({ kind, name }) => ({ kind, name, controller: true }));
  const ready = deletionTimestamp
    ? "False"
    : status?.conditions?.find(({ type }) => type === "Ready")?.status;
  // Each change of what is kept costs a report.
  const { restarts, waiting } = healthOf({ ...status });
  const troubled = restarts > 0 || isTrouble(waiting);
  const affinity = { nodeAffinity: spec.affinity?.nodeAffinity };
  return {
    metadata: {
      ...{ name, generateName, namespace, uid, creationTimestamp, deletionTimestamp },
      ...{ labels: metadata.labels, annotations, ownerReferences },
    },
    spec: {
      ...{ nodeName, hostNetwork, priority, containers, initContainers },
      ...(!nodeName && { nodeSelector, tolerations, affinity }),
    },
    status: {
      phase: status?.phase,
      reason: status?.reason,
      conditions: ready ? [{ type: "Ready", status: ready }] : undefined,
      ...(troubled && (only(status, CONTAINER_STATUSES) as object)),
    },
  };
}

/** Of a trimmed pod. */
export function wantsPorts({ metadata, spec }: KubePod): boolean {
  return Boolean(
    spec?.containers?.length ||
      spec?.initContainers?.length ||
      (spec?.hostNetwork && metadata?.annotations?.[PORTS_ANNOTATION]),
  );
}

const READ = new WeakMap<KubePod, Annotated>();

export function portsOf(pod: KubePod): Annotated {
  const named = { ...pod, metadata: { ...pod.metadata, name: "pod" } };
  const ports = READ.get(pod) ?? claimsOfExisting(existingPodSchema.parse(named));
  READ.set(pod, ports);
  return ports;
}

/** Undefined removes one. */
export function annotated(pod: KubePod, changes: Record<string, string | undefined>): KubePod {
  const all = Object.entries({ ...pod.metadata?.annotations, ...changes });
  const annotations = Object.fromEntries(
    all.filter((entry): entry is [string, string] => entry[1] !== undefined),
  );
  return { ...pod, metadata: { ...pod.metadata, annotations } };
}

export function isOwnedBy(kind: string, { metadata }: KubePod): boolean {
  return metadata?.ownerReferences?.some((each) => each.controller && each.kind === kind) ?? false;
}

export function keyOfPod({ metadata }: KubePod): string {
  return `${metadata?.namespace}/${metadata?.name}`;
}

/** By pick, the first port that its annotations name. */
export function numbersOf({ metadata }: KubePod): Map<string, number> {
  return new Map(
    Object.entries(metadata?.annotations ?? {})
      .filter(([key]) => key.startsWith(PICKED_ANNOTATION))
      .map(([key, value]) => [key.slice(PICKED_ANNOTATION.length), Number(value)]),
  );
}

/** `added` are the names of the container ports that came with it, and not from the pod's author. */
export function ticketOf({ metadata }: KubePod): { id?: string; added: string[] } {
  const [id, ...added] = metadata?.annotations?.[TICKET_ANNOTATION]?.split(" ") ?? [];
  return { id, added };
}
