// A Kubernetes pod, cut down to what decides its ports.

import { type JsonObject, objectAt } from "../core/json";
import { PICKED_ANNOTATION, PLACEHOLDER_ANNOTATION } from "../manifest/kubernetes/annotated-ports";
import { MIRROR_ANNOTATION } from "../manifest/kubernetes/existing-pod";
import { PORTS_ANNOTATION } from "../manifest/kubernetes/pod-schema";

export interface KubePod {
  metadata?: {
    name?: string;
    generateName?: string;
    namespace?: string;
    uid?: string;
    resourceVersion?: string;
    creationTimestamp?: string;
    annotations?: Record<string, string>;
    ownerReferences?: { kind: string; name: string; controller?: boolean }[];
    managedFields?: { time?: string; fieldsV1?: JsonObject }[];
  };
  spec?: {
    nodeName?: string;
    hostNetwork?: boolean;
    containers?: KubeContainer[];
    initContainers?: KubeContainer[];
  };
  status?: { phase?: string; reason?: string };
}

export interface KubeContainer {
  name?: string;
  restartPolicy?: string;
  ports?: { hostPort?: number; containerPort?: number }[];
  env?: { name: string }[];
}

export function trim({ metadata = {}, spec = {}, status }: KubePod): KubePod {
  const { name, generateName, namespace, uid } = metadata;
  const { nodeName, hostNetwork } = spec;
  const [containers, initContainers] = [spec.containers, spec.initContainers].map((list) =>
    (list ?? [])
      .filter(({ ports }) => ports?.some(({ hostPort }) => hostPort || hostNetwork))
      .map(({ name, restartPolicy, ports }) => ({ name, restartPolicy, ports })),
  );
  const annotations = Object.fromEntries(
    Object.entries(metadata.annotations ?? {}).filter(
      ([key]) => isOurs(key) || key === MIRROR_ANNOTATION,
    ),
  );
  const ownerReferences = metadata.ownerReferences
    ?.filter(({ controller }) => controller)
    .map(({ kind, name }) => ({ kind, name, controller: true }));
  return {
    metadata: { name, generateName, namespace, uid, annotations, ownerReferences },
    spec: { nodeName, hostNetwork, containers, initContainers },
    status: { phase: status?.phase, reason: status?.reason },
  };
}

/**
 * For a stored pod whose history was not watched. An annotation that was written after the pod's
 * creation is left blank, going by the API server's record of who wrote what and when.
 */
export function trimAsCreated(pod: KubePod): KubePod {
  const { managedFields = [], creationTimestamp = "" } = pod.metadata ?? {};
  const later = managedFields.filter(
    ({ time = "", fieldsV1 }) =>
      !fieldsV1?.["f:spec"] || Date.parse(time) > Date.parse(creationTimestamp) + 1000,
  );
  const edited = later.flatMap(({ fieldsV1 }) =>
    Object.keys(objectAt(fieldsV1, "f:metadata", "f:annotations")),
  );
  // A pod that has lost its annotation in this way is still reported, and so keeps what it was granted.
  const blanks = edited
    .map((key) => key.slice("f:".length))
    .filter(isOurs)
    .map((key) => [key, key === PORTS_ANNOTATION ? "[]" : ""]);
  return annotated(trim(pod), Object.fromEntries(blanks));
}

/** Of a trimmed pod. */
export function wantsPorts({ metadata, spec }: KubePod): boolean {
  return Boolean(
    spec?.containers?.length ||
      spec?.initContainers?.length ||
      metadata?.annotations?.[PORTS_ANNOTATION],
  );
}

/** Undefined removes one. */
export function annotated(pod: KubePod, changes: Record<string, string | undefined>): KubePod {
  const all = Object.entries({ ...pod.metadata?.annotations, ...changes });
  const annotations = Object.fromEntries(
    all.filter((entry): entry is [string, string] => entry[1] !== undefined),
  );
  return { ...pod, metadata: { ...pod.metadata, annotations } };
}

function isOurs(key: string): boolean {
  return (
    key === PORTS_ANNOTATION || key === PLACEHOLDER_ANNOTATION || key.startsWith(PICKED_ANNOTATION)
  );
}
