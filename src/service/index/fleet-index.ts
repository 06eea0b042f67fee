import { withBudget } from "../../core/budget";
import { LIMITS } from "../../core/limits";
import { TIMINGS } from "../../core/timings";
import type { Remote } from "../../placement/fleet";
import { shardOf } from "../../placement/shards";
import type { LedgerReads } from "../ledger/reads";
import { log } from "../log";
import { expose } from "../rpc/expose";
import { INDEX } from "../rpc/methods";
import { IN_BACKGROUND, readsOf, workloadsOf } from "../rpc/stubs";
import { Alarm } from "../storage/alarm";
import { findLedgers, findSuspects, lacksFile } from "../storage/data-folder";
import { schemaVersion } from "../storage/migrations";
import { deliver } from "../storage/outbox";
import { opener, StoredObject, shardNumberOf } from "../stored-object";
import { copiesFor } from "../tombstones";
import { IndexShard } from "./index-shard";
import { INDEX_MIGRATIONS, NodeTable } from "./node-table";
import { Subscriptions } from "./subscriptions";

/** One shard of the fleet view. */
export class FleetIndex extends StoredObject {
  readonly #alarm = new Alarm(this.ctx.storage);
  readonly #subscriptions = new Subscriptions(this.ctx.storage.sql, this.#alarm);
  readonly #open = opener(() => this.#load(shardNumberOf(this.ctx)));

  static {
    expose(FleetIndex, INDEX, async (index, run) => {
      const shard = await index.#open();
      return withBudget(() => run(shard), LIMITS.workStepsPerShard);
    });
  }

  override async alarm(): Promise<void> {
    this.#alarm.rang();
    await this.#open();
    await deliver(
      this.#subscriptions,
      ({ shard }) => shard,
      (shard, due) =>
        Promise.all(
          due.map(({ topic }) => workloadsOf(this.env, shard, IN_BACKGROUND).wake(topic)),
        ),
    ).catch(() => this.#alarm.ringBy(Date.now() + TIMINGS.retry));
  }

  /** A blank shard looks for its ledgers on disk. */
  async #load(number: number): Promise<IndexShard> {
    const { storage } = this.ctx;
    const ledgerOf = (node: string): Remote<LedgerReads> =>
      readsOf(this.env, { node, role: "admin" });
    const isBlank = schemaVersion(storage.sql, INDEX_MIGRATIONS) === 0;
    const ledgers = isBlank ? (await findLedgers(this.env)).found : [];
    const summaries = [];
    for (const { name } of ledgers.filter((each) => shardOf(each.name) === number))
      summaries.push(
        await ledgerOf(name)
          .getSummary()
          .catch(() => undefined),
      );
    // Only a data folder can lose a shard. A list of tokens that is damaged too must not keep the fleet down.
    const mayBeLost = isBlank && this.env.PORTLEDGER_DATA;
    const tombstones = mayBeLost ? await copiesFor(this.env, number).catch(() => []) : [];
    const shard = new IndexShard(
      number,
      new NodeTable(storage),
      this.#subscriptions,
      ledgerOf,
      this.env.PORTLEDGER_DATA && {
        suspectsAmong: (nodes) => findSuspects(this.env, nodes),
        lacksFile: (node) => lacksFile(this.env, node),
      },
    );
    for (const summary of summaries)
      if (summary) shard.publish({ ...summary, changedAt: Date.now(), sentAt: Date.now() });
    shard.bury(tombstones);
    const object = `shard ${number} of the fleet index`;
    if (summaries.length > 0) log("error", "recovered", { object, nodes: summaries.length });
    return shard;
  }
}
