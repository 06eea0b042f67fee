import type { PodName } from "./record";
import type { Demand, StatusUpdate } from "./schema";

/** On an allocated pod as its kubelet is served it, with the key. */
export const ALLOCATION_ANNOTATION = "portledger/allocation";

/** A pod as seen on a host. */
export interface ObservedPod extends PodName {
  uid: string;
  status: StatusUpdate;
  /** Absent from a status write, which cannot say what a pod is. */
  spec?: {
    /** `file` or `http`, for a kubelet's static pod. */
    origin?: string;
    createdAt?: number;
    /** The name of its first container. */
    container?: string;
    allocation?: string;
    demand: Demand;
    manifest: string;
  };
}
