import { StatusError } from "../../core/errors";
import { decide } from "../../core/ledger/decide";
import type { Change, CommandContext, Draft, NodeRecord } from "../../core/ledger/draft";
import type { Ledger } from "../../core/ledger/state";
import { nextTimer, runTimers } from "../../core/ledger/timers";
import type { PodName, PodRecord } from "../../core/pod/record";
import type { LedgerEvent } from "../../core/values";
import { Alarm } from "../alarm";
import type { Caller } from "../env";
import { LedgerStore, type Snapshot } from "./sql-store";

export interface Commit {
  before: Snapshot;
  after: Snapshot;
  changes: readonly Change[];
  events: readonly LedgerEvent[];
}

export interface Committed<T> {
  answer: T;
  changed: boolean;
  events: LedgerEvent[];
}

/**
 * Keeps one node's ledger in memory and in storage alike. Nothing here awaits, so no other request
 * can come between a check and its write; and memory moves on only once a commit has returned.
 */
export class StoredLedger {
  readonly store: LedgerStore;
  private snapshot: Snapshot | undefined;
  readonly alarm: Alarm;

  constructor(
    storage: DurableObjectStorage,
    private readonly onCommit: (commit: Commit) => void,
  ) {
    this.store = new LedgerStore(storage);
    this.alarm = new Alarm(storage);
  }

  /** The ledger as of now: what is due has happened, however late the alarm is. */
  open(name?: string): Snapshot {
    if (!this.snapshot) {
      this.snapshot = this.store.load(name);
      // It was set with the commit that made it necessary.
      this.alarm.at = nextTimer(this.snapshot.ledger);
    }
    if (nextTimer(this.snapshot.ledger) <= Date.now()) this.commit(this.snapshot, runTimers);
    return this.snapshot;
  }

  caller({ node, epoch }: Caller): Snapshot {
    const snapshot = this.open(node);
    if (isRevoked(epoch, snapshot))
      throw new StatusError("Unauthorized", `the tokens of node ${node} have been revoked`);
    return snapshot;
  }

  existing(caller: Caller): Snapshot & { node: NodeRecord } {
    const { node, ...snapshot } = this.caller(caller);
    if (!node) throw new StatusError("NotFound", `node ${caller.node} not found`);
    return { ...snapshot, node };
  }

  past(name: PodName): PodRecord | undefined {
    return this.snapshot?.counters.pastPods.count ? this.store.pods.past(name) : undefined;
  }

  commit<T>(before: Snapshot, command: (draft: Draft) => T, dryRun = false): Committed<T> {
    const context: CommandContext = { now: Date.now(), newUid: () => crypto.randomUUID() };
    const { answer, ledger, changes } = decide(before.ledger, context, command);
    const changed = changes.length > 0;
    if (dryRun || !changed) return { answer, changed, events: [] };
    const born = !before.node && ledger.revision > before.ledger.revision;
    const all = born ? [implicitNode(ledger, context), ...changes] : changes;
    const [after, events] = this.store.commit(before, ledger, all);
    this.snapshot = after;
    this.alarm.ringBy(nextTimer(ledger));
    this.onCommit({ before, after, changes, events });
    return { answer, changed, events };
  }

  onAlarm(): void {
    const { ledger } = this.open();
    this.alarm.rang();
    this.alarm.ringBy(nextTimer(ledger));
  }
}

export function isRevoked(epoch: number | undefined, { ledger }: Snapshot): boolean {
  return epoch !== undefined && epoch < (ledger.meta.tokenEpoch ?? 0);
}

/** A node comes into being at its first write. */
function implicitNode({ revision, stated }: Ledger, { now, newUid }: CommandContext): Change {
  return {
    kind: "node",
    node: { uid: newUid(), revision, createdAt: now, settings: stated, manifest: "{}" },
  };
}
