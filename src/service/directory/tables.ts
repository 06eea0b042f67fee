import type { DirectoryEntry } from "../../core/fleet/schema";
import { LIMITS } from "../../core/limits";
import { type Page, type PageQuery, takePage } from "../../core/page";
import { keyOf, type PodName } from "../../core/pod/record";
import type { Demand } from "../../core/pod/schema";
import { TIMINGS } from "../../core/timings";
import type { EntryStore } from "../../placement/binder";
import { cursorOfEntry, type EntryCursor } from "../../placement/entry";
import type { Alarm } from "../storage/alarm";
import type { Migrations } from "../storage/migrations";
import { parseAll, sized } from "../storage/rows";

export const DIRECTORY_MIGRATIONS: Migrations = [
  `CREATE TABLE entries (
     namespace TEXT NOT NULL,
     name TEXT NOT NULL,
     due_at INTEGER,
     entry TEXT NOT NULL,
     manifest TEXT NOT NULL,
     PRIMARY KEY (namespace, name)
   ) WITHOUT ROWID;
   CREATE INDEX entries_by_due ON entries (due_at) WHERE due_at IS NOT NULL;

   CREATE TABLE pending (
     namespace TEXT NOT NULL,
     name TEXT NOT NULL,
     uid TEXT NOT NULL,
     expires_at INTEGER NOT NULL,
     pod TEXT NOT NULL,
     PRIMARY KEY (namespace, name, uid)
   ) WITHOUT ROWID;
   CREATE INDEX pending_by_expiry ON pending (expires_at);`,
  `CREATE TABLE workloads (
     namespace TEXT NOT NULL, name TEXT NOT NULL, deleted INTEGER NOT NULL, workload TEXT NOT NULL,
     PRIMARY KEY (namespace, name)
   ) WITHOUT ROWID;
   CREATE TABLE progress (
     namespace TEXT NOT NULL, name TEXT NOT NULL, due_at INTEGER NOT NULL, progress TEXT NOT NULL,
     PRIMARY KEY (namespace, name)
   ) WITHOUT ROWID;
   CREATE INDEX progress_by_due ON progress (due_at);
   CREATE TABLE sites (
     namespace TEXT NOT NULL, name TEXT NOT NULL, node TEXT NOT NULL, site TEXT NOT NULL,
     PRIMARY KEY (namespace, name, node)
   ) WITHOUT ROWID;`,
  `CREATE TABLE tokens (
     id TEXT PRIMARY KEY, expires_at INTEGER, revoked INTEGER NOT NULL, token TEXT NOT NULL
   ) WITHOUT ROWID;
   CREATE INDEX revoked_tokens ON tokens (id) WHERE revoked;
   CREATE TABLE token_watches (id TEXT NOT NULL, node TEXT NOT NULL, PRIMARY KEY (id, node)) WITHOUT ROWID;`,
  `ALTER TABLE sites RENAME TO node_replicas;
   ALTER TABLE node_replicas RENAME COLUMN site TO replicas;
   UPDATE node_replicas SET replicas = json_remove(json_set(replicas, '$.backoffs', replicas -> 'setbacks'), '$.setbacks');
   UPDATE progress SET progress = json_remove(json_set(progress, '$.backoffs', progress -> 'setbacks'), '$.setbacks');`,
  `CREATE TABLE allocation_keys (
     namespace TEXT NOT NULL, name TEXT NOT NULL, key TEXT NOT NULL, node TEXT NOT NULL, replica TEXT NOT NULL,
     PRIMARY KEY (namespace, name, key)
   ) WITHOUT ROWID;
   CREATE INDEX allocation_keys_by_node ON allocation_keys (namespace, name, node, replica);`,
  `CREATE TABLE configs (
     kind TEXT NOT NULL, namespace TEXT NOT NULL, name TEXT NOT NULL, config TEXT NOT NULL,
     PRIMARY KEY (kind, namespace, name)
   );
   CREATE TABLE config_changes (
     kind TEXT NOT NULL, namespace TEXT NOT NULL, name TEXT NOT NULL, shard INTEGER NOT NULL,
     revision INTEGER NOT NULL, due_at INTEGER NOT NULL,
     PRIMARY KEY (kind, namespace, name, shard)
   ) WITHOUT ROWID;
   CREATE TABLE bundles (
     namespace TEXT NOT NULL, name TEXT NOT NULL, id TEXT NOT NULL, bundle TEXT NOT NULL,
     PRIMARY KEY (namespace, name, id)
   );`,
  "CREATE TABLE tombstones (name TEXT PRIMARY KEY, tombstone TEXT NOT NULL) WITHOUT ROWID",
];

export const BY_NAME = "namespace = ? AND name = ?";
const UPSERT = `INSERT INTO entries VALUES (?1, ?2, ?3, ?4, ?5)
  ON CONFLICT DO UPDATE SET due_at = ?3, entry = ?4, manifest = ?5`;
const DUE_PER_ROUND = 500;
const RECENT = { entries: 256, characters: 2_000 };

type Row = { entry: string; manifest: string };

export class EntryTable implements EntryStore {
  private readonly unwritten = new Map<string, DirectoryEntry>();
  /** As they are stored, or are not. One placement looks its entry up three times. */
  private readonly recent = new Map<string, DirectoryEntry | undefined>();

  constructor(
    private readonly storage: DurableObjectStorage,
    private readonly alarm: Alarm,
  ) {}

  get({ namespace, name }: PodName): DirectoryEntry | undefined {
    const key = keyOf({ namespace, name });
    const known = this.unwritten.get(key) ?? this.recent.get(key);
    if (known || this.recent.has(key)) return known;
    const [entry] = this.select(BY_NAME, namespace, name);
    if (!entry) this.remember(key, undefined);
    return entry;
  }

  due(now: number): DirectoryEntry[] {
    this.flush();
    return this.select("due_at <= ? ORDER BY due_at LIMIT ?", now, DUE_PER_ROUND);
  }

  *unplaced(): Generator<Omit<DirectoryEntry, "manifest">> {
    this.flush();
    const query = `SELECT entry FROM entries INDEXED BY entries_by_due WHERE due_at IS NOT NULL
      AND entry ->> 'node' IS NULL AND entry ->> 'refusal' IS NOT NULL ORDER BY entry ->> 'since' DESC`;
    for (const { entry } of this.storage.sql.exec<Pick<Row, "entry">>(query))
      yield JSON.parse(entry);
  }

  nextDue(): number {
    this.flush();
    return earliest(this.storage.sql, "min(due_at) AS at FROM entries WHERE due_at IS NOT NULL");
  }

  page({ after = ["", ""], limit }: PageQuery<EntryCursor>): Page<DirectoryEntry> {
    this.flush();
    const rows = this.rows("(namespace, name) > (?, ?) ORDER BY namespace, name", ...after);
    return takePage(sized(rows, toEntry), cursorOfEntry, limit, LIMITS.shardPageBytes);
  }

  writeLater(puts: readonly DirectoryEntry[]): void {
    for (const entry of puts) this.unwritten.set(keyOf(entry), entry);
  }

  write(puts: readonly DirectoryEntry[], removals: readonly PodName[]): void {
    if (puts.length + removals.length > 0) this.commit(puts, removals);
  }

  private flush(): void {
    if (this.unwritten.size > 0) this.commit([], []);
  }

  private commit(puts: readonly DirectoryEntry[], removals: readonly PodName[]): void {
    const { sql } = this.storage;
    this.storage.transactionSync(() => {
      for (const { manifest: _stored, ...entry } of this.unwritten.values())
        sql.exec(
          `UPDATE entries SET due_at = ?, entry = ? WHERE ${BY_NAME}`,
          entry.dueAt ?? null,
          JSON.stringify(entry),
          entry.namespace,
          entry.name,
        );
      for (const { manifest, ...entry } of puts) {
        const { namespace, name, dueAt = null } = entry;
        sql.exec(UPSERT, namespace, name, dueAt, JSON.stringify(entry), manifest);
      }
      for (const { namespace, name } of removals)
        sql.exec(`DELETE FROM entries WHERE ${BY_NAME}`, namespace, name);
    });
    for (const key of this.unwritten.keys()) this.recent.delete(key);
    for (const entry of puts) this.remember(keyOf(entry), entry);
    for (const name of removals) this.recent.delete(keyOf(name));
    this.unwritten.clear();
    for (const { dueAt } of puts) if (dueAt !== undefined) this.alarm.ringBy(dueAt);
  }

  private remember(key: string, entry: DirectoryEntry | undefined): void {
    if (this.recent.size >= RECENT.entries) this.recent.clear();
    if ((entry?.manifest.length ?? 0) < RECENT.characters) this.recent.set(key, entry);
    else this.recent.delete(key);
  }

  private select(where: string, ...values: unknown[]): DirectoryEntry[] {
    return Array.from(this.rows(where, ...values), toEntry);
  }

  private rows(where: string, ...values: unknown[]): SqlStorageCursor<Row> {
    return this.storage.sql.exec(`SELECT entry, manifest FROM entries WHERE ${where}`, ...values);
  }
}

function toEntry({ entry, manifest }: Row): DirectoryEntry {
  return { ...JSON.parse(entry), manifest };
}

/** All that is kept of a Kubernetes pod: its spec may hold secrets. */
export interface PendingPod extends PodName, Pick<Demand, "claims" | "implied"> {
  uid: string;
  /** Its controller or name: refusals of one owner fold into one event. */
  owner: string;
}

/** The claims of Kubernetes pods that wait for a node, since a Binding has no spec. */
export class PendingTable {
  /** At least as many as there are. */
  private bound: number | undefined;

  constructor(
    private readonly sql: SqlStorage,
    private readonly alarm: Alarm,
  ) {}

  /** `certain` pods are known to exist, so any namesake does not. */
  remember(pods: readonly PendingPod[], certain: boolean): void {
    const expiresAt = Date.now() + TIMINGS.pending;
    for (const pod of pods) {
      const { namespace, name, uid } = pod;
      if (certain)
        this.sql.exec(`DELETE FROM pending WHERE ${BY_NAME} AND uid != ?`, namespace, name, uid);
      const upsert =
        "INSERT INTO pending VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE SET expires_at = ?4, pod = ?5";
      this.sql.exec(upsert, namespace, name, uid, expiresAt, JSON.stringify(pod));
    }
    this.bound = this.bound === undefined ? this.count() : this.bound + pods.length;
    if (this.bound > LIMITS.pendingPodsPerShard) this.trim();
    // Also here, since a shard that keeps waking afresh keeps putting its alarm off.
    this.alarm.ringBy(this.expire());
  }

  recall({ namespace, name, uid }: PodName & { uid?: string }): PendingPod[] {
    const query = `SELECT pod FROM pending WHERE namespace = ?1 AND name = ?2 AND (?3 IS NULL OR uid = ?3) LIMIT 16`;
    return parseAll(this.sql.exec(query, namespace, name, uid ?? null));
  }

  /** Returns when it next has to. A little late, so that one alarm clears many. */
  expire(): number {
    this.sql.exec("DELETE FROM pending WHERE expires_at <= ?", Date.now());
    return earliest(this.sql, "min(expires_at) AS at FROM pending") + TIMINGS.pending / 60;
  }

  /** Well below the limit, so that the next pods need no count. */
  private trim(): void {
    const keep = LIMITS.pendingPodsPerShard * 0.9;
    const oldest = "SELECT namespace, name, uid FROM pending ORDER BY expires_at LIMIT ?";
    this.sql.exec(
      `DELETE FROM pending WHERE (namespace, name, uid) IN (${oldest})`,
      Math.max(0, this.count() - keep),
    );
    this.bound = this.count();
  }

  private count(): number {
    return this.sql.exec<{ n: number }>("SELECT count(*) AS n FROM pending").one().n;
  }
}

export function earliest(sql: SqlStorage, query: string): number {
  return sql.exec<{ at: number | null }>(`SELECT ${query}`).one().at ?? Number.POSITIVE_INFINITY;
}
