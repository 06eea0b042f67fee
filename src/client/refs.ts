export interface PodRef {
  /** May be left out for a pod that was created or placed through `/v1/pods` or `/v1/placements`. */
  node?: string;
  namespace: string;
  name: string;
}

/** One version of a pod. With the uid, a late call can never touch a successor. */
export interface PodVersion extends PodRef {
  uid: string;
}

export type WorkloadRef = Omit<PodRef, "node">;

export interface ConfigRef extends WorkloadRef {
  kind: "ConfigMap" | "Secret";
}
