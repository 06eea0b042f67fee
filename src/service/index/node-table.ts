import type { NamedPod } from "../../core/fleet/pod-search";
import { dated, type Finding } from "../../core/fleet/problems";
import type { Details, Publication, Summary } from "../../core/fleet/summary";
import type { NodeRecord } from "../../core/ledger/schema";
import { merged, type Tombstone } from "../../core/ledger/tombstone";
import { LIMITS } from "../../core/limits";
import { type Page, type PageQuery, takePage } from "../../core/page";
import { timestamp } from "../../core/text";
import type { HeldPort } from "../../core/values";
import { type Migrations, openTables } from "../storage/migrations";
import { parseAll, sized } from "../storage/rows";

// A deleted node keeps a row without a summary, so that a late message cannot bring it back.
// The row has a tombstone once the node's ledger is no longer needed.
export const INDEX_MIGRATIONS: Migrations = [
  `CREATE TABLE nodes (
     name TEXT PRIMARY KEY,
     revision INTEGER NOT NULL,
     sent_at INTEGER NOT NULL,
     summary TEXT,
     details TEXT,
     held TEXT
   )`,
  `CREATE TABLE subscriptions (
     shard INTEGER NOT NULL, topic TEXT NOT NULL, due INTEGER NOT NULL, PRIMARY KEY (shard, topic, due)
   ) WITHOUT ROWID;
   CREATE TABLE endpoints (node TEXT PRIMARY KEY, tag TEXT NOT NULL, endpoints TEXT) WITHOUT ROWID;`,
  // A node without an agent sends no summary until it changes.
  `UPDATE nodes SET summary = json_set(summary, '$.described', json('true'))
   WHERE details ->> '$.record.manifest' != '{}';
   UPDATE nodes SET summary = json_set(summary, '$.kubelet', 'unwatched')
   WHERE details ->> '$.record.manifest' ->> '$.metadata.annotations."portledger/unwatched"' IN ('true', 1);`,
  "ALTER TABLE nodes ADD COLUMN tombstone TEXT",
  "ALTER TABLE nodes ADD COLUMN pods TEXT",
];

/** What the fleet index remembers of a node. */
export interface Remembered {
  revision: number;
  record: Omit<NodeRecord, "settings">;
}

export type Health = { name: string } & Pick<Details, "status" | "problems">;

export class NodeTable {
  readonly sql: SqlStorage;

  constructor(storage: DurableObjectStorage) {
    this.sql = openTables(storage, INDEX_MIGRATIONS);
  }

  /** False if it is not newer than what is stored. A lower revision that was sent later comes from restored data. */
  put({ name, revision, changedAt, sentAt, content }: Publication, rewrite: boolean): boolean {
    const details = content && this.withDates(name, content.details, changedAt);
    const texts = [content?.summary, details, content?.held].map(
      (part) => JSON.stringify(part) ?? null,
    );
    const upsert = `INSERT INTO nodes VALUES (?1, ?2, ?3, ?4, ?5, ?6, NULL, ?8) ON CONFLICT (name) DO UPDATE
      SET revision = ?2, sent_at = ?3, summary = ?4, details = ?5, held = ?6, pods = ?8,
        tombstone = iif(?4 IS NULL, tombstone, NULL)
      WHERE ?2 > revision OR (?2 < revision AND ?3 > sent_at) OR (?2 = revision AND (?7 OR (?3 >= sent_at AND (summary, details) IS NOT (?4, ?5))))`;
    const rest = [Number(rewrite), JSON.stringify(content?.pods) ?? null];
    return this.sql.exec(upsert, name, revision, sentAt, ...texts, ...rest).rowsWritten > 0;
  }

  private withDates(name: string, details: Details, now: number): Details {
    if (!details.problems?.some(({ since }) => !since)) return details;
    const query = "SELECT coalesce(details -> 'problems', '[]') FROM nodes WHERE name = ?";
    const [before = []] = parseAll<Finding[]>(this.sql.exec(query, name));
    return { ...details, problems: dated(details.problems, before, timestamp(now)) };
  }

  pods(name: string): NamedPod[] | undefined {
    const query = "SELECT pods FROM nodes WHERE name = ? AND pods IS NOT NULL";
    return parseAll<NamedPod[]>(this.sql.exec(query, name))[0];
  }

  /** All that the problems of the nodes follow from. A Node's manifest may be large. */
  health(): Health[] {
    const query = `SELECT json_object('name', name, 'problems', details -> 'problems', 'status',
      json_object('silent', details -> '$.status.silent', 'reporters', coalesce(details -> '$.status.reporters', json('[]'))))
      FROM nodes WHERE details IS NOT NULL`;
    return parseAll(this.sql.exec(query));
  }

  /** False if the node is there. */
  bury(tombstone: Tombstone): boolean {
    const known = this.lookUp(tombstone.name);
    if (known && "record" in known) return false;
    const kept = merged(known, tombstone);
    const upsert = `INSERT INTO nodes (name, revision, sent_at, tombstone) VALUES (?1, ?2, 0, ?3)
      ON CONFLICT (name) DO UPDATE SET revision = max(revision, ?2), tombstone = ?3`;
    this.sql.exec(upsert, kept.name, kept.revision, JSON.stringify(kept));
    return true;
  }

  /** Of all that have a ledger. */
  names({ after: [after] = [""], limit }: PageQuery<[string]>): Page<string, [string]> {
    const rows = this.sql.exec<{ name: string }>(
      "SELECT name FROM nodes WHERE name > ? AND tombstone IS NULL ORDER BY name",
      after,
    );
    return takePage(
      sized(rows, ({ name }) => name),
      (name) => [name],
      limit,
      LIMITS.shardPageBytes,
    );
  }

  lookUp(name: string): Remembered | Tombstone | undefined {
    const query = "SELECT revision, details, tombstone FROM nodes WHERE name = ?";
    type Row = { revision: number; details: string | null; tombstone: string | null };
    const [row] = this.sql.exec<Row>(query, name);
    if (!row?.details) return row?.tombstone ? JSON.parse(row.tombstone) : undefined;
    const { record }: Details = JSON.parse(row.details);
    return { revision: row.revision, record };
  }

  summaries(): Summary[] {
    return parseAll(this.sql.exec("SELECT summary FROM nodes WHERE summary IS NOT NULL"));
  }

  held(name: string): HeldPort[] | undefined {
    const query = "SELECT held FROM nodes WHERE name = ? AND held IS NOT NULL";
    return parseAll<HeldPort[]>(this.sql.exec(query, name))[0];
  }

  page({ after: [after] = [""], limit }: PageQuery<[string]>): Page<Details & { name: string }> {
    const query =
      "SELECT name, details FROM nodes WHERE name > ? AND details IS NOT NULL ORDER BY name";
    const rows = this.sql.exec<{ name: string; details: string }>(query, after);
    const nodes = sized(rows, ({ name, details }) => ({ name, ...JSON.parse(details) }));
    return takePage(nodes, ({ name }) => [name], limit, LIMITS.shardPageBytes);
  }
}
