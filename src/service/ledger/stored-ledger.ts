import { notFound, StatusError } from "../../core/errors";
import type { BindingRef } from "../../core/ledger/binding";
import { decide } from "../../core/ledger/decide";
import type { Change, CommandContext, Draft, PodRow, Release } from "../../core/ledger/draft";
import { afterAbsence, type Run } from "../../core/ledger/resume";
import type { NodeRecord } from "../../core/ledger/schema";
import { buildLedger, type Ledger, type LedgerState } from "../../core/ledger/state";
import { nextTimer, runTimers } from "../../core/ledger/timers";
import { inherit, type Tombstone } from "../../core/ledger/tombstone";
import type { Page, PageQuery } from "../../core/page";
import type { PodRecord } from "../../core/pod/schema";
import type { Releases } from "../../core/ports/releases";
import { TIMINGS } from "../../core/timings";
import type { LedgerEvent, Role } from "../../core/values";
import type { Clock } from "../../placement/fleet";
import type { Outbox } from "../storage/outbox";

export type PodCursor = [namespace: string, name: string, serial: number];
export type PodQuery = PageQuery<PodCursor> & { live?: boolean };
export type EventQuery = PageQuery<number> & { port?: number; before?: number };

export function cursorOfPod({ record }: PodRow): PodCursor {
  return [record.namespace, record.name, record.serial];
}

/** Where a ledger is kept. Nothing here waits. */
export interface LedgerStore extends Outbox<Release> {
  /** Undefined if nothing is stored. Creates nothing, so that a mistyped name leaves no trace. */
  load(name: string | undefined): Stored | undefined;
  /** All of `changes` or none. Returns the events as they were folded. */
  commit(before: Ledger, after: Ledger, changes: readonly Change[]): LedgerEvent[];
  pods: Pick<CommandContext, "past" | "pastOfSource"> & {
    row(pod: PodRecord): PodRow;
    page(query: PodQuery): Page<PodRow, PodCursor>;
    refused(part: string, since: number): Iterable<PodRecord>;
  };
  events: {
    page(query: EventQuery, mostBytes?: number): Page<LedgerEvent, number>;
    warnings(since: number): Iterable<[foldKey: string, LedgerEvent]>;
    releasedUids(): Set<string>;
  };
  bundle(id: string): string | undefined;
  /** Reads what a load does not, and throws if that is damaged. */
  verify(): void;
  /** Events up to this revision may be gone. */
  horizon(): number;
  /** The release of one attempt, if it is still in the outbox. */
  pendingRelease(pod: BindingRef): Release | undefined;
}

export interface Stored {
  state: Omit<LedgerState, "poll">;
  releases?: Releases;
  pods: PodRecord[];
}

/** Who calls on which ledger. The ledger checks it, so that revocation costs no extra call. */
export interface Caller {
  node: string;
  role: Role;
  /** Of a node token. */
  epoch?: number;
  expiresAt?: number;
  /** Absent for the admin token itself. */
  tokenId?: string;
  /** The only one that its token may use. */
  namespace?: string;
}

/** Tokens that were made without an id share one with all others of their role. */
export function sharedIdOf(role: Role): string {
  return `role:${role}`;
}

export interface Commit {
  before: Ledger;
  after: Ledger;
  changes: readonly Change[];
  events: readonly LedgerEvent[];
}

export interface Committed<T> {
  answer: T;
  /** Whether it took a revision, or would have. */
  changed: boolean;
  events: LedgerEvent[];
}

export interface LedgerWorld extends Clock {
  run?: Run;
  /** When its agent last said that nothing has changed, which it does without waking the ledger. */
  vouchedAt?(): number;
  onLoad(ledger: Ledger): void;
  onCommit(commit: Commit): void;
}

/**
 * Loads one node's ledger, decides on it, and commits. Nothing here awaits, so no other request can
 * come between a check and its write; and memory moves on only once a commit has returned.
 */
export class StoredLedger {
  private loaded: Ledger | undefined;
  /** That the service is back is stored with the next commit, so that a read writes nothing. */
  private hasUnsaved = false;
  /** Since it was loaded, so that neither empty nor older data passes for the cluster's word. */
  hasHeardCluster = false;

  constructor(
    readonly store: LedgerStore,
    private readonly world: LedgerWorld,
  ) {}

  /** The ledger as of now: what is due has happened, however late the alarm is, but for a backlog. */
  open(name?: string): Ledger {
    const now = this.world.now();
    // An alarm does not know the name, and a blank ledger cannot tell it.
    if (!this.loaded || (name && !this.loaded.stated.name)) {
      const { state = { stated: { name } }, releases, pods } = this.store.load(name) ?? {};
      this.loaded = buildLedger({ ...state, poll: { at: now } }, releases, pods);
      this.hearPings();
      this.world.onLoad(this.loaded);
    } else if (now - (this.loaded.meta.heardAt ?? now) > TIMINGS.clockJitter) this.hearPings();
    const resumed = afterAbsence(this.loaded, this.world.run, now);
    if (resumed) {
      this.loaded = { ...this.loaded, meta: { ...this.loaded.meta, ...resumed } };
      this.hasUnsaved = true;
    }
    if (!this.loaded.meta.backlog && nextTimer(this.loaded) <= now) this.run(runTimers);
    return this.loaded;
  }

  /** The time of a ping goes with its connection. */
  keepPings(): void {
    if (this.open().occupancy.node.fed) this.run((draft) => draft.setMeta({}));
  }

  /** In memory only: the runtime keeps the time for as long as the connection lasts. */
  private hearPings(): void {
    const { ledger } = this;
    const { heardAt, silent } = ledger.meta;
    if (heardAt === undefined || silent || !ledger.occupancy.node.fed) return;
    const at = this.world.vouchedAt?.() ?? 0;
    if (at > heardAt) this.loaded = { ...ledger, meta: { ...ledger.meta, heardAt: at } };
  }

  /** One turn at what is due. A backlog gets no other, so that it does not slow every request. */
  takeTurn(): Ledger {
    const { meta } = this.loaded ?? {};
    if (meta?.backlog) this.run(runTimers);
    // Or each alarm of a ledger that sleeps in between would find the service just back.
    if (this.open().node && this.hasUnsaved) this.run((draft) => draft.setMeta({}));
    return this.ledger;
  }

  /** It is stored with the next commit. */
  inherit(tombstone: Tombstone): void {
    this.loaded = inherit(this.ledger, tombstone);
  }

  openFor({ node, epoch }: Caller): Ledger {
    const ledger = this.open(node);
    if (isRevoked(epoch, ledger))
      throw new StatusError("Unauthorized", `the tokens of node ${node} have been revoked`);
    return ledger;
  }

  /** As of the last `open` or commit. */
  get ledger(): Ledger {
    return this.loaded ?? this.open();
  }

  requireNode(): NodeRecord {
    const { node, stated } = this.ledger;
    if (!node) throw notFound(`node ${stated.name} not found`);
    return node;
  }

  run<T>(command: (draft: Draft) => T, dryRun = false): Committed<T> {
    const { store, world, ledger: before } = this;
    const context: CommandContext = {
      now: world.now(),
      newUid: world.newUid,
      past: (name) => store.pods.past(name),
      pastOfSource: (source) => store.pods.pastOfSource(source),
      stored: (pod) => store.pods.row(pod),
      releasedUids: () => (before.node ? store.events.releasedUids() : new Set()),
    };
    const { answer, ledger: after, changes } = decide(before, context, command);
    const changed = after.revision > before.revision;
    if (dryRun) return { answer, changed, events: [] };
    const events = changes.length > 0 ? store.commit(before, after, changes) : [];
    this.loaded = after;
    this.hasUnsaved &&= changes.length === 0;
    if (changes.length > 0) world.onCommit({ before, after, changes, events });
    return { answer, changed, events };
  }
}

export function isRevoked(epoch: number | undefined, { meta }: Ledger): boolean {
  return epoch !== undefined && epoch < (meta.tokenEpoch ?? 0);
}
