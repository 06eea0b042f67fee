import type { Sought } from "../../core/ledger/binding";
import type { Release } from "../../core/ledger/draft";

/** Releases that the pod directory has yet to hear of. */
export class OutboxTable {
  constructor(private readonly sql: SqlStorage) {}

  add(release: Release): void {
    this.sql.exec(
      "INSERT OR REPLACE INTO outbox VALUES (?, ?, ?)",
      release.uid,
      release.attempt.number,
      JSON.stringify(release),
    );
  }

  find({ uid, attempt }: Sought): Release | undefined {
    return this.select("WHERE uid = ? AND attempt = ?", uid, attempt.number)[0];
  }

  some(most: number): Release[] {
    return this.select("LIMIT ?", most);
  }

  remove({ uid, attempt }: Release): void {
    this.sql.exec("DELETE FROM outbox WHERE uid = ? AND attempt = ?", uid, attempt.number);
  }

  private select(rest: string, ...values: unknown[]): Release[] {
    const rows = this.sql.exec<{ release: string }>(
      `SELECT release FROM outbox ${rest}`,
      ...values,
    );
    return Array.from(rows, ({ release }) => JSON.parse(release));
  }
}
