import type { PodBody, PodRow } from "../../core/ledger/draft";
import { LIMITS } from "../../core/limits";
import { isLive, type PodName, type PodRecord } from "../../core/pod/record";
import type { Page, Retained } from "./schema";

type Row = { record: string; status: string | null; manifest: string };

export type PodCursor = [namespace: string, name: string, serial: number];

export interface PodQuery {
  after?: PodCursor;
  limit: number;
  live?: boolean;
}

const BY_KEY = "live = ? AND namespace = ? AND name = ? AND serial = ?";
const BY_PAST_NAME = "live = 0 AND namespace = ? AND name = ?";

const PAGE_OF = (live: number): string =>
  `SELECT namespace, name, serial, record, status, manifest FROM pods
   WHERE live = ${live} AND (namespace, name) >= (?1, ?2)
     AND NOT (namespace = ?1 AND name = ?2 AND serial >= ?3)`;

/** Live pods, and for each name the last one that was refused or has ended. */
export class PodTable {
  constructor(private readonly sql: SqlStorage) {}

  live(): PodRecord[] {
    return this.records("SELECT record FROM pods WHERE live = 1");
  }

  past({ namespace, name }: PodName): PodRecord | undefined {
    return this.records(`SELECT record FROM pods WHERE ${BY_PAST_NAME}`, namespace, name)[0];
  }

  /** Not for the source `api`, which has no index since it is never synced. */
  pastOfSource(source: string): PodRecord[] {
    const where = "live = 0 AND source != 'api' AND source = ?";
    return this.records(
      `SELECT record FROM pods INDEXED BY past_pods_by_source WHERE ${where}`,
      source,
    );
  }

  row(record: PodRecord): PodRow {
    const query = `SELECT status, manifest FROM pods WHERE ${BY_KEY}`;
    return { ...this.sql.exec<Omit<Row, "record">>(query, ...keyOfRow(record)).one(), record };
  }

  /** By name, and the newest version of a name first. */
  page({ after = ["", "", 0], limit, live }: PodQuery): Page<PodRow, PodCursor> {
    const rows =
      live === undefined ? `${PAGE_OF(1)} UNION ALL ${PAGE_OF(0)}` : PAGE_OF(Number(live));
    const query = `${rows} ORDER BY namespace, name, serial DESC`;
    const items: PodRow[] = [];
    let bytes = 0;
    for (const { record, status, manifest } of this.sql.exec<Row>(query, ...after)) {
      const last = items.at(-1)?.record;
      if (last && (items.length >= limit || bytes >= LIMITS.pageBytes)) {
        return { items, next: [last.namespace, last.name, last.serial] };
      }
      items.push({ record: JSON.parse(record), status, manifest });
      bytes += record.length + manifest.length + (status?.length ?? 0);
    }
    return { items };
  }

  insert(pod: PodRecord, body: PodBody, past: Retained): void {
    if (!pod.reported) this.dropPast(pod, past);
    const record = JSON.stringify(pod);
    const values = [
      ...keyOfRow(pod),
      pod.revision,
      pod.source,
      record,
      body.status ?? null,
      body.manifest,
    ];
    this.sql.exec("INSERT INTO pods VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", ...values);
    count(past, pod, 1);
  }

  update(before: PodRecord, after: PodRecord, body: PodBody, past: Retained): void {
    if (isLive(before) && !isLive(after)) this.dropPast(after, past);
    this.sql.exec(
      `UPDATE pods SET live = ?, revision = ?, record = ?, manifest = coalesce(?, manifest),
         status = CASE WHEN ? THEN ? ELSE status END WHERE ${BY_KEY}`,
      ...[Number(isLive(after)), after.revision, JSON.stringify(after), body.manifest ?? null],
      ...[Number(body.status !== undefined), body.status ?? null, ...keyOfRow(before)],
    );
    count(past, before, -1);
    count(past, after, 1);
  }

  remove(pod: PodRecord, past: Retained): void {
    this.sql.exec(`DELETE FROM pods WHERE ${BY_KEY}`, ...keyOfRow(pod));
    count(past, pod, -1);
  }

  trim(past: Retained): void {
    while (past.count > LIMITS.pastPods || past.bytes > LIMITS.pastPodBytes) {
      const oldest = this.records(
        "SELECT record FROM pods INDEXED BY past_pods_by_age WHERE live = 0 ORDER BY revision LIMIT ?",
        Math.max(1, past.count - LIMITS.pastPods),
      );
      if (oldest.length === 0) throw new Error(`no past pods, but counted ${JSON.stringify(past)}`);
      for (const pod of oldest) this.remove(pod, past);
    }
  }

  private dropPast(name: PodName, past: Retained): void {
    const pod = past.count > 0 ? this.past(name) : undefined;
    if (pod) this.remove(pod, past);
  }

  private records(query: string, ...values: unknown[]): PodRecord[] {
    return Array.from(this.sql.exec<Pick<Row, "record">>(query, ...values), (row) =>
      JSON.parse(row.record),
    );
  }
}

function keyOfRow(pod: PodRecord): [number, string, string, number] {
  return [Number(isLive(pod)), pod.namespace, pod.name, pod.serial];
}

function count(past: Retained, pod: PodRecord, sign: 1 | -1): void {
  if (isLive(pod)) return;
  past.count += sign;
  past.bytes += sign * (pod.bytes + (pod.statusBytes ?? 0) + JSON.stringify(pod).length);
}
