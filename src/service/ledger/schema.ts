import type { Migrations } from "../storage/migrations";

// Cloudflare bills each row written, index entries too. A grant writes three: its pod, its event
// and the counters. That is why `live` leads the key, and why the indexes are partial.
export const LEDGER_MIGRATIONS: Migrations = [
  `CREATE TABLE state (key TEXT PRIMARY KEY, value TEXT NOT NULL);

   CREATE TABLE pods (
     live INTEGER NOT NULL,
     namespace TEXT NOT NULL,
     name TEXT NOT NULL,
     serial INTEGER NOT NULL,
     revision INTEGER NOT NULL,
     source TEXT NOT NULL,
     record TEXT NOT NULL,
     status TEXT,
     manifest TEXT NOT NULL,
     PRIMARY KEY (live, namespace, name, serial DESC)
   ) WITHOUT ROWID;
   CREATE INDEX past_pods_by_age ON pods (revision) WHERE live = 0;
   CREATE INDEX past_pods_by_source ON pods (source) WHERE live = 0 AND source != 'api';

   CREATE TABLE events (revision INTEGER PRIMARY KEY, fold_key TEXT, event TEXT NOT NULL);
   CREATE UNIQUE INDEX events_by_fold_key ON events (fold_key) WHERE fold_key IS NOT NULL;

   CREATE TABLE outbox (
     uid TEXT NOT NULL,
     attempt INTEGER NOT NULL,
     release TEXT NOT NULL,
     PRIMARY KEY (uid, attempt)
   ) WITHOUT ROWID;`,
  // Any token may have been issued here, and a Node may have been annotated ahead of the upgrade.
  `UPDATE state SET value = json_set(value, '$.marks.tokenIssued', json('true')) WHERE key = 'counters';
   UPDATE state SET value = json_set(value, '$.settings.unwatched', json('true'))
   WHERE key = 'node' AND CASE WHEN json_valid(value)
     THEN value ->> 'manifest' ->> '$.metadata.annotations."portledger/unwatched"' IN ('true', 1) END;`,
  `UPDATE outbox SET release = json_remove(json_set(release, '$.replicas', release -> 'news'), '$.news')
   WHERE release -> 'news' IS NOT NULL`,
  "CREATE TABLE bundles (id TEXT PRIMARY KEY, bundle TEXT NOT NULL)",
];

/** How much history a table has, kept up as it is written so that nothing needs counting. */
export interface Retained {
  count: number;
  bytes: number;
}
