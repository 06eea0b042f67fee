// An agent that feeds its kubelet says which pods it has written, and is told which to remove and
// which to write. A pod that this ledger merely lacks is neither, so lost data stops nothing.

import { digest } from "../digest";
import { DEFAULT_SOURCE } from "../pod/origin";
import { holdsPorts, isServed, type PodName } from "../pod/record";
import type { PodRecord } from "../pod/schema";
import { isStray, issuedBy } from "./behind";
import { awaitsConfig } from "./config";
import type { Change, Draft } from "./draft";
import { noteFetch } from "./fetched";
import { livePods, versionsOf } from "./state";

export interface WrittenPod extends PodName {
  uid: string;
  createdAt: number;
  /** Absent if it has to be written again. */
  tag?: string;
}

export interface FeedPlan {
  write: PodRecord[];
  /** Both are uids. */
  remove: string[];
  unknown: string[];
}

/** Changes with whatever is written for a pod. Undefined while nothing is. */
export function feedTagOf(pod: PodRecord | undefined): string | undefined {
  if (!pod || !isServed(pod) || awaitsConfig(pod)) return undefined;
  return digest(`${pod.uid} ${pod.metadataDigest} ${pod.allocation?.key} ${pod.config?.id}`);
}

export function changesFeed(changes: readonly Change[]): boolean {
  return changes.some((change) => {
    if (change.kind !== "pod" && change.kind !== "podRemoved") return false;
    const [before, after] = [change.before, change.kind === "pod" ? change.after : undefined];
    return (before && isStray(before)) || feedTagOf(before) !== feedTagOf(after);
  });
}

export function planFeed(draft: Draft, written: readonly WrittenPod[]): FeedPlan {
  const { ledger, context } = draft;
  let released: ReadonlySet<string> | undefined;
  const fateOf = (pod: WrittenPod): "keep" | "remove" | "unknown" => {
    const versions = versionsOf(ledger, { ...pod, source: DEFAULT_SOURCE });
    const same = versions.find(({ uid }) => uid === pod.uid);
    if (same && holdsPorts(same)) return isServed(same) || isStray(same) ? "keep" : "remove";
    released ??= context.releasedUids();
    const isOver =
      released.has(pod.uid) ||
      versions.some((each) => feedTagOf(each) && each.since > issuedBy(pod)) ||
      context.past(pod).some(({ uid, state }) => uid === pod.uid && state === "Ended");
    return isOver ? "remove" : "unknown";
  };
  const plan: FeedPlan = { write: [], remove: [], unknown: [] };
  for (const pod of written) {
    const fate = fateOf(pod);
    if (fate !== "keep") plan[fate].push(pod.uid);
  }
  const live = livePods(ledger);
  noteFetch(draft, live, false);
  const tags = new Map(written.map(({ uid, tag }) => [uid, tag]));
  plan.write = live.filter((pod) => feedTagOf(pod) && feedTagOf(pod) !== tags.get(pod.uid));
  return plan;
}
