// One shard of the pod directory: it sees to it that a pod is on one node at most. The protocol is
// in docs/architecture.md. Every step after an `await` reads the entry again, and applies only if
// it is still at the same attempt.

import type { Result } from "../core/answers";
import { StatusError } from "../core/errors";
import type { Bound, Fate, Sought } from "../core/ledger/binding";
import type { Release } from "../core/ledger/draft";
import { requirePreconditions, type Target } from "../core/ledger/pod-commands";
import type { PodRow } from "../core/ledger/render";
import { clash } from "../core/ledger/restore";
import type { Submission } from "../core/ledger/submission";
import { type Attempt, keyOf, type PodName, type Rejection } from "../core/pod";
import { TIMINGS } from "../core/timings";
import {
  type Asked,
  afterFate,
  cancelled,
  type Entry,
  isBeingBound,
  refusedResult,
  rowOf,
  toSubmission,
  unassigned,
} from "./entry";
import { inGroups, zip } from "./shards";

export interface EntryStore {
  get(name: PodName): Entry | undefined;
  due(now: number): Entry[];
  /** All or none, and durable before any later call leaves. */
  write(puts: readonly Entry[], removals: readonly PodName[]): void;
}

export interface BindTerms {
  ttlSeconds?: number;
  placed?: boolean;
}

export interface DirectoryWorld {
  now(): number;
  newUid(): string;
  ledger(node: string): {
    bind(attempt: Attempt, pods: Submission[], placed: boolean): Promise<Bound>;
    resolve(pods: Sought[]): Promise<Fate[]>;
    deletePod(target: Target, force: boolean): Promise<PodRow>;
  };
}

export interface Created {
  entry: Entry;
  /** `taken`: the name belongs to another pod, which `entry` is. */
  outcome: "created" | "unchanged" | "taken";
}

export type Assignment = Target & { node: string };

/** `final` if no other node would help. */
export interface Tried {
  result: Result;
  final?: boolean;
}

/** Calls to one node may overtake each other, and the overtaken one is then made again. */
const MOST_OVERTAKINGS = 8;

export class Directory {
  private lastNumber = 0;
  /** Spares an attempt that is under way from being cancelled. Safety does not rest on it. */
  private readonly underWay = new Map<string, Promise<unknown>>();

  constructor(
    private readonly shard: number,
    private readonly store: EntryStore,
    private readonly world: DirectoryWorld,
  ) {}

  create(pods: readonly Submission[], terms: BindTerms & { dryRun?: boolean }): Promise<Created[]> {
    return this.whenSettled(pods, true, () => {
      const created = pods.map((pod) => this.entryFor(pod, terms));
      if (!terms.dryRun)
        this.store.write(
          created.flatMap(({ entry, outcome }) => (outcome === "created" ? [entry] : [])),
          [],
        );
      return created;
    });
  }

  find(target: Target): Promise<Entry> {
    return this.whenSettled([target], true, () => this.existing(target));
  }

  /** For a caller that has chosen the node. */
  bind({ node, ...target }: Assignment): Promise<Result[]> {
    return this.whenSettled([target], false, () => {
      const entry = this.existing(target);
      requirePreconditions(`pod ${keyOf(target)}`, target, entry);
      if (entry.node)
        throw new StatusError(
          "Conflict",
          `pod ${keyOf(target)} is already assigned to node "${entry.node}"`,
        );
      return this.attempt([{ ...entry, node, placed: undefined, displaced: undefined }], false);
    });
  }

  /** For placement, to which a pod that is bound already is as good as placed. */
  place(assignments: readonly (Asked & { node: string })[]): Promise<Tried[]> {
    return this.whenSettled(assignments, false, async () => {
      const entries = assignments.map(({ uid, node, ...name }) => {
        const entry = this.store.get(name);
        return entry && entry.uid === uid ? { ...entry, node } : undefined;
      });
      const open = entries.filter((entry) => entry !== undefined).filter(({ grant }) => !grant);
      const results = await this.attempt(open, true);
      return assignments.map((pod, index): Tried => {
        const entry = entries[index];
        const result = entry && (entry.grant ?? results[open.indexOf(entry)]);
        const message = "the pod was deleted or replaced while it was being placed";
        return result
          ? { result }
          : { result: refusedResult(pod, { reason: "Conflict", message }), final: true };
      });
    });
  }

  /** Records why placement found no node. Returns the grant of a pod that another caller has placed. */
  giveUp(pods: readonly (Target & { refusal: Rejection })[]): Promise<(Result | undefined)[]> {
    return this.whenSettled(pods, false, () => {
      const entries = pods.map((pod) => {
        const entry = this.store.get(pod);
        return { entry: entry?.uid === pod.uid ? entry : undefined, pod };
      });
      this.save(
        entries.flatMap(({ entry, pod }) =>
          entry && !entry.node
            ? [
                [
                  entry,
                  unassigned({ ...entry, displaced: undefined }, pod.refusal, this.world.now()),
                ],
              ]
            : [],
        ),
      );
      return entries.map(({ entry }) => entry?.grant);
    });
  }

  async delete(target: Target, force: boolean): Promise<PodRow & { node?: string }> {
    const entry = await this.whenSettled([target], true, () => {
      const found = this.existing(target);
      // A bound pod has two versions, the directory's and its node's, and either will do.
      const resourceVersion = found.node ? undefined : target.resourceVersion;
      requirePreconditions(`pod ${keyOf(target)}`, { uid: target.uid, resourceVersion }, found);
      // Not placed again, should its host reject it before the delete arrives.
      this.save([[found, found.node ? { ...found, placed: undefined } : undefined]]);
      return found;
    });
    const { namespace, name, uid, node, revision } = entry;
    if (!node) return rowOf(entry);
    const resourceVersion =
      target.resourceVersion === `${revision}` ? undefined : target.resourceVersion;
    const row = await this.world
      .ledger(node)
      .deletePod({ namespace, name, uid, resourceVersion }, force);
    if (row.record.state === "Ended") this.apply([[entry, { kind: "released" }]]);
    return { ...row, node };
  }

  released(node: string, releases: readonly Release[]): void {
    this.apply(
      releases.map(({ attempt, rejection, ...pod }) => [
        { ...pod, node, attempt: attempt.number },
        { kind: "released", rejection },
      ]),
    );
  }

  /** From a backup, once the nodes have theirs. Returns how many it has written. */
  async restore(entries: readonly Entry[], overwrite: boolean, dryRun: boolean): Promise<number> {
    const rivals = entries
      .flatMap((entry) => this.store.get(entry) ?? [])
      .filter((known) => !entries.some(({ uid }) => uid === known.uid));
    if (rivals[0] && !overwrite) throw clash(`pod ${keyOf(rivals[0])} is not as the backup has it`);
    if (dryRun) return 0;
    for (const { namespace, name, uid } of rivals) {
      await this.delete({ namespace, name, uid }, true).catch((error) => {
        // The import of its node has replaced it already.
        if (Object(error).reason !== "NotFound") throw error;
      });
    }
    const missing = entries.filter((entry) => !this.store.get(entry));
    this.store.write(missing, []);
    return this.whenSettled(missing, true, () => missing.length);
  }

  /** Does what is due. Returns the pods that need a new node. */
  async heal(): Promise<Entry[]> {
    const now = this.world.now();
    const due = this.store.due(now);
    const needed = (entry: Entry): boolean => entry.node !== undefined || entry.displaced === true;
    // Put off first, so that whatever fails below is tried again.
    this.store.write(
      due.filter(needed).map((entry) => ({ ...entry, dueAt: now + TIMINGS.retry })),
      due.filter((entry) => !needed(entry)),
    );
    await this.resolve(
      due.filter((entry) => isBeingBound(entry) && !this.underWay.has(keyOf(entry))),
    ).catch(() => {});
    return due
      .flatMap((name) => this.store.get(name) ?? [])
      .filter(({ displaced, node }) => displaced && !node);
  }

  private existing(name: PodName): Entry {
    const entry = this.store.get(name);
    if (!entry) throw new StatusError("NotFound", `pod ${keyOf(name)} not found`);
    return entry;
  }

  private entryFor(pod: Submission, { placed, ttlSeconds }: BindTerms): Created {
    const known = this.store.get(pod);
    const same =
      known?.specDigest === pod.specDigest &&
      known.metadataDigest === pod.metadataDigest &&
      known.demand.nodeName === pod.demand.nodeName &&
      !pod.generateName;
    // A pod that found no node is judged afresh, as it is written now.
    const open = known && !known.node && placed && (same || (known.placed && !pod.generateName));
    if (known && !open) return { entry: known, outcome: same ? "unchanged" : "taken" };
    const now = this.world.now();
    const kept =
      known && same ? known : { uid: this.world.newUid(), createdAt: pod.createdAt ?? now };
    const fresh = {
      ...pod,
      uid: kept.uid,
      createdAt: kept.createdAt,
      generateName: undefined,
      revision: this.nextNumber(),
      since: now,
    };
    const entry = {
      ...fresh,
      rejectedBy: {},
      placed,
      ttlSeconds: ttlSeconds ?? (same ? known?.ttlSeconds : undefined),
    };
    return { entry: unassigned(entry, undefined, now), outcome: "created" };
  }

  /** Runs `next` at a moment when none of the pods is being bound. `verify` also asks about bound ones. */
  private async whenSettled<T>(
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

  private attempt(entries: readonly Entry[], placed: boolean): Promise<Result[]> {
    const begun = this.begin(entries);
    const done = inGroups(
      begun,
      ({ node }) => `${node}`,
      (node, group) => this.send(node, group, placed),
    ).finally(() => {
      for (const entry of begun) this.underWay.delete(keyOf(entry));
    });
    for (const entry of begun) this.underWay.set(keyOf(entry), done);
    return done;
  }

  /** Stored before the node is called, so that a crash leaves a trace to heal from. */
  private begin(entries: readonly Entry[]): Entry[] {
    const terms = { attempt: this.nextNumber(), dueAt: this.world.now() + TIMINGS.retry };
    const begun = entries.map((entry) => ({ ...entry, ...terms }));
    this.store.write(begun, []);
    return begun;
  }

  private async send(
    node: string,
    entries: readonly Entry[],
    placed: boolean,
    overtakings = 0,
  ): Promise<Result[]> {
    const ledger = this.world.ledger(node);
    const attempt = { shard: this.shard, number: entries[0]?.attempt ?? 0 };
    const bound = await ledger
      .bind(attempt, entries.map(toSubmission), placed)
      .catch(() => undefined);
    if (bound && "results" in bound) {
      this.save(
        zip(entries, bound.results).flatMap(([sent, result]) => {
          const entry = this.current(sent);
          const { admitted, reason = "", message = "" } = result;
          const now = this.world.now();
          return entry
            ? [
                [
                  entry,
                  admitted
                    ? afterFate(entry, { kind: "held", result }, now)
                    : unassigned(entry, { reason, message }, now),
                ],
              ]
            : [];
        }),
      );
      return zip(entries, bound.results).map(([{ uid }, result]) => ({ ...result, uid }));
    }
    const fates = await ledger.resolve(entries.map((entry) => this.sought(entry)));
    const untouched =
      fates.every(({ kind }) => kind === "absent") && entries.every((entry) => this.current(entry));
    if (bound && untouched && overtakings < MOST_OVERTAKINGS) {
      this.lastNumber = Math.max(this.lastNumber, bound.fence);
      return this.send(node, this.begin(entries), placed, overtakings + 1);
    }
    this.apply(zip(entries, fates));
    return zip(entries, fates).map(([entry, fate]) =>
      fate.kind === "held" ? fate.result : refusedResult(entry, cancelled(entry)),
    );
  }

  private async resolve(entries: readonly Entry[]): Promise<void> {
    await inGroups(
      entries,
      ({ node }) => `${node}`,
      async (node, group) => {
        this.apply(
          zip(
            group,
            await this.world.ledger(node).resolve(group.map((entry) => this.sought(entry))),
          ),
        );
        return [];
      },
    );
  }

  private sought({ namespace, name, uid, attempt = 0 }: Entry): Sought {
    return { namespace, name, uid, attempt: { shard: this.shard, number: attempt } };
  }

  private current(asked: AtAttempt): Entry | undefined {
    const entry = this.store.get(asked);
    const same =
      entry?.uid === asked.uid && entry.node === asked.node && entry.attempt === asked.attempt;
    return same ? entry : undefined;
  }

  private apply(fates: readonly (readonly [AtAttempt, Fate])[]): void {
    this.save(
      fates.flatMap(([asked, fate]) => {
        const entry = this.current(asked);
        return entry ? [[entry, afterFate(entry, fate, this.world.now())]] : [];
      }),
    );
  }

  private save(changes: readonly (readonly [before: Entry, after: Entry | undefined])[]): void {
    const changed = changes.filter(([before, after]) => before !== after);
    this.store.write(
      changed.flatMap(([, after]) => (after ? { ...after, revision: this.nextNumber() } : [])),
      changed.flatMap(([before, after]) => (after ? [] : before)),
    );
  }

  /** From the clock, so that it needs no storage. A number that is too low is only overtaken. */
  private nextNumber(): number {
    this.lastNumber = Math.max(this.lastNumber + 1, this.world.now() * 1000);
    return this.lastNumber;
  }
}

type AtAttempt = PodName & Pick<Entry, "uid" | "node" | "attempt">;
