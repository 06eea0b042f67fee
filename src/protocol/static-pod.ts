import type { StoredPod } from "./schemas";

export interface StaticPod {
  apiVersion: "v1";
  kind: "Pod";
  metadata: Pick<
    StoredPod["metadata"],
    "name" | "namespace" | "uid" | "creationTimestamp" | "labels" | "annotations"
  >;
  spec: StoredPod["spec"];
}

/** A pod as a kubelet takes it. With its uid, a change of labels restarts nothing. */
export function asStaticPod({ metadata, spec }: StoredPod): StaticPod {
  const { name, namespace, uid, creationTimestamp, labels, annotations } = metadata;
  return {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name, namespace, uid, creationTimestamp, labels, annotations },
    spec,
  };
}
