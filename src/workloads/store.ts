import type { WorkloadRecord } from "../core/fleet/schema";
import type { Page, PageQuery } from "../core/page";
import type { PodName } from "../core/pod/record";
import type { EntryCursor } from "../placement/entry";
import type { Topic } from "../placement/view";
import type { NodeReplicas, Progress } from "./record";

/** The replica that a caller's key has got, or may yet get. */
export interface AllocationKey {
  key: string;
  node: string;
  replica: string;
}

/** Where one directory shard keeps its workloads. Nothing here waits. */
export interface WorkloadStore {
  get(name: PodName): WorkloadRecord | undefined;
  progress(name: PodName): Progress;
  nodeReplicas(name: PodName): NodeReplicas[];
  replicasOn(name: PodName, node: string): NodeReplicas | undefined;
  /** Of its replicas, and of the pods that were allocated out of it. */
  namesInUse(name: PodName): string[];
  allocationKey(name: PodName, key: string): AllocationKey | undefined;
  allocationKeysOn(name: PodName, node: string): AllocationKey[];
  bundle(name: PodName, id: string): string | undefined;
  /** Without the deleted ones. */
  page(query: PageQuery<EntryCursor>): Page<WorkloadRecord>;
  /** The one that has been due for longest. */
  due(now: number): PodName | undefined;
  awaiting(topic: Topic): (PodName & Pick<Progress, "stuckSince">)[];

  /** It keeps the bundles that its versions have, and no other. */
  put(workload: WorkloadRecord, bundles?: Record<string, string>): void;
  setProgress(name: PodName, progress: Progress, dueAt: number): void;
  /** Only ever brings it forward. */
  wakeBy(name: PodName, time: number): void;
  wakeAllBy(time: number): void;
  putNodeReplicas(name: PodName, onNode: NodeReplicas): void;
  removeNodeReplicas(name: PodName, node: string): void;
  putAllocationKey(name: PodName, key: AllocationKey): void;
  removeAllocationKey(name: PodName, key: string): void;
  /** With what is known of its replicas. */
  remove(name: PodName): void;
}
