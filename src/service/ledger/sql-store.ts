import { groupBy } from "../../core/collections";
import type { BindingRef } from "../../core/ledger/binding";
import { bundlesInUse } from "../../core/ledger/config";
import type { Change, Release } from "../../core/ledger/draft";
import type { Host } from "../../core/ledger/host";
import type { LedgerMeta, NodeRecord } from "../../core/ledger/schema";
import type { Ledger } from "../../core/ledger/state";
import { LIMITS } from "../../core/limits";
import type { Releases } from "../../core/ports/releases";
import { byteLength } from "../../core/text";
import type { LedgerEvent } from "../../core/values";
import { migrate, schemaVersion, upgrade } from "../storage/migrations";
import { parseAll } from "../storage/rows";
import { EventTable } from "./event-table";
import { type PastCounts, PodTable } from "./pod-table";
import { LEDGER_MIGRATIONS, type Retained } from "./schema";
import type { LedgerStore, Stored } from "./stored-ledger";

/** Reading through a larger database would hold up other nodes. */
const MOST_VERIFIED_BYTES = 16_000_000;
const BY_ATTEMPT = "WHERE uid = ? AND attempt = ?";

/** What a ledger that is not blank says of itself, without loading its pods. */
export interface LedgerLabel {
  name: string;
  /** The directory shards that have ever bound a pod there. */
  boundBy: number[];
}

interface Counters extends PastCounts {
  /** For the alarm, which is not told it. */
  name?: string;
  revision: number;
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

function noHistory(revision: number): Counters {
  const none = (): Retained => ({ count: 0, bytes: 0 });
  const counts = { pastPods: none(), finishedPods: none(), events: none() };
  return { revision, ...counts, horizon: revision, marks: {} };
}

/** For a transaction to count in, since it may fail. `structuredClone` is too slow for every commit. */
function copyOf(counters: Counters): Counters {
  const { pastPods, finishedPods, events } = counters;
  return {
    ...counters,
    pastPods: { ...pastPods },
    finishedPods: { ...finishedPods },
    events: { ...events },
  };
}

export class SqlStore implements LedgerStore {
  readonly pods: PodTable;
  readonly events: EventTable;
  /** As of the last commit. Absent while there are no tables. */
  private counters: Counters | undefined;

  constructor(private readonly storage: DurableObjectStorage) {
    this.pods = new PodTable(storage.sql, () => this.counters);
    this.events = new EventTable(storage.sql);
  }

  load(name: string | undefined): Stored | undefined {
    if (!upgrade(this.storage, LEDGER_MIGRATIONS)) return undefined;
    const rows = this.storage.sql.exec<{ key: string; value: string }>(
      "SELECT key, value FROM state ORDER BY key",
    );
    const parts = groupBy(rows, ({ key }) => key.split("+")[0]);
    const {
      counters,
      node,
      releases,
      host = [],
    }: Partial<State> = Object.fromEntries(
      Array.from(parts, ([key, own]) => [key, JSON.parse(own.map(({ value }) => value).join(""))]),
    );
    this.counters = { ...noHistory(0), ...counters };
    const { revision, marks: meta } = this.counters;
    const stated = node?.settings ?? { name: name ?? counters?.name };
    return { state: { revision, node, stated, host, meta }, releases, pods: this.pods.live() };
  }

  label(): LedgerLabel | undefined {
    if (schemaVersion(this.storage.sql, LEDGER_MIGRATIONS) === 0) return undefined;
    const [counters] = parseAll<Counters>(
      this.storage.sql.exec("SELECT value FROM state WHERE key = 'counters'"),
    );
    return counters?.name && counters.revision > 0
      ? { name: counters.name, boundBy: Object.keys(counters.marks.fences ?? {}).map(Number) }
      : undefined;
  }

  commit(before: Ledger, after: Ledger, changes: readonly Change[]): LedgerEvent[] {
    const counters = copyOf(this.counters ?? noHistory(before.revision));
    const events = this.storage.transactionSync(() => {
      if (!this.counters) migrate(this.storage.sql, LEDGER_MIGRATIONS, 0);
      for (const change of changes) this.apply(change, after, counters);
      const folded = this.events.append(
        changes.filter((change) => change.kind === "event"),
        counters.events,
      );
      this.pods.trim(counters);
      const inUse = bundlesInUse(after, changes);
      const unused = "DELETE FROM bundles WHERE id NOT IN (SELECT value FROM json_each(?))";
      if (inUse) this.storage.sql.exec(unused, JSON.stringify(inUse));
      counters.horizon = this.events.trim(counters.events) || counters.horizon;
      const { revision, meta: marks, stated, occupancy } = after;
      if (occupancy.releases !== before.occupancy.releases)
        this.put("releases", occupancy.releases);
      this.put("counters", { ...counters, revision, marks, name: stated.name });
      return folded;
    });
    this.counters = counters;
    return events;
  }

  verify(): void {
    const { sql } = this.storage;
    if (sql.databaseSize > MOST_VERIFIED_BYTES) return;
    const [verdict] = sql.exec("PRAGMA quick_check(1)").raw();
    if (verdict?.[0] !== "ok") throw new Error(`SQLITE_CORRUPT: ${verdict?.[0]}`);
  }

  get isBlank(): boolean {
    return !this.counters;
  }

  erase(): Promise<void> {
    this.counters = undefined;
    return this.storage.deleteAll();
  }

  bundle(id: string): string | undefined {
    const query = "SELECT bundle FROM bundles WHERE id = ?";
    return this.storage.sql.exec<{ bundle: string }>(query, id).toArray()[0]?.bundle;
  }

  horizon(): number {
    return this.counters?.horizon ?? 0;
  }

  pending(most: number, butForShards: readonly number[] = []): Release[] {
    if (butForShards.length === 0) return this.releases("LIMIT ?", most);
    const others = "release ->> '$.attempt.shard' NOT IN (SELECT value FROM json_each(?))";
    return this.releases(`WHERE ${others} LIMIT ?`, JSON.stringify(butForShards), most);
  }

  pendingRelease({ uid, attempt }: BindingRef): Release | undefined {
    return this.releases(BY_ATTEMPT, uid, attempt.number)[0];
  }

  acknowledge(releases: readonly Release[]): void {
    for (const { uid, attempt } of releases)
      this.storage.sql.exec(`DELETE FROM outbox ${BY_ATTEMPT}`, uid, attempt.number);
  }

  private releases(clause: string, ...values: unknown[]): Release[] {
    if (!this.counters) return [];
    return parseAll(this.storage.sql.exec(`SELECT release FROM outbox ${clause}`, ...values));
  }

  private apply(change: Change, after: Ledger, counters: Counters): void {
    const { sql } = this.storage;
    switch (change.kind) {
      case "pod":
        if (change.before) this.pods.update(change.before, change.after, change.body, counters);
        else this.pods.insert(change.after, change.body, counters);
        break;
      case "podRemoved":
        this.pods.remove(change.before, counters);
        break;
      case "node":
        this.put("node", change.node);
        break;
      case "history":
        this.events.restore(change.events, counters.events);
        counters.horizon = Math.max(counters.horizon, change.horizon);
        break;
      case "release": {
        const { uid, attempt } = change.release;
        const row = [uid, attempt.number, JSON.stringify(change.release)];
        sql.exec("INSERT OR REPLACE INTO outbox VALUES (?, ?, ?)", ...row);
        break;
      }
      case "bundle":
        sql.exec("INSERT OR IGNORE INTO bundles VALUES (?, ?)", change.id, change.bundle);
        break;
      case "host":
        this.put("host", after.host);
        break;
      case "nodeRemoved":
        Object.assign(counters, noHistory(after.revision));
        sql.exec("DELETE FROM pods; DELETE FROM events; DELETE FROM state; DELETE FROM bundles");
        break;
    }
  }

  private put<Key extends keyof State>(key: Key, value: State[Key]): void {
    const upsert =
      "INSERT INTO state VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value";
    const { sql } = this.storage;
    if (key === "node" || key === "host")
      sql.exec("DELETE FROM state WHERE key GLOB ?", `${key}+*`);
    for (const [index, part] of inRows(JSON.stringify(value)).entries())
      sql.exec(upsert, key + "+".repeat(index), part);
  }
}

/** A Node or a host at its limits is larger than a row may be. */
function inRows(text: string): string[] {
  if (byteLength(text) <= LIMITS.rowBytes) return [text];
  const half = text.length >> 1;
  // Never within a surrogate pair, which would not survive UTF-8.
  const cut = half + Number(/[\udc00-\udfff]/.test(text.charAt(half)));
  return [text.slice(0, cut), text.slice(cut)].flatMap(inRows);
}
