import { Map as PersistentMap } from "immutable";
import { type NodeSettings, poolRange } from "../node";
import type { PodRecord } from "../pod/schema";
import { mergeClaims, widthOf } from "../ports/claim";
import { claimsOfPick } from "../ports/pick";
import { PortIndex } from "../ports/port-index";
import type { Claim } from "../values";

/** Waiting pods, filed by what they wait for, so that a release finds those it could help. */
export interface Queue {
  byPort: PortIndex<PodRecord>;
  /** Pods that ask for the same resources, by serial. */
  byResources: PersistentMap<string, PersistentMap<number, PodRecord>>;
}

export const EMPTY_QUEUE: Queue = { byPort: new PortIndex(), byResources: PersistentMap() };

export function enqueue(queue: Queue, pod: PodRecord, node: NodeSettings): Queue {
  const key = JSON.stringify(pod.demand.resources);
  const group = queue.byResources.get(key) ?? PersistentMap<number, PodRecord>();
  return {
    byPort: queue.byPort.with(pod.serial, portsOfInterest(pod, node), pod),
    byResources: queue.byResources.set(key, group.set(pod.serial, pod)),
  };
}

export function dequeue(queue: Queue, pod: PodRecord, node: NodeSettings): Queue {
  const key = JSON.stringify(pod.demand.resources);
  const group = queue.byResources.get(key)?.delete(pod.serial);
  return {
    byPort: queue.byPort.without(pod.serial, portsOfInterest(pod, node), pod),
    byResources: group?.size ? queue.byResources.set(key, group) : queue.byResources.delete(key),
  };
}

/** Oldest first. */
export function waitersOf({ byResources }: Queue): PodRecord[] {
  return [...byResources.values()]
    .flatMap((group) => [...group.values()])
    .sort((a, b) => a.serial - b.serial);
}

/** Its fixed ports, and the whole pool of each pick. */
export function portsOfInterest(
  { demand }: Pick<PodRecord, "demand">,
  node: NodeSettings,
): Claim[] {
  const pools = demand.picks.flatMap((pick) => {
    const range = poolRange(node, pick.pool);
    return range ? claimsOfPick({ ...pick, count: widthOf(range) }, range.first) : [];
  });
  return mergeClaims([...demand.claims, ...pools]);
}
