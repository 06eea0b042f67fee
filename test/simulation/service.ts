// The production ledger, outbox, directory, view and placement, with maps where the objects have SQL.

import assert from "node:assert/strict";
import { nextTimer } from "../../src/core/ledger/timers";
import { keyOf } from "../../src/core/pod/record";
import { Directory } from "../../src/placement/directory";
import { place } from "../../src/placement/placement";
import { ALL_SHARDS, shardOf } from "../../src/placement/shards";
import { FleetView } from "../../src/placement/view";
import { Publisher } from "../../src/service/ledger/publisher";
import { LedgerReads } from "../../src/service/ledger/reads";
import { StoredLedger } from "../../src/service/ledger/stored-ledger";
import { LedgerWrites } from "../../src/service/ledger/writes";
import { checkCommit, Witness } from "./invariants";
import { copy, MemoryStore } from "./memory-store";
import { Lost } from "./network";
import { Keeper } from "./workloads";

class Node {
  store = new MemoryStore();
  witness = new Witness();

  constructor(
    readonly name,
    readonly net,
    readonly fleet,
  ) {
    this.restart();
    const settings = {
      metadata: { labels: {} },
      spec: { portPools: { default: "82-87" } },
      status: { allocatable: { pods: 7 } },
    };
    this.run(({ writes }) => writes.patchNode(JSON.stringify(settings)));
  }

  records = () => this.store.live();

  restart() {
    const { net } = this;
    this.stored = new StoredLedger(this.store, {
      ...this.fleet,
      onLoad() {},
      onCommit: (commit) => {
        this.outbox.noteCommit(commit);
        for (const { reason } of commit.events) net.count(reason);
      },
    });
    this.outbox = new Publisher(this.stored, { ...this.fleet, ringBy() {}, memo: {} });
    if (this.store.load()) this.run(() => {});
  }

  /** `terms` says what the request is entitled to: see `checkCommit`. */
  run(request, terms = {}) {
    const caller = { node: this.name, role: "admin" };
    const checked = (work, entitled) => {
      const [before, { revision }] = [this.records(), this.stored.loaded ?? {}];
      const answer = work();
      const { ledger } = this.stored;
      entitled.onAnswer?.(answer);
      if (ledger.revision !== revision)
        checkCommit({ before, after: this.records(), ledger, answer }, entitled, this.witness);
      return answer;
    };
    this.witness.rewind(this.net.now);
    checked(() => this.stored.open(this.name), { mayEnd: (pod) => pod.expiresAt <= this.net.now });
    const [reads, writes] = [LedgerReads, LedgerWrites].map(
      (Kind) => new Kind(this.stored, caller),
    );
    return checked(() => request({ reads, writes }), terms);
  }

  call = (request, terms) => this.net.call(() => this.run(request, terms));

  delete(target, force) {
    const mayEnd = ({ uid }) => uid === target.uid;
    const onAnswer = () => force && this.witness.forget(target.uid);
    return this.call(({ writes }) => writes.deletePod(target, force), { mayEnd, onAnswer });
  }

  backUp() {
    const { ground, items } = this.run(({ reads }) => reads.getBackup({}));
    return copy({ ...ground, pods: items, events: [] });
  }

  /** To an empty installation, which must then be the same. */
  move() {
    const part = this.backUp();
    const { outbox, released } = this.store;
    this.store = Object.assign(new MemoryStore(), { outbox, released });
    this.restart();
    new LedgerWrites(this.stored, { node: this.name, role: "admin" }).restore(part, {});
    const bySerial = (a, b) => a.serial - b.serial;
    const live = part.pods
      .map(({ record }) => record)
      .filter(({ state }) => !/Refused|Ended/.test(state));
    assert.deepEqual(
      this.records().sort(bySerial),
      live.sort(bySerial),
      "the import differs from the export",
    );
    this.net.count("Moved");
  }
}

export class Service {
  entries = new Map();
  directories = [];
  summaries = new Map();

  constructor(
    readonly net,
    size,
  ) {
    for (const shard of ALL_SHARDS) this.restartDirectory(shard);
    const remote = (find) => (shard) =>
      new Proxy(
        {},
        {
          get:
            (_, method) =>
            (...args) => {
              const sent = structuredClone(args);
              return net.call(() => find(shard)[method](...sent));
            },
        },
      );
    const { summaries } = this;
    const subscribed = new Set();
    const index = (shard) => ({
      publish: ({ name, content: { summary } }) => {
        if (summaries.get(name)?.revision > summary.revision) return;
        summaries.set(name, summary);
        if (subscribed.delete(shard))
          net.queue.push(() => ["nodes", "room"].map((topic) => this.keeper.workloads.wake(topic)));
      },
      changes: (_, subscriber) => {
        if (subscriber !== undefined) subscribed.add(shard);
        return {
          changed: [...summaries.values()].filter(({ name }) => shardOf(name) === shard),
          gone: [],
        };
      },
    });
    this.fleet = {
      now: () => net.now,
      newUid: net.newUid,
      random: net.random,
      view: new FleetView(() => net.now),
      index: remote(index),
      directory: remote((shard) => this.directories[shard]),
      workloads: remote(() => this.keeper.workloads),
      getAbsence: (name) => this.node(name).call(({ reads }) => reads.getAbsence()),
      findHolder: (name, claims) => this.node(name).call(({ reads }) => reads.findHolder(claims)),
      findNamesakes: (name, pods) => this.node(name).call(({ reads }) => reads.findNamesakes(pods)),
      readPods: (name, pods) => this.node(name).call(({ reads }) => reads.getPods(pods)),
    };
    this.nodes = Array.from({ length: size }, (_, i) => new Node(`node-${i}`, net, this.fleet));
    this.keeper = new Keeper(this, net);
  }

  node = (name) => this.nodes.find((each) => each.name === name);

  restartView() {
    this.fleet.view = new FleetView(() => this.net.now);
  }

  /** What the old one had under way can neither write nor call any more. */
  restartDirectory(shard) {
    const { net, entries } = this;
    const alive =
      (work) =>
      (...args) => {
        if (this.directories[shard] !== directory) throw new Lost();
        return work(...args);
      };
    const unwritten = new Map();
    const write = alive((puts, removals) => {
      for (const entry of [...unwritten.values(), ...puts]) entries.set(keyOf(entry), copy(entry));
      for (const name of removals) entries.delete(keyOf(name));
      unwritten.clear();
    });
    const store = {
      get: alive((name) => unwritten.get(keyOf(name)) ?? entries.get(keyOf(name))),
      due: alive((now) => {
        write([], []);
        return [...entries]
          .filter(([key, { dueAt }]) => dueAt <= now && shardOf(key) === shard)
          .map(([, entry]) => entry);
      }),
      write: (puts, removals) => puts.length + removals.length > 0 && write(puts, removals),
      writeLater: alive((puts) => puts.map((entry) => unwritten.set(keyOf(entry), entry))),
    };
    const ledger = alive((name) => {
      const node = this.node(name);
      return {
        bind: (...args) => node.call(({ writes }) => writes.bind(...args)),
        resolve: alive((pods) => node.call(({ writes }) => writes.resolve(pods))),
        deletePod: (target, force) => node.delete(target, force),
      };
    });
    const directory = new Directory(shard, store, {
      now: () => net.now,
      newUid: net.newUid,
      ledger,
    });
    this.directories[shard] = directory;
  }

  /** Lets time pass with the service up, so that each ledger's timers run when they are due. */
  pass(ms) {
    const { net, nodes } = this;
    const end = net.now + ms;
    const dueAt = ({ stored }) => nextTimer(stored.ledger);
    const next = () => Math.min(...nodes.map(dueAt));
    for (let at = next(); at <= end; at = next()) {
      net.now = Math.max(net.now, at);
      for (const node of nodes) if (dueAt(node) <= net.now) node.run(() => {});
    }
    net.now = end;
  }

  ringNode(node) {
    node.run(() => {});
    return node.outbox.flush();
  }

  async ringDirectory() {
    const due = [...this.entries].filter(([, { dueAt }]) => dueAt <= this.net.now);
    if (due.length > 0)
      await place(this.fleet, await this.directories[shardOf(this.net.oneOf(due)[0])].heal());
  }
}
