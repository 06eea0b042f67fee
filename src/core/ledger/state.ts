import { Map as PersistentMap } from "immutable";
import type { NodeSettings } from "../node";
import { emptyNode, type Occupancy, tally } from "../occupancy";
import { isLive, keyOf, type PodName, type PodRecord } from "../pod/record";
import { type Interval, type IntervalTree, insert, remove } from "../ports/interval-tree";
import type { Releases } from "../ports/releases";
import { fileListeners, type Host, withCapacity } from "./host";
import { dequeue, EMPTY_QUEUE, enqueue, type Queue } from "./queue";

export interface Quarantine {
  /** When the host rejected pods, since the last quarantine. */
  rejections: number[];
  until?: number;
  last?: { endedAt: number; lengthMs: number };
}

/** Small facts that are stored with every commit, and take no revision. */
export interface LedgerMeta {
  /** Whether the node has ever had a pod for its kubelet. */
  hasServed?: boolean;
  /** Node tokens from an earlier epoch are revoked. */
  tokenEpoch?: number;
  /** When each reporter last observed the host. */
  heard?: Record<string, number>;
  /** When the host itself was last heard of. */
  heardAt?: number;
  silent?: boolean;
  quarantine?: Quarantine;
  /** For each directory shard, the latest attempt that is decided. No earlier one can land. */
  fences?: Record<number, number>;
  /** Grants, and refusals by reason. */
  decisions?: Record<string, number>;
  /** Whether the fleet index is known to have the node's name. */
  registered?: boolean;
  /** Some parts of a backup are in, and others are to come. */
  restoring?: boolean;
}

/** What a ledger is built from, beside its pods. */
export interface LedgerState {
  revision: number;
  stated: NodeSettings;
  host: Host;
  meta: LedgerMeta;
}

/** One node's live pods. Immutable; the indexes all derive from the pods and the ground. */
export interface Ledger extends LedgerState {
  occupancy: Occupancy;
  /** By name, newest first: earlier versions stay while their host still runs them. */
  pods: PersistentMap<string, readonly PodRecord[]>;
  podsBySource: PersistentMap<string, number>;
  leases: IntervalTree<Lease>;
  queue: Queue;
}

export interface Lease extends Interval {
  pod: PodRecord;
}

export function buildLedger(
  {
    revision = 0,
    stated,
    host = [],
    meta = {},
  }: Partial<LedgerState> & Pick<LedgerState, "stated">,
  releases: Releases = [],
  pods: Iterable<PodRecord> = [],
): Ledger {
  const empty = emptyNode(withCapacity(stated, host), releases);
  let ledger: Ledger = {
    revision,
    stated,
    host,
    meta,
    occupancy: { ...empty, held: fileListeners(empty.held, host, "with") },
    pods: PersistentMap(),
    podsBySource: PersistentMap(),
    leases: undefined,
    queue: EMPTY_QUEUE,
  };
  for (const pod of pods) ledger = file(ledger, pod, 1);
  return ledger;
}

export function versionsOf(ledger: Ledger, pod: PodName): readonly PodRecord[] {
  return ledger.pods.get(keyOf(pod)) ?? [];
}

export function livePods(ledger: Ledger): PodRecord[] {
  return [...ledger.pods.values()].flat().sort((a, b) => a.serial - b.serial);
}

/** Files a pod in every index (+1), or takes it out of them (-1). */
export function file(ledger: Ledger, pod: PodRecord, sign: 1 | -1): Ledger {
  if (!isLive(pod)) return ledger;
  const adding = sign > 0;
  const others = versionsOf(ledger, pod).filter(({ uid }) => uid !== pod.uid);
  const versions = adding ? [pod, ...others].sort((a, b) => b.serial - a.serial) : others;
  const ofSource = ledger.podsBySource.get(pod.source, 0) + sign;
  let { leases, queue } = ledger;
  if (pod.expiresAt !== undefined) {
    const lease = { first: pod.expiresAt, last: pod.expiresAt, id: pod.serial, pod };
    leases = adding ? insert(leases, lease) : remove(leases, lease);
  }
  if (pod.state === "Waiting")
    queue = (adding ? enqueue : dequeue)(queue, pod, ledger.occupancy.node);
  return {
    ...ledger,
    occupancy: tally(ledger.occupancy, pod, sign),
    pods:
      versions.length > 0 ? ledger.pods.set(keyOf(pod), versions) : ledger.pods.delete(keyOf(pod)),
    podsBySource:
      ofSource > 0
        ? ledger.podsBySource.set(pod.source, ofSource)
        : ledger.podsBySource.delete(pod.source),
    leases,
    queue,
  };
}
