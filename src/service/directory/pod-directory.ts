import { TIMINGS } from "../../core/timings";
import { Directory } from "../../placement/directory";
import type { Remote } from "../../placement/fleet";
import { place } from "../../placement/placement";
import { Allocator } from "../../workloads/allocator";
import { Controller } from "../../workloads/controller";
import { Workloads } from "../../workloads/workloads";
import { CLOCK } from "../env";
import type { LedgerWrites } from "../ledger/writes";
import { inBackground } from "../load/lanes";
import { expose } from "../rpc/expose";
import { settlesWithin } from "../rpc/liveness";
import type { Header } from "../rpc/message";
import {
  ALLOCATOR,
  CONFIGS,
  DIRECTORY,
  PENDING_PODS,
  TICKETS,
  TOKENS,
  WORKLOADS,
} from "../rpc/methods";
import { configsOf, fleetOf, IN_BACKGROUND, workloadsOf, writesOf } from "../rpc/stubs";
import { Alarm } from "../storage/alarm";
import { markOfShard } from "../storage/data-folder";
import { IdempotencyStore } from "../storage/idempotency";
import { openTables, schemaVersion } from "../storage/migrations";
import { opener, StoredObject, shardNumberOf } from "../stored-object";
import { ConfigTable } from "./config-table";
import { recoverShard } from "./recovery";
import { DIRECTORY_MIGRATIONS, EntryTable, PendingTable } from "./tables";
import { TicketLog } from "./ticket-log";
import { TokenTable } from "./token-table";
import { WorkloadTables } from "./workload-tables";

interface Shard {
  directory: Directory;
  pending: PendingTable;
  tickets: TicketLog;
  controller: Controller;
  workloads: Workloads;
  allocator: Allocator;
  configs: ConfigTable;
  nextDue(): number;
}

/**
 * One shard of the workloads, the configs, and the pods that are not tied to a node. One more object of this
 * class keeps the tokens, since a class of its own would need a new binding in every deployment.
 */
export class PodDirectory extends StoredObject {
  readonly #alarm = new Alarm(this.ctx.storage);
  readonly #answers = new IdempotencyStore(this.ctx.storage);
  readonly #open = opener(() => this.#load(shardNumberOf(this.ctx)));

  static {
    const part =
      <Name extends keyof Shard>(name: Name) =>
      async (host: PodDirectory, run: (part: Shard[Name]) => unknown, header: Header) => {
        const shard = await host.#open();
        return host.#answers.once(header.idempotencyKey, () => run(shard[name]));
      };
    expose(PodDirectory, DIRECTORY, part("directory"));
    expose(PodDirectory, PENDING_PODS, part("pending"));
    expose(PodDirectory, TICKETS, part("tickets"));
    expose(PodDirectory, WORKLOADS, part("workloads"));
    expose(PodDirectory, ALLOCATOR, part("allocator"));
    expose(PodDirectory, CONFIGS, part("configs"));
    expose(PodDirectory, TOKENS, (host, run, header) => {
      const table = new TokenTable(openTables(host.ctx.storage, DIRECTORY_MIGRATIONS));
      return host.#answers.once(header.idempotencyKey, () => run(table));
    });
  }

  override async alarm(): Promise<void> {
    const { directory, pending, controller, configs, nextDue } = await this.#open();
    // The alarm is set once, at the end. If this one dies, the runtime runs it again.
    this.#alarm.at = Date.now();
    try {
      // What fails here is due again shortly, and what is slow goes on beside the next alarm.
      const healed = directory
        .heal()
        .then((pods) => place(fleetOf(this.env), pods).catch(() => {}));
      const work = Promise.all([healed, controller.run(), configs.announceDue()]);
      await settlesWithin(TIMINGS.slowAlarm, work);
    } finally {
      this.#alarm.rang();
      this.#alarm.ringBy(Math.min(nextDue(), pending.expire()));
    }
  }

  async #load(number: number): Promise<Shard> {
    const { env, ctx } = this;
    const isBlank = schemaVersion(ctx.storage.sql, DIRECTORY_MIGRATIONS) === 0;
    const recovered = isBlank ? await recoverShard(env, number) : undefined;
    const sql = openTables(ctx.storage, DIRECTORY_MIGRATIONS);
    const entries = new EntryTable(ctx.storage, this.#alarm);
    const tables = new WorkloadTables(sql, this.#alarm);
    const configs = new ConfigTable(sql, this.#alarm, {
      ...CLOCK,
      // It outlives the data, as the hosts' tokens must, so replicas are known again by their names.
      salt: () => `${env.PORTLEDGER_ADMIN_TOKEN?.trim()}`,
      tell: (shard, changes) => workloadsOf(env, shard).configChanged(changes),
    });
    const nextDue = (): number => Math.min(entries.nextDue(), tables.nextDue(), configs.nextDue());
    // It was set with the write that made it necessary, and must not be put off.
    this.#alarm.at = nextDue();
    const ledger = (node: string): Remote<LedgerWrites> => writesOf(env, { node, role: "admin" });
    const controller = new Controller(tables, {
      ...fleetOf(env),
      applyReplicaOrder: (node, order) =>
        inBackground(`${number}`, () =>
          writesOf(env, { node, role: "admin" }, IN_BACKGROUND).applyReplicaOrder(order),
        ),
      resolveConfig: (namespace, references) =>
        configsOf(env, namespace).resolveConfig(namespace, references),
    });
    const workloads = new Workloads(tables, controller, CLOCK);
    entries.write(recovered?.entries ?? [], []);
    for (const [node, name] of recovered?.replicas ?? []) workloads.replicasChanged(node, [name]);
    await markOfShard(env, number).set();
    const directory = new Directory(number, entries, { ...CLOCK, ledger });
    const pending = new PendingTable(sql, this.#alarm);
    const allocator = new Allocator(tables, {
      ...CLOCK,
      allocate: (node, order) => ledger(node).allocate(order),
      makeUp: (workload, node) => workloads.replicasChanged(node, [workload]),
    });
    const tickets = new TicketLog(CLOCK);
    return { directory, pending, tickets, controller, workloads, allocator, configs, nextDue };
  }
}
