// The production ledgers, controller and discovery as one process, which can be stopped, and be
// started again on its data as that was at any earlier moment. No message is lost in here.
import { nextTimer } from "../../src/core/ledger/timers";
import { shardOf } from "../../src/placement/shards";
import { findUnreachable } from "../../src/placement/survey";
import { FleetView } from "../../src/placement/view";
import { Publisher } from "../../src/service/ledger/publisher";
import { LedgerReads } from "../../src/service/ledger/reads";
import { StoredLedger } from "../../src/service/ledger/stored-ledger";
import { LedgerWrites } from "../../src/service/ledger/writes";
import { Controller } from "../../src/workloads/controller";
import { Workloads } from "../../src/workloads/workloads";
import { MemoryStore } from "./memory-store";
import { MemoryWorkloads } from "./workloads";

export const NO_DATA = { stores: new Map(), summaries: new Map(), workloads: new Map() };

export class Installation {
  #ledgers = new Map();

  /** `observer` hears of each commit, and of each order before it is carried out. */
  constructor(net, data, observer) {
    const { stores, summaries, workloads } = copyOf(data);
    Object.assign(this, { net, stores, summaries, observer, startedAt: net.now });
    this.kept = Object.assign(new MemoryWorkloads(), { rows: workloads });
    this.world = {
      now: () => net.now,
      newUid: net.newUid,
      random: net.random,
      view: new FleetView(() => net.now),
      index: (shard) => ({
        publish: async ({ name, content }) => this.#publish(name, content.summary),
        changes: async () => ({
          changed: [...summaries.values()].filter(({ name }) => shardOf(name) === shard),
          gone: [],
        }),
      }),
      workloads: () => this.workloads,
      getAbsence: async (name) => this.reads(name).getAbsence(),
    };
    this.controller = new Controller(this.kept, {
      ...this.world,
      applyReplicaOrder: async (name, order) => {
        const answer = this.writes(name).applyReplicaOrder(structuredClone(order));
        observer.onOrder(name, order, answer);
        await this.#ledger(name).outbox.flush();
        return answer;
      },
    });
    this.workloads = new Workloads(this.kept, this.controller, this.world);
  }

  data = () =>
    copyOf({ stores: this.stores, summaries: this.summaries, workloads: this.kept.rows });
  reads = (node, caller) =>
    new LedgerReads(this.#ledger(node).stored, { node, role: "admin", ...caller });
  writes = (node, caller) =>
    new LedgerWrites(this.#ledger(node).stored, { node, role: "admin", ...caller });
  records = () => [...this.stores.values()].flatMap((store) => store.live());

  /** Lets time pass. Each ledger's timers run when they are due, and then the others hear of it. */
  async pass(ms) {
    const end = this.net.now + ms;
    const ledgers = [...this.stores.keys()].map((name) => ({ name, ...this.#ledger(name) }));
    for (let at = this.net.now; at <= end; ) {
      this.net.now = at;
      at = Math.min(...ledgers.map(({ stored, name }) => nextTimer(stored.open(name))));
    }
    this.net.now = end;
    for (const { outbox } of ledgers) await outbox.flush();
    await this.controller.run();
  }

  async endpoints() {
    const nodes = [...this.summaries.values()];
    const without = await findUnreachable(this.world, nodes);
    return nodes
      .filter(({ name }) => !without.includes(name))
      .flatMap(({ name }) =>
        this.reads(name)
          .listEndpoints({})
          .items.map(([, each]) => each),
      );
  }

  #publish(name, summary) {
    const before = this.summaries.get(name);
    this.summaries.set(name, summary);
    this.world.view.notePublished(name, summary);
    if (JSON.stringify(before?.strays) !== JSON.stringify(summary.strays))
      this.workloads.wake("strays");
    for (const topic of ["nodes", "room"]) this.workloads.wake(topic);
  }

  #ledger(name) {
    if (!this.stores.has(name)) this.stores.set(name, new MemoryStore());
    if (this.#ledgers.has(name)) return this.#ledgers.get(name);
    const stored = new StoredLedger(this.stores.get(name), {
      ...this.world,
      run: { startedAt: this.startedAt, inCluster: false },
      onLoad() {},
      onCommit: (commit) => {
        outbox.noteCommit(commit);
        this.observer.onCommit(commit);
      },
    });
    const outbox = new Publisher(stored, { ...this.world, ringBy() {}, memo: {} });
    return this.#ledgers.set(name, { stored, outbox }).get(name);
  }
}

function copyOf({ stores, summaries, workloads }) {
  return {
    stores: new Map(Array.from(stores, ([name, store]) => [name, store.clone()])),
    summaries: new Map(summaries),
    workloads: structuredClone(workloads),
  };
}
