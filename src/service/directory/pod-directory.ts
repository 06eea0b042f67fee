import { DurableObject } from "cloudflare:workers";
import { StatusError, withCause } from "../../core/errors";
import { LIMITS } from "../../core/limits";
import type { PodName } from "../../core/pod/record";
import { isBound } from "../../core/pod/record";
import { Directory } from "../../placement/directory";
import type { DirectoryEntry } from "../../placement/entry";
import { place } from "../../placement/placement";
import { shardOfPod } from "../../placement/shards";
import { entryOf } from "../../protocol/backup";
import { Controller, fenceOf } from "../../workloads/controller";
import { Workloads } from "../../workloads/workloads";
import { CLOCK, type Env, fleetOf, readsOf, writesOf } from "../env";
import type { PodCursor } from "../ledger/stored-ledger";
import { log } from "../log";
import { nodeOfFiles } from "../repair";
import { type Answer, answer, type Invocation, invoke } from "../rpc/call";
import { isUnderWay } from "../rpc/liveness";
import { Alarm } from "../storage/alarm";
import { findLedgers, markOfShard } from "../storage/data-folder";
import { IdempotencyStore } from "../storage/idempotency";
import { openTables, schemaVersion } from "../storage/migrations";
import { DIRECTORY_MIGRATIONS, EntryTable, PendingTable } from "./tables";
import { TokenTable } from "./token-table";
import { WorkloadTables } from "./workload-tables";

export type DirectoryPart = "pods" | "pending" | "workloads";

interface Parts {
  entries: EntryTable;
  pending: PendingTable;
  kept: WorkloadTables;
  controller: Controller;
  workloads: Workloads;
}

/**
 * One shard of the workloads, and of the pods that are not tied to a node. One more object of this
 * class keeps the tokens, since a class of its own would need a new binding in every deployment.
 */
export class PodDirectory extends DurableObject<Env> {
  readonly #alarm = new Alarm(this.ctx.storage);
  readonly #answers = new IdempotencyStore(this.ctx.storage);
  #tables: Parts | undefined;
  #directory: Directory | undefined;
  #recovering: Promise<void> | undefined;

  call(
    shard: number,
    part: DirectoryPart,
    invocation: Invocation,
    tryId?: string,
  ): Promise<Answer<unknown>> {
    return answer(tryId, async () => {
      if (!this.#tables) await this.#recoverOnce(shard);
      const service = part === "pods" ? this.#shard(shard) : this.#open()[part];
      return this.#answers.once(invocation[2], () => invoke(service, invocation));
    });
  }

  tokens(invocation: Invocation, tryId?: string): Promise<Answer<unknown>> {
    return answer(tryId, () =>
      invoke(new TokenTable(openTables(this.ctx.storage, DIRECTORY_MIGRATIONS)), invocation),
    );
  }

  ping(tryId: string): boolean {
    return isUnderWay(tryId);
  }

  override async alarm(): Promise<void> {
    // The alarm of a lost shard: its tables are for `#recover` to make.
    if (!this.#tables && this.#isBlank()) return;
    const { entries, pending, kept, controller } = this.#open();
    // The alarm is set once, at the end. If this one dies, the runtime runs it again.
    this.#alarm.at = Date.now();
    try {
      // An alarm is not told the shard's number, but any entry shows it.
      const [any] = entries.page({ limit: 1 }).items;
      const displaced = any ? await this.#shard(shardOfPod(any)).heal() : [];
      // What fails here is due again shortly.
      await place(fleetOf(this.env), displaced).catch(() => {});
      await controller.run();
    } finally {
      this.#alarm.rang();
      this.#alarm.ringBy(Math.min(entries.nextDue(), pending.expire(), kept.nextDue()));
    }
  }

  #isBlank(): boolean {
    return schemaVersion(this.ctx.storage.sql, DIRECTORY_MIGRATIONS) === 0;
  }

  #recoverOnce(shard: number): Promise<void> {
    this.#recovering ??= this.#recover(shard)
      .then(markOfShard(this.env, shard).set)
      .finally(() => {
        this.#recovering = undefined;
      });
    return this.#recovering;
  }

  /** A blank shard is new or lost. If it forgot its pods, it would place each on a second node. */
  async #recover(shard: number): Promise<void> {
    if (!this.#isBlank()) return;
    const entries: DirectoryEntry[] = [];
    const replicas: [node: string, workload: PodName][] = [];
    const isOwn = (boundBy: number[]): boolean =>
      boundBy.includes(shard) || boundBy.includes(fenceOf(shard));
    const waitFor = (what: string): StatusError =>
      withCause(
        "ServiceUnavailable",
        "LedgerLost",
        `shard ${shard} of the pod directory is being made again, and waits for ${what}, which does not answer and may have some of its pods; if that ledger is damaged, delete its node by force`,
      );
    const { found, unreadable } = await findLedgers(this.env);
    // A shard that is merely new has nothing on any node.
    const isLost = await markOfShard(this.env, shard).exists();
    const unread = isLost && (await nodeOfFiles(this.env, unreadable));
    if (unread) throw waitFor(`node ${unread}`);
    for (const { name: node, boundBy } of found) {
      let after: PodCursor | undefined;
      while (isOwn(boundBy)) {
        const page = await readsOf(this.env, { node, role: "admin" })
          .listPods({ after, limit: LIMITS.pageItems, live: true })
          .catch((error) => {
            // It was deleted, and has nothing.
            if (error instanceof StatusError && error.reason === "NotFound") return undefined;
            throw waitFor(`node ${node}`);
          });
        for (const row of page?.items ?? []) {
          const { namespace, workload } = row.record;
          if (isBound(row.record) && row.record.attempt.shard === shard)
            entries.push(entryOf(row, node));
          if (workload?.shard === shard) replicas.push([node, { namespace, name: workload.name }]);
        }
        after = page?.next;
        if (!after) break;
      }
    }
    this.#open().entries.write(entries, []);
    for (const [node, workload] of replicas)
      this.#open().workloads.replicasChanged(node, [workload]);
    if (entries.length > 0)
      log("error", "recovered", {
        object: `shard ${shard} of the pod directory`,
        pods: entries.length,
      });
  }

  #open(): Parts {
    if (!this.#tables) {
      const sql = openTables(this.ctx.storage, DIRECTORY_MIGRATIONS);
      const entries = new EntryTable(this.ctx.storage, this.#alarm);
      const kept = new WorkloadTables(sql, this.#alarm);
      const controller = new Controller(kept, {
        ...fleetOf(this.env),
        applyReplicaOrder: (node, order) =>
          writesOf(this.env, { node, role: "admin" }).applyReplicaOrder(order),
      });
      const workloads = new Workloads(kept, controller, CLOCK);
      // It was set with the write that made it necessary, and must not be put off.
      this.#alarm.at = Math.min(entries.nextDue(), kept.nextDue());
      this.#tables = {
        kept,
        controller,
        workloads,
        entries,
        pending: new PendingTable(sql, this.#alarm),
      };
    }
    return this.#tables;
  }

  #shard(shard: number): Directory {
    this.#directory ??= new Directory(shard, this.#open().entries, {
      ...CLOCK,
      ledger: (node) => writesOf(this.env, { node, role: "admin" }),
    });
    return this.#directory;
  }
}
