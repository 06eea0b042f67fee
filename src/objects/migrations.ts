import { StatusError } from "../core/errors";

/**
 * Migration n takes a database from version n-1 to n. Released ones never change: append.
 * Durable Objects refuse `PRAGMA user_version`, so the version is kept in a table.
 */
export type Migrations = readonly string[];

/** 0 for an object that has never been written. */
export function schemaVersion(sql: SqlStorage, migrations: Migrations): number {
  const exists = sql.exec("SELECT 1 FROM sqlite_master WHERE name = 'schema_version'").toArray();
  if (exists.length === 0) return 0;
  const { version } = sql.exec<{ version: number }>("SELECT version FROM schema_version").one();
  if (version <= migrations.length) return version;
  throw new StatusError(
    "ServiceUnavailable",
    `this data has schema version ${version}, and this Portledger knows only up to ` +
      `${migrations.length}; run the newer release that wrote it`,
  );
}

/** Call inside a transaction. */
export function migrate(sql: SqlStorage, migrations: Migrations, from: number): void {
  if (from === migrations.length) return;
  if (from === 0) {
    sql.exec(
      "CREATE TABLE schema_version (version INTEGER NOT NULL); INSERT INTO schema_version VALUES (0)",
    );
  }
  for (const migration of migrations.slice(from)) sql.exec(migration);
  sql.exec("UPDATE schema_version SET version = ?", migrations.length);
}
