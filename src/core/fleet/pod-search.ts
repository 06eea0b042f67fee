// The names of a node's pods, so that the fleet can be searched without asking each ledger.

import { type Ledger, livePods } from "../ledger/state";
import { holdsPorts, keyOf } from "../pod/record";
import type { PodState } from "../values";

export type NamedPod = [key: string, since: number, state: PodState, container?: string];

export interface PodSearch {
  /** Part of its `namespace/name`, or of its container's name in Docker. */
  part?: string;
  keys?: string[];
  namespace?: string;
  limit: number;
}

export function namedPods(ledger: Ledger): NamedPod[] {
  return livePods(ledger)
    .filter(holdsPorts)
    .map((pod) =>
      pod.container
        ? [keyOf(pod), pod.since, pod.state, pod.container]
        : [keyOf(pod), pod.since, pod.state],
    );
}

export function searchAmong(pods: readonly NamedPod[], search: PodSearch): NamedPod[] {
  const [part = "", keys] = [search.part?.toLowerCase(), search.keys && new Set(search.keys)];
  const prefix = search.namespace ? `${search.namespace}/` : "";
  return pods
    .filter(
      ([key, , , container = ""]) =>
        key.startsWith(prefix) &&
        (keys?.has(key) ?? `${key} ${container}`.toLowerCase().includes(part)),
    )
    .slice(0, search.limit);
}
