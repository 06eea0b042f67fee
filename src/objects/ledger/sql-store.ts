import type { Change, NodeRecord } from "../../core/ledger/draft";
import type { Host } from "../../core/ledger/host";
import { buildLedger, type Ledger, type LedgerMeta } from "../../core/ledger/state";
import type { Releases } from "../../core/ports/releases";
import type { LedgerEvent } from "../../core/values";
import { migrate, upgrade } from "../migrations";
import { EventTable } from "./event-table";
import { OutboxTable } from "./outbox-table";
import { PodTable } from "./pod-table";
import { LEDGER_MIGRATIONS, type Retained } from "./schema";

interface Counters {
  /** For the alarm, which is not told it. */
  name?: string;
  revision: number;
  pastPods: Retained;
  events: Retained;
  /** Events up to this revision may be gone. */
  horizon: number;
  marks: LedgerMeta;
}

interface State {
  counters: Counters;
  node: NodeRecord;
  releases: Releases;
  host: Host;
}

/** What is stored, as of one commit. */
export interface Snapshot {
  ledger: Ledger;
  /** Absent until the node's first write, and after its deletion. */
  node?: NodeRecord;
  counters: Counters;
  hasTables: boolean;
}

function noHistory(revision: number): Counters {
  const [pastPods, events] = [
    { count: 0, bytes: 0 },
    { count: 0, bytes: 0 },
  ];
  return { revision, pastPods, events, horizon: revision, marks: {} };
}

export class LedgerStore {
  readonly pods: PodTable;
  readonly events: EventTable;
  readonly outbox: OutboxTable;

  constructor(private readonly storage: DurableObjectStorage) {
    this.pods = new PodTable(storage.sql);
    this.events = new EventTable(storage.sql);
    this.outbox = new OutboxTable(storage.sql);
  }

  /** Creates nothing, so that reading a mistyped name leaves nothing behind. */
  load(name: string | undefined): Snapshot {
    const { sql } = this.storage;
    if (!upgrade(this.storage, LEDGER_MIGRATIONS))
      return {
        ledger: buildLedger({ stated: { name } }),
        counters: noHistory(0),
        hasTables: false,
      };

    const rows = sql.exec<{ key: string; value: string }>("SELECT key, value FROM state");
    const state: Partial<State> = Object.fromEntries(
      Array.from(rows, (row) => [row.key, JSON.parse(row.value)]),
    );
    const { counters = noHistory(0), node, releases, host } = state;
    const ledger = buildLedger(
      {
        revision: counters.revision,
        meta: counters.marks,
        stated: node?.settings ?? { name: name ?? counters.name },
        host,
      },
      releases,
      this.pods.live(),
    );
    return { ledger, node, counters, hasTables: true };
  }

  /** All of `changes` or none. Returns the new snapshot, and the events as they were folded. */
  commit(before: Snapshot, ledger: Ledger, changes: readonly Change[]): [Snapshot, LedgerEvent[]] {
    const { pastPods, events, horizon } = before.counters;
    const { revision, meta: marks } = ledger;
    const counters = {
      revision,
      pastPods: { ...pastPods },
      events: { ...events },
      horizon,
      marks,
      name: ledger.stated.name,
    };
    const after: Snapshot = { ledger, node: before.node, counters, hasTables: true };
    return this.storage.transactionSync(() => {
      if (!before.hasTables) migrate(this.storage.sql, LEDGER_MIGRATIONS, 0);
      for (const change of changes) this.apply(change, after);
      const events = this.events.append(
        changes.filter((change) => change.kind === "event"),
        after.counters.events,
      );
      this.pods.trim(after.counters.pastPods);
      after.counters.horizon = this.events.trim(after.counters.events) || after.counters.horizon;
      const { releases } = ledger.occupancy;
      if (releases !== before.ledger.occupancy.releases) this.put("releases", releases);
      this.put("counters", after.counters);
      return [after, events];
    });
  }

  private apply(change: Change, after: Snapshot): void {
    const { pastPods } = after.counters;
    switch (change.kind) {
      case "pod":
        if (change.before) this.pods.update(change.before, change.after, change.body, pastPods);
        else this.pods.insert(change.after, change.body, pastPods);
        break;
      case "podRemoved":
        this.pods.remove(change.before, pastPods);
        break;
      case "node":
        after.node = change.node;
        this.put("node", change.node);
        break;
      case "history":
        this.events.restore(change.events, after.counters.events);
        after.counters.horizon = Math.max(after.counters.horizon, change.horizon);
        break;
      case "release":
        this.outbox.add(change.release);
        break;
      case "host":
        this.put("host", after.ledger.host);
        break;
      case "nodeRemoved":
        after.node = undefined;
        after.counters = {
          ...after.counters,
          ...noHistory(after.counters.revision),
          marks: after.counters.marks,
        };
        this.storage.sql.exec("DELETE FROM pods; DELETE FROM events; DELETE FROM state");
        break;
    }
  }

  private put<Key extends keyof State>(key: Key, value: State[Key]): void {
    const upsert =
      "INSERT INTO state VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value";
    this.storage.sql.exec(upsert, key, JSON.stringify(value));
  }
}
