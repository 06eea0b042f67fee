import { DurableObject } from "cloudflare:workers";
import type { Release } from "../../core/ledger/draft";
import type { ClusterPod } from "../../core/ledger/guard";
import type { Target } from "../../core/ledger/pod-commands";
import { keyOf, type PodName } from "../../core/pod/record";
import type { Submission } from "../../core/pod/submission";
import type { Result } from "../../core/values";
import { type Assignment, type Created, Directory, type Tried } from "../../scheduling/directory";
import type { DirectoryEntry } from "../../scheduling/entry";
import { place } from "../../scheduling/placement";
import { shardOf } from "../../scheduling/shards";
import { Alarm } from "../alarm";
import { type Answer, answer, answerLater } from "../answer";
import { type Env, fleetOf, ledgerOf } from "../env";
import { openTables } from "../migrations";
import { DIRECTORY_MIGRATIONS, EntryTable, PendingTable } from "./tables";

type Takes<Name extends keyof Directory> = Parameters<Directory[Name]>;

/** One shard of the pods that are not tied to a node. Callers pass its number first. */
export class PodDirectory extends DurableObject<Env> {
  readonly #alarm = new Alarm(this.ctx.storage);
  #tables: { entries: EntryTable; pending: PendingTable } | undefined;
  #directory: Directory | undefined;

  create(shard: number, pods: Submission[], terms: Takes<"create">[1]): Promise<Answer<Created[]>> {
    return answerLater(() => this.#shard(shard).create(pods, terms));
  }

  getEntry(shard: number, target: Target): Promise<Answer<DirectoryEntry>> {
    return answerLater(() => this.#shard(shard).find(target));
  }

  listEntries(
    _shard: number,
    after: [string, string],
    limit: number,
  ): Answer<{ items: DirectoryEntry[]; more: boolean }> {
    return answer(() => this.#open().entries.page(after, limit));
  }

  bind(shard: number, assignment: Assignment): Promise<Answer<Result[]>> {
    return answerLater(() => this.#shard(shard).bind(assignment));
  }

  place(shard: number, assignments: Takes<"place">[0]): Promise<Answer<Tried[]>> {
    return answerLater(() => this.#shard(shard).place(assignments));
  }

  giveUp(shard: number, pods: Takes<"giveUp">[0]): Promise<Answer<(Result | undefined)[]>> {
    return answerLater(() => this.#shard(shard).giveUp(pods));
  }

  deletePod(
    shard: number,
    target: Target,
    force: boolean,
  ): Promise<Answer<Awaited<ReturnType<Directory["delete"]>>>> {
    return answerLater(() => this.#shard(shard).delete(target, force));
  }

  restore(shard: number, ...args: Takes<"restore">): Promise<Answer<number>> {
    return answerLater(() => this.#shard(shard).restore(...args));
  }

  released(shard: number, node: string, releases: Release[]): Answer<void> {
    return answer(() => this.#shard(shard).released(node, releases));
  }

  remember(_shard: number, pods: ClusterPod[], certain: boolean): Answer<void> {
    return answer(() => this.#open().pending.remember(pods, certain));
  }

  getRemembered(_shard: number, pod: PodName & { uid?: string }): Answer<ClusterPod[]> {
    return answer(() => this.#open().pending.recall(pod));
  }

  override async alarm(): Promise<void> {
    const { entries, pending } = this.#open();
    this.#alarm.rang();
    try {
      // An alarm is not told the shard's number, but any entry shows it.
      const [any] = entries.page(["", ""], 1).items;
      const displaced = any ? await this.#shard(shardOf(keyOf(any))).heal() : [];
      // What fails here is due again shortly.
      await place(fleetOf(this.env), displaced).catch(() => {});
    } finally {
      this.#alarm.ringBy(Math.min(entries.nextDue(), pending.expire()));
    }
  }

  #open(): { entries: EntryTable; pending: PendingTable } {
    if (!this.#tables) {
      const sql = openTables(this.ctx.storage, DIRECTORY_MIGRATIONS);
      const entries = new EntryTable(this.ctx.storage, this.#alarm);
      // It was set with the write that made it necessary, and must not be put off.
      this.#alarm.at = entries.nextDue();
      this.#tables = { entries, pending: new PendingTable(sql, this.#alarm) };
    }
    return this.#tables;
  }

  #shard(shard: number): Directory {
    this.#directory ??= new Directory(shard, this.#open().entries, {
      now: () => Date.now(),
      newUid: () => crypto.randomUUID(),
      ledger: (node) => ledgerOf(this.env, { node, role: "admin" }),
    });
    return this.#directory;
  }
}
