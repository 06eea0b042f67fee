import { DurableObject } from "cloudflare:workers";
import { withBudget } from "../../core/budget";
import { LIMITS } from "../../core/limits";
import type { Remote } from "../../placement/fleet";
import { shardOf } from "../../placement/shards";
import type { Env } from "../env";
import { readsOf, workloadsOf } from "../env";
import type { LedgerReads } from "../ledger/reads";
import { log } from "../log";
import type { Answer, Invocation } from "../rpc/call";
import { answer, invoke } from "../rpc/call";
import { isUnderWay } from "../rpc/liveness";
import { Alarm } from "../storage/alarm";
import { findLedgers, wipe } from "../storage/data-folder";
import { schemaVersion, upgrade } from "../storage/migrations";
import { IndexShard } from "./index-shard";
import { INDEX_MIGRATIONS, NodeTable } from "./node-table";
import { Subscriptions } from "./subscriptions";

export class FleetIndex extends DurableObject<Env> {
  readonly #alarm = new Alarm(this.ctx.storage);
  #shard: IndexShard | undefined;
  #opening: Promise<IndexShard> | undefined;

  call(number: number, invocation: Invocation, tryId?: string): Promise<Answer<unknown>> {
    return answer(tryId, async () => {
      this.#opening ??= this.#open(number).finally(() => {
        this.#opening = undefined;
      });
      const shard = await this.#opening;
      return withBudget(() => invoke(shard, invocation), LIMITS.workStepsPerShard);
    });
  }

  override async alarm(): Promise<void> {
    const { sql } = this.ctx.storage;
    this.#alarm.rang();
    // The alarm of a lost shard: its tables are for `#open` to make.
    if (!upgrade(this.ctx.storage, INDEX_MIGRATIONS)) return;
    await new Subscriptions(sql, this.#alarm).tell((shard, topic) =>
      workloadsOf(this.env, shard, true).wake(topic),
    );
  }

  ping(tryId: string): boolean {
    return isUnderWay(tryId);
  }

  wipe(): Promise<void> {
    return wipe(this.ctx);
  }

  /** A blank shard is new or lost, and answers nothing before it has looked for its ledgers. */
  async #open(number: number): Promise<IndexShard> {
    if (this.#shard) return this.#shard;
    const { storage } = this.ctx;
    const ledgerOf = (node: string): Remote<LedgerReads> =>
      readsOf(this.env, { node, role: "admin" });
    const summaries = [];
    if (schemaVersion(storage.sql, INDEX_MIGRATIONS) === 0) {
      for (const { name } of (await findLedgers(this.env)).found) {
        if (shardOf(name) === number)
          summaries.push(
            await ledgerOf(name)
              .getSummary()
              .catch(() => undefined),
          );
      }
    }
    this.#shard = new IndexShard(
      new NodeTable(storage),
      new Subscriptions(storage.sql, this.#alarm),
      ledgerOf,
    );
    for (const summary of summaries)
      if (summary) this.#shard.publish({ ...summary, changedAt: Date.now(), sentAt: Date.now() });
    if (summaries.length > 0)
      log("error", "recovered", {
        object: `shard ${number} of the fleet index`,
        nodes: summaries.length,
      });
    return this.#shard;
  }
}
