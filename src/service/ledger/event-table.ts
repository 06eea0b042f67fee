import { LIMITS } from "../../core/limits";
import { type Page, takePage } from "../../core/page";
import { timestamp } from "../../core/text";
import type { LedgerEvent } from "../../core/values";
import { sized } from "../storage/rows";
import type { Retained } from "./schema";
import type { EventQuery } from "./stored-ledger";

type Row = { event: string };

const COVERS_PORT = `EXISTS (
  SELECT 1 FROM json_each(event, '$.ports')
  WHERE value ->> 'hostPort' BETWEEN max(1, ?2 - (value ->> 'count') + 1) AND ?2)`;

export class EventTable {
  constructor(private readonly sql: SqlStorage) {}

  /** Oldest first, or with `before` newest first. A folded event has the revision of its latest repeat. */
  page(
    { after = 0, before, port, limit }: EventQuery,
    mostBytes?: number,
  ): Page<LedgerEvent, number> {
    const query = `SELECT event FROM events WHERE revision > ?1 AND revision < ?3 AND (?2 IS NULL OR ${COVERS_PORT})
      ORDER BY revision ${before === undefined ? "" : "DESC"}`;
    const events = sized(
      this.sql.exec<Row>(query, after, port ?? null, before ?? Number.MAX_SAFE_INTEGER),
      ({ event }): LedgerEvent => JSON.parse(event),
    );
    return takePage(events, ({ revision }) => revision, limit, mostBytes);
  }

  releasedUids(): Set<string> {
    const query = `SELECT event ->> '$.involvedObject.uid' AS uid FROM events
      WHERE event ->> 'reason' IN ('Released', 'LeaseExpired', 'Succeeded', 'Failed')`;
    return new Set(Array.from(this.sql.exec<{ uid: string }>(query), ({ uid }) => uid));
  }

  /** The warnings about pods that fold, newest first, by their keys. */
  *warnings(since: number): Generator<[string, LedgerEvent]> {
    const query = `SELECT fold_key, event FROM events WHERE revision IN (SELECT revision FROM events WHERE fold_key IS NOT NULL)
      AND event ->> '$.involvedObject.kind' = 'Pod' AND event ->> 'lastTimestamp' >= ? ORDER BY revision DESC`;
    for (const row of this.sql.exec<Row & { fold_key: string }>(query, timestamp(since)))
      yield [row.fold_key, JSON.parse(row.event)];
  }

  /** Returns the events as stored, oldest first. Repeats within the batch cost no rows. */
  append(
    batch: readonly { event: LedgerEvent; foldKey?: string }[],
    retained: Retained,
  ): LedgerEvent[] {
    const folded = new Map<string | number, LedgerEvent>();
    for (const { event, foldKey = event.revision } of batch) {
      const earlier = folded.get(foldKey);
      folded.delete(foldKey);
      folded.set(foldKey, fold(earlier, event));
    }
    return Array.from(folded, ([key, event]) =>
      this.store(event, typeof key === "string" ? key : null, retained),
    );
  }

  /** Those that are here already are passed over. */
  restore(events: readonly LedgerEvent[], retained: Retained): void {
    for (const event of events) {
      const [here] = this.sql.exec("SELECT 1 FROM events WHERE revision = ?", event.revision);
      if (!here) this.store(event, null, retained);
    }
  }

  /** Returns the revision of the newest event that it dropped, or 0. */
  trim(retained: Retained): number {
    let horizon = 0;
    while (retained.count > LIMITS.events || retained.bytes > LIMITS.eventBytes) {
      const dropped = this.sql
        .exec<Row & { revision: number }>(
          "DELETE FROM events WHERE revision IN (SELECT revision FROM events ORDER BY revision LIMIT ?) RETURNING revision, event",
          Math.max(1, retained.count - LIMITS.events),
        )
        .toArray();
      if (dropped.length === 0)
        throw new Error(`no events, but counted ${JSON.stringify(retained)}`);
      retained.count -= dropped.length;
      for (const { revision, event } of dropped) {
        retained.bytes -= event.length;
        horizon = Math.max(horizon, revision);
      }
    }
    return horizon;
  }

  private store(event: LedgerEvent, foldKey: string | null, retained: Retained): LedgerEvent {
    const [earlier] = foldKey
      ? this.sql.exec<Row>("SELECT event FROM events WHERE fold_key = ?", foldKey).toArray()
      : [];
    const stored = fold(earlier && JSON.parse(earlier.event), event);
    const text = JSON.stringify(stored);
    const statement = earlier
      ? "UPDATE events SET revision = ?1, event = ?3 WHERE fold_key = ?2"
      : "INSERT INTO events VALUES (?1, ?2, ?3)";
    this.sql.exec(statement, stored.revision, foldKey, text);
    retained.count += earlier ? 0 : 1;
    retained.bytes += text.length - (earlier?.event.length ?? 0);
    return stored;
  }
}

function fold(earlier: LedgerEvent | undefined, latest: LedgerEvent): LedgerEvent {
  if (!earlier) return latest;
  const { firstRevision = earlier.revision, firstTimestamp } = earlier;
  return { ...latest, count: earlier.count + latest.count, firstRevision, firstTimestamp };
}
