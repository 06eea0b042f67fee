import { zip } from "../core/collections";
import { hasCause, StatusError } from "../core/errors";
import type { DirectoryEntry } from "../core/fleet/schema";
import type { BindingRef, BindOutcome } from "../core/ledger/binding";
import { AttemptNumbers } from "../core/ledger/fence";
import type { Page, PageQuery } from "../core/page";
import { keyOf, type PodName } from "../core/pod/record";
import type { Rejection } from "../core/pod/schema";
import { TIMINGS } from "../core/timings";
import type { Result } from "../core/values";
import {
  afterOutcome,
  cancelled,
  type EntryCursor,
  isBeingBound,
  refusedResult,
  toSubmission,
  unassigned,
} from "./entry";
import type { Clock, NodeCalls } from "./fleet";
import { inGroups } from "./shards";

export interface EntryStore {
  get(name: PodName): DirectoryEntry | undefined;
  due(now: number): DirectoryEntry[];
  /** Those for which placement found no node, newest first. */
  unplaced(): Iterable<Omit<DirectoryEntry, "manifest">>;
  page(query: PageQuery<EntryCursor>): Page<DirectoryEntry>;
  /** All or none, and durable before any later call leaves. */
  write(puts: readonly DirectoryEntry[], removals: readonly PodName[]): void;
  /** For what the node can tell again. It is read back at once, and stored with the next write or alarm. */
  writeLater(puts: readonly DirectoryEntry[]): void;
}

export interface DirectoryWorld extends Clock {
  ledger(node: string): NodeCalls;
}

/** Calls to one node may overtake each other, and the overtaken one is then made again. */
const MOST_OVERTAKINGS = 8;

const nodeOf = ({ node }: DirectoryEntry): string => `${node}`;

/**
 * The directory's side of the binding protocol, which docs/architecture.md describes.
 *
 * The simple design is to call the node, store its answer, and try another node after a failure.
 * That puts a pod on two nodes: a call that failed may have been granted, or may still arrive, and a
 * crash between the call and the write forgets it. So the attempt is stored first, and the pod
 * leaves a node only once that node has refused, cancelled or released the attempt. Other requests
 * run at every `await`, so each later step reads the entry again, and applies only at the same attempt.
 */
export class Binder {
  private readonly numbers = new AttemptNumbers();
  /** Spares an attempt that is under way from being cancelled. Safety does not rest on it. */
  private readonly underWay = new Map<string, Promise<unknown>>();

  constructor(
    private readonly shard: number,
    private readonly store: EntryStore,
    private readonly world: DirectoryWorld,
  ) {}

  isUnderWay(pod: PodName): boolean {
    return this.underWay.has(keyOf(pod));
  }

  /** Runs `next` at a moment when none of the pods is being bound. `verify` also asks about bound ones. */
  async whenSettled<T>(
    names: readonly PodName[],
    verify: boolean,
    next: () => T | Promise<T>,
  ): Promise<T> {
    for (let verified = !verify; ; ) {
      const running = names.flatMap((name) => this.underWay.get(keyOf(name)) ?? []);
      if (running.length > 0) {
        await Promise.allSettled(running);
        continue;
      }
      const open = names
        .flatMap((name) => this.store.get(name) ?? [])
        .filter((entry) => (verified ? isBeingBound(entry) : entry.node));
      if (open.length === 0) return next();
      await this.resolve(open);
      verified = true;
    }
  }

  attempt(entries: readonly DirectoryEntry[], placed: boolean): Promise<Result[]> {
    const begun = this.begin(entries);
    const sent = inGroups(begun, nodeOf, (_, group) => this.send(group, placed));
    const done = sent.finally(() => {
      for (const entry of begun) this.underWay.delete(keyOf(entry));
    });
    for (const entry of begun) this.underWay.set(keyOf(entry), done);
    return done;
  }

  /** Stored before the node is called, so that a crash leaves a trace to heal from. */
  private begin(entries: readonly DirectoryEntry[]): DirectoryEntry[] {
    const terms = { attempt: this.nextNumber(), dueAt: this.world.now() + TIMINGS.retry };
    const begun = entries.map((entry) => ({ ...entry, ...terms }));
    this.store.write(begun, []);
    return begun;
  }

  private async send(entries: DirectoryEntry[], placed: boolean, tries = 0): Promise<Result[]> {
    const { node = "", attempt: number = 0 } = entries[0] ?? {};
    const ledger = this.world.ledger(node);
    const attempt = { shard: this.shard, number };
    const bound = await ledger
      .bind(attempt, entries.map(toSubmission), placed)
      .catch((error: Error) => error);
    if ("results" in bound) {
      const answered = zip(entries, bound.results);
      const now = this.world.now();
      const settled = answered.flatMap(([asked, result]) => {
        const { admitted, reason = "", message = "" } = result;
        const entry = this.current(asked);
        const next =
          entry &&
          (admitted
            ? afterOutcome(entry, { kind: "held", result }, now)
            : unassigned(entry, { reason, message }, now));
        return next ? { ...next, revision: this.nextNumber() } : [];
      });
      // Should a grant be lost, its attempt is still stored, and is resolved to the same end.
      this.store.writeLater(settled.filter(({ grant }) => grant));
      this.store.write(
        settled.filter(({ grant }) => !grant),
        [],
      );
      return answered.map(([{ uid }, result]) => ({ ...result, uid }));
    }
    // Even after an error, since a repeat of the call may yet land. A lost ledger takes no repeat.
    const lost = bound instanceof StatusError && hasCause(bound, "LedgerLost");
    const outcomes = lost
      ? entries.map((): BindOutcome => ({ kind: "absent" }))
      : await ledger.resolve(entries.map((entry) => this.refOf(entry)));
    const untouched =
      outcomes.every(({ kind }) => kind === "absent") &&
      entries.every((entry) => this.current(entry));
    if ("fence" in bound && untouched && tries < MOST_OVERTAKINGS) {
      this.numbers.stayAbove(bound.fence);
      return this.send(this.begin(entries), placed, tries + 1);
    }
    const refusal =
      bound instanceof StatusError && (lost || bound.toStatus().code < 500) ? bound : undefined;
    const why = refusal && { reason: refusal.reason, message: refusal.message };
    this.apply(zip(entries, outcomes), why);
    if (refusal && !placed && untouched) throw refusal;
    return zip(entries, outcomes).map(([entry, outcome]) =>
      outcome.kind === "held" ? outcome.result : refusedResult(entry, why ?? cancelled(entry)),
    );
  }

  async resolve(entries: readonly DirectoryEntry[]): Promise<void> {
    await inGroups(entries, nodeOf, async (node, group) => {
      const refOf = group.map((entry) => this.refOf(entry));
      this.apply(zip(group, await this.world.ledger(node).resolve(refOf)));
    });
  }

  async isRunning(entry: DirectoryEntry): Promise<boolean> {
    if (!entry.node || !entry.grant) return false;
    const [outcome] = await this.world.ledger(entry.node).resolve([this.refOf(entry)]);
    return outcome?.kind === "held" && outcome.result.state === "Running";
  }

  private refOf({ namespace, name, uid, attempt = 0 }: DirectoryEntry): BindingRef {
    return { namespace, name, uid, attempt: { shard: this.shard, number: attempt } };
  }

  private current(asked: AtAttempt): DirectoryEntry | undefined {
    const entry = this.store.get(asked);
    const same =
      entry?.uid === asked.uid && entry.node === asked.node && entry.attempt === asked.attempt;
    return same ? entry : undefined;
  }

  /** Changes the entries that are still at their attempt. `why` is the node's reason for not taking them, if it gave one. */
  apply(outcomes: readonly (readonly [AtAttempt, BindOutcome])[], why?: Rejection): void {
    this.save(
      outcomes.flatMap(([asked, outcome]) => {
        const entry = this.current(asked);
        return entry ? [[entry, afterOutcome(entry, outcome, this.world.now(), why)]] : [];
      }),
    );
  }

  save(
    changes: readonly (readonly [before: DirectoryEntry, after: DirectoryEntry | undefined])[],
  ): void {
    const changed = changes.filter(([before, after]) => before !== after);
    this.store.write(
      changed.flatMap(([, after]) => (after ? { ...after, revision: this.nextNumber() } : [])),
      changed.flatMap(([before, after]) => (after ? [] : before)),
    );
  }

  /** For attempts, and for the revisions of entries. */
  nextNumber(): number {
    return this.numbers.next(this.world.now());
  }
}

type AtAttempt = PodName & Pick<DirectoryEntry, "uid" | "node" | "attempt">;
