import { zip } from "../core/collections";
import { conflict, notFound, StatusError } from "../core/errors";
import { newestMatching, type RefusalQuery } from "../core/fleet/refusals";
import type { DirectoryEntry } from "../core/fleet/schema";
import type { Release } from "../core/ledger/draft";
import { requirePreconditions, type Target } from "../core/ledger/pod-commands";
import { clash } from "../core/ledger/restore";
import type { Page, PageQuery } from "../core/page";
import { askedPorts, isClaim } from "../core/pod/demand";
import { keyOf, type PodName } from "../core/pod/record";
import type { Rejection, Submission } from "../core/pod/schema";
import { uidFor } from "../core/pod/uid";
import { timestamp } from "../core/text";
import { TIMINGS } from "../core/timings";
import type { Refusal, Result } from "../core/values";
import { renderPod } from "../protocol/render";
import type { StoredPod } from "../protocol/schemas";
import { Binder, type DirectoryWorld, type EntryStore } from "./binder";
import {
  type EntryCursor,
  isBeingBound,
  isStopping,
  refusedResult,
  renderEntry,
  takenMessage,
  unassigned,
} from "./entry";

export interface BindTerms {
  ttlSeconds?: number;
  placed?: boolean;
}

export interface Created {
  entry: DirectoryEntry;
  /** `taken`: the name belongs to another pod, which `entry` is. */
  outcome: "created" | "unchanged" | "taken";
}

export type Assignment = Target & { node: string };

/** A pod for placement, with the node to try or the reason why there is none. With a uid, it was entered earlier. */
export interface Placing {
  pod: Submission;
  node?: string;
  /** The uid under which that node's host runs it already. */
  runsAs?: string;
  refusal?: Rejection;
}

export interface Tried {
  /** Absent if its name is another pod's. */
  uid?: string;
  /** Absent if it had no node to try, and has none. */
  result?: Result;
  /** No other node would help. */
  final?: boolean;
}

/** What other objects may ask of it. */
export type DirectoryCalls = Omit<Directory, "heal">;

/** One shard of the pod directory: it sees to it that a pod is on one node at most. */
export class Directory {
  private readonly binder: Binder;

  constructor(
    shard: number,
    private readonly store: EntryStore,
    private readonly world: DirectoryWorld,
  ) {
    this.binder = new Binder(shard, store, world);
  }

  create(pods: readonly Submission[], terms: BindTerms & { dryRun?: boolean }): Promise<Created[]> {
    return this.binder.whenSettled(pods, true, () => {
      const created = pods.map((pod) => this.entryFor(pod, terms));
      const fresh = created.flatMap(({ entry, outcome }) => (outcome === "created" ? entry : []));
      if (!terms.dryRun) this.store.write(fresh, []);
      // Another pod's spec may be of any size, and is not the caller's business.
      const unsaid = {
        manifest: "{}",
        demand: { claims: [], picks: [], resources: {} },
        warnings: [],
      };
      return created.map((each) =>
        each.outcome === "taken"
          ? {
              ...each,
              entry: {
                ...each.entry,
                ...unsaid,
                grant: each.entry.grant && { ...each.entry.grant, ports: [], warnings: [] },
              },
            }
          : each,
      );
    });
  }

  find(target: Target): Promise<DirectoryEntry> {
    return this.binder.whenSettled([target], true, () => this.existing(target));
  }

  list(query: PageQuery<EntryCursor>): Page<DirectoryEntry> {
    return this.store.page(query);
  }

  listRefusals(query: RefusalQuery): Refusal[] {
    const refusals = (function* (entries): Generator<Refusal> {
      for (const { namespace, name, since, refusal, demand } of entries)
        if (refusal)
          yield {
            namespace,
            name,
            state: "Refused",
            time: timestamp(since),
            count: 1,
            pods: 1,
            ...refusal,
            ports: askedPorts(demand),
          };
    })(this.store.unplaced());
    return newestMatching(refusals, query);
  }

  /** For a caller that has chosen the node. */
  bind({ node, ...target }: Assignment): Promise<Result[]> {
    return this.binder.whenSettled([target], false, () => {
      const entry = this.existing(target);
      requirePreconditions(`pod ${keyOf(target)}`, target, entry);
      if (entry.node)
        throw conflict(`pod ${keyOf(target)} is already assigned to node "${entry.node}"`);
      const chosen = { ...entry, node, placed: undefined, displaced: undefined };
      return this.binder.attempt([chosen], false);
    });
  }

  /** Enters pods and tries their nodes, in one write. A pod that is bound already is as good as placed. */
  place(asked: readonly Placing[], ttlSeconds?: number): Promise<Tried[]> {
    const pods = asked.map(({ pod }) => pod);
    return this.binder.whenSettled(
      pods,
      pods.some(({ uid }) => !uid),
      async () => {
        const found = asked.map(({ pod, runsAs }) => {
          const entry = this.entryToPlace(pod, ttlSeconds);
          return runsAs && !("reason" in entry) && !entry.grant ? { ...entry, uid: runsAs } : entry;
        });
        const open = zip(found, asked).flatMap(([entry, { node, refusal }]) =>
          "reason" in entry || entry.grant ? [] : { entry, node, refusal },
        );
        const now = this.world.now();
        this.binder.save(
          open.flatMap(({ entry, node, refusal }) =>
            node ? [] : [[entry, unassigned({ ...entry, displaced: undefined }, refusal, now)]],
          ),
        );
        const attempts = open.flatMap(({ entry, node }) => (node ? { ...entry, node } : []));
        const results = new Map(
          zip(
            attempts.map(({ uid }) => uid),
            await this.binder.attempt(attempts, true),
          ),
        );
        return zip(found, pods).map(
          ([entry, pod]): Tried =>
            "reason" in entry
              ? { result: refusedResult(pod, entry), final: true }
              : { uid: entry.uid, result: entry.grant ?? results.get(entry.uid) },
        );
      },
    );
  }

  async delete(target: Target, force: boolean): Promise<StoredPod> {
    const entry = await this.binder.whenSettled([target], true, () => {
      const found = this.existing(target);
      // A bound pod has two versions, the directory's and its node's, and either will do.
      const resourceVersion = found.node ? undefined : target.resourceVersion;
      requirePreconditions(`pod ${keyOf(target)}`, { uid: target.uid, resourceVersion }, found);
      if (!found.node) this.binder.save([[found, undefined]]);
      return found;
    });
    const { namespace, name, uid, node, revision } = entry;
    if (!node) return renderEntry(entry);
    const resourceVersion =
      target.resourceVersion === `${revision}` ? undefined : target.resourceVersion;
    const row = await this.world
      .ledger(node)
      .deletePod({ namespace, name, uid, resourceVersion }, force);
    if (row.record.state !== "Ended") return renderPod(row, node);
    // Only force ends a pod that has a successor, for which the name must stay taken.
    if (force) await this.binder.resolve([entry]);
    else this.binder.apply([[entry, { kind: "released" }]]);
    const left = this.store.get(entry);
    // Its host had rejected it meanwhile, and it is on its way elsewhere.
    if (left?.uid === uid && !left.replaced) return this.delete({ namespace, name, uid }, force);
    return renderPod(row, node);
  }

  released(node: string, releases: readonly Release[]): void {
    this.binder.apply(
      releases.map(({ attempt, rejection, ...pod }) => [
        { ...pod, node, attempt: attempt.number },
        { kind: "released", rejection },
      ]),
    );
  }

  /** From a backup, once the nodes have theirs. Returns how many it has written. */
  async restore(
    entries: readonly DirectoryEntry[],
    overwrite: boolean,
    dryRun: boolean,
  ): Promise<number> {
    const uids = new Set(entries.map(({ uid }) => uid));
    const rivals = entries
      .flatMap((entry) => this.store.get(entry) ?? [])
      .filter((known) => !uids.has(known.uid));
    if (rivals[0] && !overwrite) throw clash(`pod ${keyOf(rivals[0])} is not as the backup has it`);
    if (dryRun) return 0;
    for (const rival of rivals) {
      if (await this.binder.isRunning(rival)) continue;
      const { namespace, name, uid } = rival;
      await this.delete({ namespace, name, uid }, true).catch((error) => {
        // The import of its node has replaced it already.
        if (!(error instanceof StatusError && error.reason === "NotFound")) throw error;
      });
      if (this.store.get({ namespace, name })?.replaced)
        this.store.write([], [{ namespace, name }]);
    }
    const missing = entries.filter((entry) => !this.store.get(entry));
    this.store.write(missing, []);
    return this.binder.whenSettled(missing, true, () => missing.length);
  }

  /** Does what is due. Returns the pods that need a new node. */
  async heal(): Promise<DirectoryEntry[]> {
    const now = this.world.now();
    const due = this.store.due(now);
    const needed = (entry: DirectoryEntry): boolean =>
      entry.node !== undefined || entry.displaced === true;
    // Put off first, so that whatever fails below is tried again.
    this.store.write(
      due.filter(needed).map((entry) => ({ ...entry, dueAt: now + TIMINGS.retry })),
      due.filter((entry) => !needed(entry)),
    );
    await this.binder
      .resolve(due.filter((entry) => isBeingBound(entry) && !this.binder.isUnderWay(entry)))
      .catch(() => {});
    return due
      .flatMap((name) => this.store.get(name) ?? [])
      .filter(({ displaced, node }) => displaced && !node);
  }

  private entryToPlace(
    pod: Submission,
    ttlSeconds: number | undefined,
  ): DirectoryEntry | Rejection {
    if (!pod.uid) {
      const { entry, outcome } = this.entryFor(pod, { placed: true, ttlSeconds });
      return outcome === "taken"
        ? { reason: "AlreadyExists", message: takenMessage(entry) }
        : entry;
    }
    const entry = this.store.get(pod);
    return entry?.uid === pod.uid && !entry.replaced
      ? entry
      : {
          reason: "Conflict",
          message: "the pod was deleted or replaced while it was being placed",
        };
  }

  private existing(name: PodName): DirectoryEntry {
    const entry = this.store.get(name);
    if (!entry || entry.replaced) throw notFound(`pod ${keyOf(name)} not found`);
    return entry;
  }

  private entryFor(pod: Submission, { placed, ttlSeconds }: BindTerms): Created {
    const known = this.store.get(pod);
    const same =
      known?.specDigest === pod.specDigest &&
      known.metadataDigest === pod.metadataDigest &&
      known.demand.nodeName === pod.demand.nodeName &&
      (!known.config?.id || !pod.config?.id || known.config.id === pod.config.id) &&
      !pod.generateName;
    // A pod that found no node is judged afresh, as it is written now.
    const mayReplace =
      known?.placed && !pod.generateName && (pod.author !== "ports" || isClaim(known.demand));
    const open = known && !known.node && placed && (same || mayReplace);
    if (known && !open)
      return {
        entry: known,
        outcome: same && !isStopping(known) && !known.replaced ? "unchanged" : "taken",
      };
    const now = this.world.now();
    const kept =
      known && same
        ? known
        : { uid: uidFor(this.world.newUid(), pod.specDigest), createdAt: pod.createdAt ?? now };
    const entry = {
      ...{ ...pod, generateName: undefined, pools: [] },
      ...{ uid: kept.uid, createdAt: kept.createdAt, revision: this.binder.nextNumber() },
      ...{ since: now, rejectedBy: {}, placed },
      ttlSeconds: ttlSeconds ?? (same ? known?.ttlSeconds : undefined),
    };
    return { entry: unassigned(entry, undefined, now), outcome: "created" };
  }
}
