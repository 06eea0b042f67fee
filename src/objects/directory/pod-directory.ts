import { DurableObject } from "cloudflare:workers";
import { Directory } from "../../scheduling/directory";
import { place } from "../../scheduling/placement";
import { shardOfPod } from "../../scheduling/shards";
import { Alarm } from "../alarm";
import { CLOCK, type Env, fleetOf, writesOf } from "../env";
import { openTables } from "../migrations";
import { type Answer, answer, type Invocation, invoke } from "../rpc";
import { DIRECTORY_MIGRATIONS, EntryTable, PendingTable } from "./tables";

/** One shard of the pods that are not tied to a node.  */
export class PodDirectory extends DurableObject<Env> {
  readonly #alarm = new Alarm(this.ctx.storage);
  #tables: { entries: EntryTable; pending: PendingTable } | undefined;
  #directory: Directory | undefined;

  call(shard: number, invocation: Invocation): Promise<Answer<unknown>> {
    return answer(() => invoke(this.#shard(shard), invocation));
  }

  callPending(invocation: Invocation): Promise<Answer<unknown>> {
    return answer(() => invoke(this.#open().pending, invocation));
  }

  override async alarm(): Promise<void> {
    const { entries, pending } = this.#open();
    this.#alarm.rang();
    try {
      // An alarm is not told the shard's number, but any entry shows it.
      const [any] = entries.page({ limit: 1 }).items;
      const displaced = any ? await this.#shard(shardOfPod(any)).heal() : [];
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
      ...CLOCK,
      ledger: (node) => writesOf(this.env, { node, role: "admin" }),
    });
    return this.#directory;
  }
}
