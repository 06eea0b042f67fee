import type { Demand } from "./demand";
import type { PodName, Rejection } from "./record";

export interface StatusUpdate {
  phase: string;
  /** The whole status, as JSON. */
  json: string;
  /** Why the pod ended, for its event. */
  summary?: string;
  /** Present if the host never started the pod. */
  rejection?: Rejection;
}

/** A pod as seen on a host. */
export interface ObservedPod extends PodName {
  uid: string;
  /** `file` or `http`, for a kubelet's static pod. */
  origin?: string;
  createdAt?: number;
  demand: Demand;
  manifest: string;
  status: StatusUpdate;
}
