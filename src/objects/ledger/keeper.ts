import type { LedgerEvent } from "../../core/answers";
import { StatusError } from "../../core/errors";
import { decide } from "../../core/ledger/decide";
import type { Change, Draft, Moment, NodeRecord } from "../../core/ledger/draft";
import { lapseLeases } from "../../core/ledger/pod-commands";
import type { Ledger } from "../../core/ledger/state";
import type { PodName, PodRecord } from "../../core/pod";
import type { Visit } from "../env";
import { LedgerStore, type Snapshot } from "./store";

export interface Committed<T> {
  answer: T;
  changed: boolean;
  events: LedgerEvent[];
}

/**
 * Keeps one node's ledger in memory and in storage alike. Nothing here awaits, so no other request
 * can come between a check and its write; and memory moves on only once a commit has returned.
 */
export class Keeper {
  readonly store: LedgerStore;
  private snapshot: Snapshot | undefined;
  /** When the alarm is known to ring at the latest. */
  private alarmAt = Number.POSITIVE_INFINITY;

  constructor(
    private readonly storage: DurableObjectStorage,
    private readonly onCommit: (events: readonly LedgerEvent[], after: Snapshot) => void,
  ) {
    this.store = new LedgerStore(storage);
  }

  /** The ledger as of now: leases that are due have lapsed, however late the alarm is. */
  open(name: string | undefined): Snapshot {
    if (!this.snapshot) {
      this.snapshot = this.store.load(name);
      // It was set with the commit that made it necessary.
      this.alarmAt = nextTimer(this.snapshot.ledger);
    }
    if (nextTimer(this.snapshot.ledger) <= Date.now())
      this.commit(this.snapshot, lapseLeases, false);
    return this.snapshot;
  }

  visit({ node, epoch }: Visit): Snapshot {
    const snapshot = this.open(node);
    if (isRevoked(epoch, snapshot))
      throw new StatusError("Unauthorized", `the tokens of node ${node} have been revoked`);
    return snapshot;
  }

  existing(visit: Visit): Snapshot & { node: NodeRecord } {
    const { node, ...snapshot } = this.visit(visit);
    if (!node) throw new StatusError("NotFound", `node ${visit.node} not found`);
    return { ...snapshot, node };
  }

  past(name: PodName): PodRecord | undefined {
    return this.snapshot?.counters.pastPods.count ? this.store.pods.past(name) : undefined;
  }

  commit<T>(before: Snapshot, command: (draft: Draft) => T, dryRun = false): Committed<T> {
    const moment: Moment = { now: Date.now(), newUid: () => crypto.randomUUID() };
    const { answer, ledger, changes } = decide(before.ledger, moment, command);
    const changed = changes.length > 0;
    if (dryRun || !changed) return { answer, changed, events: [] };
    const born = !before.node && ledger.revision > before.ledger.revision;
    const all = born ? [implicitNode(ledger, moment), ...changes] : changes;
    const [after, events] = this.store.commit(before, ledger, all);
    this.snapshot = after;
    this.arm();
    this.onCommit(events, after);
    return { answer, changed, events };
  }

  onAlarm(): void {
    const { ledger } = this.open(undefined);
    // A deleted node has no name to load under; the next request brings one.
    if (ledger.occupancy.node.name === undefined) this.snapshot = undefined;
    this.alarmAt = Number.POSITIVE_INFINITY;
    this.arm();
  }

  /** Setting the alarm is billed as a row, so it is only ever brought forward. */
  private arm(): void {
    const next = this.snapshot ? nextTimer(this.snapshot.ledger) : Number.POSITIVE_INFINITY;
    const pending = this.alarmAt > Date.now() ? this.alarmAt : Number.POSITIVE_INFINITY;
    if (next >= pending) return;
    this.alarmAt = next;
    // Not awaited: it is then stored together with the commit before it.
    void this.storage.setAlarm(next);
  }
}

export function isRevoked(epoch: number | undefined, { ledger }: Snapshot): boolean {
  return epoch !== undefined && epoch < (ledger.marks.tokenEpoch ?? 0);
}

function nextTimer({ leases }: Ledger): number {
  return leases?.first ?? Number.POSITIVE_INFINITY;
}

/** A node comes into being at its first write. */
function implicitNode({ revision, stated }: Ledger, { now, newUid }: Moment): Change {
  return {
    kind: "node",
    node: { uid: newUid(), revision, createdAt: now, settings: stated, manifest: "{}" },
  };
}
