import type { WorkloadRecord } from "../../core/fleet/schema";
import { LIMITS } from "../../core/limits";
import { type Page, type PageQuery, takePage } from "../../core/page";
import type { PodName } from "../../core/pod/record";
import { cursorOfEntry, type EntryCursor } from "../../placement/entry";
import type { Topic } from "../../placement/view";
import { NO_PROGRESS, type NodeReplicas, type Progress } from "../../workloads/record";
import type { AllocationKey, WorkloadStore } from "../../workloads/store";
import type { Alarm } from "../storage/alarm";
import { parseAll, sized } from "../storage/rows";
import { BY_NAME, earliest } from "./tables";

/** Writes with no `await` between them are committed together. */
export class WorkloadTables implements WorkloadStore {
  constructor(
    private readonly sql: SqlStorage,
    private readonly alarm: Alarm,
  ) {}

  get(name: PodName): WorkloadRecord | undefined {
    return this.select<WorkloadRecord>("workload FROM workloads", name)[0];
  }

  progress(name: PodName): Progress {
    return this.select<Progress>("progress FROM progress", name)[0] ?? NO_PROGRESS;
  }

  nodeReplicas(name: PodName): NodeReplicas[] {
    return this.select("replicas FROM node_replicas", name);
  }

  replicasOn({ namespace, name }: PodName, node: string): NodeReplicas | undefined {
    return parseAll<NodeReplicas>(
      this.sql.exec(
        `SELECT replicas FROM node_replicas WHERE ${BY_NAME} AND node = ?`,
        namespace,
        name,
        node,
      ),
    )[0];
  }

  namesInUse({ namespace, name }: PodName): string[] {
    const query = `SELECT value ->> 'name' AS pod FROM node_replicas, json_each(replicas, '$.replicas')
                   WHERE namespace = ?1 AND name = ?2
                   UNION ALL SELECT replica FROM allocation_keys WHERE namespace = ?1 AND name = ?2`;
    return Array.from(this.sql.exec<{ pod: string }>(query, namespace, name), ({ pod }) => pod);
  }

  allocationKey(name: PodName, key: string): AllocationKey | undefined {
    return this.allocationKeys(name, "key", key)[0];
  }

  allocationKeysOn(name: PodName, node: string): AllocationKey[] {
    return this.allocationKeys(name, "node", node);
  }

  bundle({ namespace, name }: PodName, id: string): string | undefined {
    const query = `SELECT bundle FROM bundles WHERE ${BY_NAME} AND id = ?`;
    return this.sql.exec<{ bundle: string }>(query, namespace, name, id).toArray()[0]?.bundle;
  }

  page({ after = ["", ""], limit }: PageQuery<EntryCursor>): Page<WorkloadRecord> {
    const query =
      "SELECT workload FROM workloads WHERE (namespace, name) > (?, ?) AND NOT deleted ORDER BY namespace, name";
    const rows = sized(
      this.sql.exec<{ workload: string }>(query, ...after),
      ({ workload }): WorkloadRecord => JSON.parse(workload),
    );
    return takePage(rows, cursorOfEntry, limit, LIMITS.shardPageBytes);
  }

  due(now: number): PodName | undefined {
    const query = "SELECT namespace, name FROM progress WHERE due_at <= ? ORDER BY due_at LIMIT 1";
    return this.sql.exec<{ namespace: string; name: string }>(query, now).toArray()[0];
  }

  nextDue(): number {
    return earliest(this.sql, "min(due_at) AS at FROM progress");
  }

  awaiting(topic: Topic): (PodName & Pick<Progress, "stuckSince">)[] {
    const query = `SELECT namespace, name, progress ->> 'stuckSince' AS since FROM progress
                   WHERE ? IN (SELECT value FROM json_each(progress.progress, '$.awaits'))`;
    const rows = this.sql.exec<{ namespace: string; name: string; since: number | null }>(
      query,
      topic,
    );
    return Array.from(rows, ({ since, ...name }) => ({ ...name, stuckSince: since ?? undefined }));
  }

  put(workload: WorkloadRecord, bundles: Record<string, string> = {}): void {
    const { namespace, name, versions, deleted = false } = workload;
    for (const bundle of Object.entries(bundles))
      this.sql.exec(
        "INSERT OR IGNORE INTO bundles VALUES (?, ?, ?, ?)",
        namespace,
        name,
        ...bundle,
      );
    this.sql.exec(
      `DELETE FROM bundles WHERE ${BY_NAME} AND id NOT IN (SELECT value FROM json_each(?))`,
      namespace,
      name,
      JSON.stringify(deleted ? [] : versions.flatMap(({ pod }) => pod.config?.id ?? [])),
    );
    this.sql.exec(
      "INSERT OR REPLACE INTO workloads VALUES (?, ?, ?, ?)",
      namespace,
      name,
      Number(deleted),
      JSON.stringify(workload),
    );
  }

  setProgress({ namespace, name }: PodName, progress: Progress, dueAt: number): void {
    const upsert =
      "INSERT INTO progress VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET due_at = ?3, progress = ?4";
    this.sql.exec(upsert, namespace, name, Math.ceil(dueAt), JSON.stringify(progress));
    this.alarm.ringBy(Math.ceil(dueAt));
  }

  wakeBy({ namespace, name }: PodName, time: number): void {
    const at = Math.ceil(time);
    const update = `UPDATE progress SET due_at = ? WHERE ${BY_NAME} AND due_at > ?`;
    if (this.sql.exec(update, at, namespace, name, at).rowsWritten > 0) this.alarm.ringBy(at);
  }

  wakeAllBy(time: number): void {
    const at = Math.ceil(time);
    if (this.sql.exec("UPDATE progress SET due_at = ?1 WHERE due_at > ?1", at).rowsWritten > 0)
      this.alarm.ringBy(at);
  }

  putNodeReplicas({ namespace, name }: PodName, onNode: NodeReplicas): void {
    const upsert =
      "INSERT INTO node_replicas VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET replicas = ?4";
    this.sql.exec(upsert, namespace, name, onNode.node, JSON.stringify(onNode));
  }

  removeNodeReplicas({ namespace, name }: PodName, node: string): void {
    this.sql.exec(`DELETE FROM node_replicas WHERE ${BY_NAME} AND node = ?`, namespace, name, node);
  }

  putAllocationKey({ namespace, name }: PodName, { key, node, replica }: AllocationKey): void {
    const insert = "INSERT OR IGNORE INTO allocation_keys VALUES (?, ?, ?, ?, ?)";
    this.sql.exec(insert, namespace, name, key, node, replica);
  }

  removeAllocationKey({ namespace, name }: PodName, key: string): void {
    this.sql.exec(`DELETE FROM allocation_keys WHERE ${BY_NAME} AND key = ?`, namespace, name, key);
  }

  remove({ namespace, name }: PodName): void {
    for (const table of ["workloads", "progress", "node_replicas", "allocation_keys"])
      this.sql.exec(`DELETE FROM ${table} WHERE ${BY_NAME}`, namespace, name);
  }

  private allocationKeys(of: PodName, column: "key" | "node", value: string): AllocationKey[] {
    const query = `SELECT key, node, replica FROM allocation_keys WHERE ${BY_NAME} AND ${column} = ?`;
    return this.sql
      .exec<Record<keyof AllocationKey, string>>(query, of.namespace, of.name, value)
      .toArray();
  }

  private select<Item>(what: string, { namespace, name }: PodName): Item[] {
    return parseAll(this.sql.exec(`SELECT ${what} WHERE ${BY_NAME}`, namespace, name));
  }
}
