import { unavailable } from "../../core/errors";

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
  throw unavailable(
    `this data has schema version ${version}, and this Portledger knows only up to ` +
      `${migrations.length}; run the newer release that wrote it`,
  );
}

/** Brings existing data up to date. False if there is none, and then it creates nothing. */
export function upgrade(storage: DurableObjectStorage, migrations: Migrations): boolean {
  const version = schemaVersion(storage.sql, migrations);
  if (version > 0 && version < migrations.length)
    storage.transactionSync(() => migrate(storage.sql, migrations, version));
  return version > 0;
}

/** For an object whose tables may as well exist from its first use. */
export function openTables(storage: DurableObjectStorage, migrations: Migrations): SqlStorage {
  if (!upgrade(storage, migrations))
    storage.transactionSync(() => migrate(storage.sql, migrations, 0));
  return storage.sql;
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
