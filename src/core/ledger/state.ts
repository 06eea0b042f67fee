import { Map as PersistentMap } from "immutable";
import { canonicalJson } from "../json";
import type { NodeSettings } from "../node";
import { emptyNode, fileReservations, type Occupancy, tally } from "../occupancy";
import { DEFAULT_SOURCE, type SourcedName, scopedName, WITH_OWN_NAMES } from "../pod/origin";
import { isLive, type PodName } from "../pod/record";
import type { PodRecord } from "../pod/schema";
import { find, type Interval, type IntervalTree, insert, remove } from "../ports/interval-tree";
import type { Releases } from "../ports/releases";
import { fileListeners, type Host, withReported } from "./host";
import { dequeue, EMPTY_QUEUE, enqueue, type Queue, waitersOf } from "./queue";
import type { LedgerMeta, NodeRecord } from "./schema";

/** What a ledger is built from, beside its pods. */
export interface LedgerState {
  revision: number;
  /** Absent until the node's first write, and after its deletion. */
  node?: NodeRecord;
  stated: NodeSettings;
  host: Host;
  meta: LedgerMeta;
  /**
   * When the kubelet last fetched its manifest, and whether a later report has listed the pods.
   * It is never stored, so that a poll writes nothing; a ledger that wakes assumes one just then.
   */
  poll: { at: number; answered?: boolean };
}

/** One node's live pods. Immutable; the indexes all derive from the pods and the ground. */
export interface Ledger extends LedgerState {
  occupancy: Occupancy;
  /** By scoped name, newest first: earlier versions stay while their host still runs them. */
  pods: PersistentMap<string, IntervalTree<Ranked>>;
  podsBySource: PersistentMap<string, number>;
  leases: IntervalTree<Ranked>;
  queue: Queue;
}

/** A pod in an ordered set. */
interface Ranked extends Interval {
  pod: PodRecord;
}

export function buildLedger(
  state: Partial<LedgerState> & Pick<LedgerState, "stated">,
  releases: Releases = [],
  pods: Iterable<PodRecord> = [],
): Ledger {
  const { revision = 0, node, stated, host = [], meta = {}, poll = { at: 0 } } = state;
  const empty = emptyNode(withReported(stated, host), releases);
  let ledger: Ledger = {
    ...{ revision, node, stated, host, meta, poll },
    occupancy: { ...empty, held: fileListeners(empty.held, host, "with") },
    pods: PersistentMap(),
    podsBySource: PersistentMap(),
    leases: undefined,
    queue: EMPTY_QUEUE,
  };
  for (const pod of pods) ledger = file(ledger, pod, 1);
  return ledger;
}

export function versionsOf(ledger: Ledger, pod: SourcedName): readonly PodRecord[] {
  return podsIn(ledger.pods.get(scopedName(pod)));
}

function podsIn(tree: IntervalTree<Ranked>, pods: PodRecord[] = []): PodRecord[] {
  find(tree, Number.NEGATIVE_INFINITY, Number.POSITIVE_INFINITY, ({ pod }) => !pods.push(pod));
  return pods;
}

/** The pods keep their places in every index that the settings have no bearing on. */
export function withSettings(ledger: Ledger, stated: NodeSettings): Ledger {
  const { occupancy } = ledger;
  const node = withReported(stated, ledger.host);
  const held = fileReservations(
    fileReservations(occupancy.held, occupancy.node, "without"),
    node,
    "with",
  );
  const samePools = canonicalJson(node.pools) === canonicalJson(occupancy.node.pools);
  const queue = samePools
    ? ledger.queue
    : waitersOf(ledger.queue).reduce((filed, pod) => enqueue(filed, pod, node), EMPTY_QUEUE);
  return { ...ledger, stated, queue, occupancy: { ...occupancy, node, held } };
}

/** Of every scope, in the order in which a bare name means them: ours first. */
export function scopesOf({ namespace, name }: PodName): SourcedName[] {
  return [DEFAULT_SOURCE, ...WITH_OWN_NAMES].map((source) => ({ namespace, name, source }));
}

export function livePods(ledger: Ledger): PodRecord[] {
  const pods: PodRecord[] = [];
  for (const versions of ledger.pods.values()) podsIn(versions, pods);
  return pods.sort((a, b) => a.serial - b.serial);
}

/** Files a pod in every index (+1), or takes it out of them (-1). */
export function file(ledger: Ledger, pod: PodRecord, sign: 1 | -1): Ledger {
  if (!isLive(pod)) return ledger;
  const [adding, name] = [sign > 0, scopedName(pod)];
  const version = { first: -pod.serial, last: -pod.serial, id: 0, pod };
  const versions = (adding ? insert : remove)(ledger.pods.get(name), version);
  const ofSource = ledger.podsBySource.get(pod.source, 0) + sign;
  const { pods, podsBySource: sources } = ledger;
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
    pods: versions ? pods.set(name, versions) : pods.delete(name),
    podsBySource: ofSource > 0 ? sources.set(pod.source, ofSource) : sources.delete(pod.source),
    leases,
    queue,
  };
}
