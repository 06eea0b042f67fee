import type { Page, PageQuery } from "../core/page";
import type { PodName } from "../core/pod/record";
import type { EntryCursor } from "../placement/entry";
import type { Topic } from "../placement/view";
import type { KeptWorkload, Progress, Site } from "./record";

/** Where one directory shard keeps its workloads. Nothing here waits. */
export interface WorkloadStore {
  get(name: PodName): KeptWorkload | undefined;
  progress(name: PodName): Progress;
  sites(name: PodName): Site[];
  site(name: PodName, node: string): Site | undefined;
  /** Without the deleted ones. */
  page(query: PageQuery<EntryCursor>): Page<KeptWorkload>;
  /** The one that has been due for longest. */
  due(now: number): PodName | undefined;
  awaiting(topic: Topic): (PodName & Pick<Progress, "stuckSince">)[];

  put(workload: KeptWorkload): void;
  setProgress(name: PodName, progress: Progress, dueAt: number): void;
  /** Only ever brings it forward. */
  wakeBy(name: PodName, time: number): void;
  wakeAllBy(time: number): void;
  putSite(name: PodName, site: Site): void;
  removeSite(name: PodName, node: string): void;
  /** With its sites. */
  remove(name: PodName): void;
}
