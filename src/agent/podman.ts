// `podman kube play` reads a pod differently from a kubelet. It has no namespaces, and version 4.3
// publishes a container port that names no host port. What is changed here means the same to a kubelet.

import { isObject, type JsonObject } from "../core/json";
import type { PodName } from "../core/pod/record";
import { suffixed } from "../core/pod/template";
import type { StaticPod } from "../protocol/static-pod";

/** On a pod that is written under another name than the ledger's. */
const NAME_ANNOTATION = "portledger/name";

export function ledgerNameOf({ metadata }: StaticPod): PodName {
  return {
    namespace: metadata.namespace,
    name: `${metadata.annotations?.[NAME_ANNOTATION] ?? metadata.name}`,
  };
}

/** `taken` are the names of the other pods in the folder. One that has been renamed stays so. */
export function forPodman(
  pod: StaticPod,
  taken: ReadonlyMap<unknown, unknown>,
  earlier: StaticPod | undefined,
): StaticPod {
  const { metadata, spec } = pod;
  const { namespace, name } = ledgerNameOf(pod);
  let written = earlier?.metadata.name ?? name;
  for (let count = 1; taken.has(written); count++)
    written = suffixed(name, count > 1 ? `${namespace}-${count}` : namespace);
  const annotations = { ...metadata.annotations, [NAME_ANNOTATION]: name };
  const each = (list: unknown): unknown =>
    Array.isArray(list) && !spec.hostNetwork ? list.map(withoutBarePorts) : list;
  return {
    ...pod,
    metadata: written === name ? metadata : { ...metadata, name: written, annotations },
    spec: { ...spec, containers: each(spec.containers), initContainers: each(spec.initContainers) },
  };
}

/** A probe or a hook that names such a port gets its number. */
function withoutBarePorts({ ports, ...container }: JsonObject): JsonObject {
  const all: JsonObject[] = Array.isArray(ports) ? ports : [];
  const numbers = new Map(
    all.filter(({ hostPort }) => !hostPort).map(({ name, containerPort }) => [name, containerPort]),
  );
  const kept = all.filter(({ hostPort }) => hostPort);
  const numbered = JSON.parse(JSON.stringify(container), (key, value) =>
    (key === "httpGet" || key === "tcpSocket") && isObject(value)
      ? { ...value, port: numbers.get(value.port) ?? value.port }
      : value,
  );
  return { ...numbered, ports: numbers.size === 0 ? ports : kept.length > 0 ? kept : undefined };
}
