import type { PodBody, PodRow } from "../../core/ledger/draft";
import { LIMITS } from "../../core/limits";
import { type Page, takePage } from "../../core/page";
import { displaces } from "../../core/pod/origin";
import { isLive, mustStayFinished, type PodName } from "../../core/pod/record";
import type { PodRecord } from "../../core/pod/schema";
import { parseAll, sized } from "../storage/rows";
import type { Retained } from "./schema";
import { cursorOfPod, type PodCursor, type PodQuery } from "./stored-ledger";

type Row = { record: string; status: string | null; manifest: string };

/** Synced pods that have finished are counted apart, so that no flood of refusals forgets them. */
export interface PastCounts {
  pastPods: Retained;
  finishedPods: Retained;
}

/** Added to their revision in the column by which pods are aged, which puts them after all others. */
const FINISHED = 2 ** 50;

const BUDGETS = [
  ["pastPods", 0, LIMITS.pastPods, LIMITS.pastPodBytes],
  ["finishedPods", FINISHED, LIMITS.finishedPods, LIMITS.finishedPodBytes],
] as const;

const BY_KEY = "live = ? AND namespace = ? AND name = ? AND serial = ?";
const BY_PAST_NAME = "live = 0 AND namespace = ? AND name = ?";

const PAGE_OF = (live: number): string =>
  `SELECT namespace, name, serial, record, status, manifest FROM pods
   WHERE live = ${live} AND (namespace, name) >= (?1, ?2)
     AND NOT (namespace = ?1 AND name = ?2 AND serial >= ?3)`;

/** Live pods, and those that were refused or have ended, until a namesake displaces them. */
export class PodTable {
  constructor(
    private readonly sql: SqlStorage,
    private readonly committed: () => PastCounts | undefined,
  ) {}

  live(): PodRecord[] {
    return this.records("WHERE live = 1");
  }

  past({ namespace, name }: PodName, counts = this.committed()): PodRecord[] {
    if (!hasPast(counts)) return [];
    return this.records(`WHERE ${BY_PAST_NAME}`, namespace, name);
  }

  /** Not for the source `api`, which has no index since it is never synced. */
  pastOfSource(source: string): PodRecord[] {
    if (!hasPast(this.committed())) return [];
    const where = "live = 0 AND source != 'api' AND source = ?";
    return this.records(`INDEXED BY past_pods_by_source WHERE ${where}`, source);
  }

  /** The refused pods that have `part` in their `namespace/name`, newest first. */
  *refused(part: string, since: number): Generator<PodRecord> {
    const query = `SELECT record FROM pods INDEXED BY past_pods_by_age WHERE live = 0
      AND instr(namespace || '/' || name, ?) AND record ->> 'state' = 'Refused'
      AND record ->> 'since' >= ? ORDER BY revision DESC`;
    for (const { record } of this.sql.exec<Pick<Row, "record">>(query, part.toLowerCase(), since))
      yield JSON.parse(record);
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
    const pods = sized(
      this.sql.exec<Row>(query, ...after),
      ({ record, status, manifest }): PodRow => ({ record: JSON.parse(record), status, manifest }),
    );
    return takePage(pods, cursorOfPod, limit);
  }

  insert(pod: PodRecord, body: PodBody, past: PastCounts): void {
    if (!pod.reported) this.dropPast(pod, past);
    const row = [ageOf(pod), pod.source, JSON.stringify(pod), body.status ?? null, body.manifest];
    this.sql.exec("INSERT INTO pods VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", ...keyOfRow(pod), ...row);
    count(past, pod, 1);
  }

  update(before: PodRecord, after: PodRecord, body: PodBody, past: PastCounts): void {
    if (isLive(before) && !isLive(after)) this.dropPast(after, past);
    this.sql.exec(
      `UPDATE pods SET live = ?, revision = ?, record = ?, manifest = coalesce(?, manifest),
         status = CASE WHEN ? THEN ? ELSE status END WHERE ${BY_KEY}`,
      ...[Number(isLive(after)), ageOf(after), JSON.stringify(after), body.manifest ?? null],
      ...[Number(body.status !== undefined), body.status ?? null, ...keyOfRow(before)],
    );
    count(past, before, -1);
    count(past, after, 1);
  }

  remove(pod: PodRecord, past: PastCounts): void {
    this.sql.exec(`DELETE FROM pods WHERE ${BY_KEY}`, ...keyOfRow(pod));
    count(past, pod, -1);
  }

  trim(past: PastCounts): void {
    for (const [name, from, most, mostBytes] of BUDGETS) {
      const retained = past[name];
      while (retained.count > most || retained.bytes > mostBytes) {
        const oldest = this.records(
          "INDEXED BY past_pods_by_age WHERE live = 0 AND revision >= ? ORDER BY revision LIMIT ?",
          from,
          Math.max(1, retained.count - most),
        );
        if (oldest.length === 0)
          throw new Error(`no past pods, but counted ${JSON.stringify(retained)}`);
        for (const pod of oldest) this.remove(pod, past);
      }
    }
  }

  private dropPast(pod: PodRecord, past: PastCounts): void {
    for (const earlier of this.past(pod, past))
      if (displaces(pod, earlier)) this.remove(earlier, past);
  }

  private records(rest: string, ...values: unknown[]): PodRecord[] {
    return parseAll(this.sql.exec(`SELECT record FROM pods ${rest}`, ...values));
  }
}

function keyOfRow(pod: PodRecord): [number, string, string, number] {
  return [Number(isLive(pod)), pod.namespace, pod.name, pod.serial];
}

function ageOf(pod: PodRecord): number {
  return pod.revision + (mustStayFinished(pod) ? FINISHED : 0);
}

function hasPast(past: PastCounts | undefined): boolean {
  return past !== undefined && past.pastPods.count + past.finishedPods.count > 0;
}

function count(past: PastCounts, pod: PodRecord, sign: 1 | -1): void {
  if (isLive(pod)) return;
  const retained = mustStayFinished(pod) ? past.finishedPods : past.pastPods;
  retained.count += sign;
  retained.bytes += sign * (pod.bytes + (pod.statusBytes ?? 0) + JSON.stringify(pod).length);
}
