// The production core, directory, view and placement, with maps where the objects have SQL.
import { summarize } from "../../src/core/fleet/summary";
import { bind, resolve } from "../../src/core/ledger/binding";
import { decide } from "../../src/core/ledger/decide";
import { deletePod, findPod } from "../../src/core/ledger/pod-commands";
import { buildLedger } from "../../src/core/ledger/state";
import { nextTimer, runTimers } from "../../src/core/ledger/timers";
import { isLive, keyOf } from "../../src/core/pod/record";
import { Directory } from "../../src/scheduling/directory";
import { place } from "../../src/scheduling/placement";
import { ALL_SHARDS, shardOf } from "../../src/scheduling/shards";
import { View } from "../../src/scheduling/view";
import { checkCommit } from "./invariants";
import { Lost } from "./network";

const stored = (value) => JSON.parse(JSON.stringify(value));

export class Node {
  rows = new Map();
  past = new Map();
  outbox = new Set();
  published = -1;

  constructor(
    readonly name,
    readonly net,
  ) {
    const stated = {
      name,
      labels: {},
      allocatable: { pods: "7" },
      pools: { default: { first: 82, last: 87 } },
    };
    this.ledger = buildLedger({ stated, revision: 1 });
  }

  records = () => Array.from(this.rows.values(), ({ record }) => record);
  findPast = (name) => this.past.get(keyOf(name))?.record;

  /** `terms` says what the command is entitled to: see `checkCommit`. */
  commit(command, terms = {}) {
    const { now, newUid } = this.net;
    if (nextTimer(this.ledger) <= now && command !== runTimers)
      this.commit(runTimers, { mayEnd: (pod) => pod.expiresAt <= now });
    const before = this.records();
    const { answer, ledger, changes } = decide(this.ledger, { now, newUid }, command);
    for (const change of changes) this.#store(change);
    this.ledger = ledger;
    checkCommit(before, this.records(), ledger, terms, answer);
    return answer;
  }

  #store({ kind, before, after, body, release, event }) {
    if (kind === "release") this.outbox.add(release);
    if (kind === "event") this.net.count(event.reason);
    const row =
      before && (isLive(before) ? this.rows.get(before.uid) : this.past.get(keyOf(before)));
    if (before && isLive(before)) this.rows.delete(before.uid);
    else if (before) this.past.delete(keyOf(before));
    if (!after) return;
    if (!before && !after.reported) this.past.delete(keyOf(after));
    const next = { status: null, ...row, ...body, record: stored(after) };
    if (isLive(after)) this.rows.set(after.uid, next);
    else this.past.set(keyOf(after), next);
  }

  delete(target, force) {
    const pod = findPod(this.ledger, target, this.findPast(target));
    const row = this.rows.get(pod.uid) ?? this.past.get(keyOf(pod));
    const mayEnd = ({ uid }) => uid === target.uid;
    return { ...row, record: this.commit((draft) => deletePod(draft, pod, force), { mayEnd }) };
  }

  restart() {
    const { revision, stated, host, meta, occupancy } = this.ledger;
    this.ledger = buildLedger(
      stored({ revision, stated, host, meta }),
      occupancy.releases,
      this.records(),
    );
    this.published = -1;
  }
}

export class Service {
  entries = new Map();
  directories = [];
  views = [];

  constructor(
    readonly nodes,
    readonly net,
  ) {
    for (const shard of ALL_SHARDS) {
      this.restartDirectory(shard);
      this.restartView(shard);
    }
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
    this.fleet = {
      random: net.random,
      view: remote((shard) => this.views[shard]),
      directory: remote((shard) => this.directories[shard]),
    };
  }

  restartView(shard) {
    const summaries = this.views[shard]?.nodes ?? [];
    this.views[shard] = new View({ now: () => this.net.now, random: this.net.random });
    for (const [name, summary] of summaries) this.views[shard].set(name, summary);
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
    const store = {
      get: alive((name) => entries.get(keyOf(name))),
      due: alive((now) =>
        [...entries]
          .filter(([key, { dueAt }]) => dueAt <= now && shardOf(key) === shard)
          .map(([, entry]) => entry),
      ),
      write: alive((puts, removals) => {
        for (const entry of puts) entries.set(keyOf(entry), stored(entry));
        for (const name of removals) entries.delete(keyOf(name));
      }),
    };
    const ledger = alive((name) => {
      const node = this.nodes.find((each) => each.name === name);
      const untold = ({ uid, attempt }) =>
        [...node.outbox].find((each) => each.uid === uid && each.attempt.number === attempt.number);
      return {
        bind: (attempt, pods) => net.call(() => node.commit((draft) => bind(draft, attempt, pods))),
        resolve: alive((pods) =>
          net.call(() => node.commit((draft) => pods.map((pod) => resolve(draft, pod, untold)))),
        ),
        deletePod: (target, force) => net.call(() => node.delete(target, force)),
      };
    });
    const directory = new Directory(shard, store, {
      now: () => net.now,
      newUid: net.newUid,
      ledger,
    });
    this.directories[shard] = directory;
  }

  async ringNode(node) {
    node.commit(() => {});
    for (const release of node.outbox) {
      await this.fleet.directory(release.attempt.shard).released(node.name, [release]);
      node.outbox.delete(release);
    }
    if (node.published === node.ledger.revision) return;
    const { summary } = summarize(node.ledger, {});
    await this.net.call(() => {
      const view = this.views[shardOf(node.name)];
      if (!(view.nodes.get(node.name)?.revision > summary.revision)) view.set(node.name, summary);
    });
    node.published = summary.revision;
  }

  async ringDirectory() {
    const due = [...this.entries].filter(([, { dueAt }]) => dueAt <= this.net.now);
    if (due.length > 0)
      await place(this.fleet, await this.directories[shardOf(this.net.oneOf(due)[0])].heal());
  }
}
