import { resolve, sourceOf } from "../../core/config/bundle";
import type { Reference } from "../../core/config/references";
import {
  type ConfigKind,
  type ConfigName,
  type ConfigRecord,
  type ConfigSpec,
  describeConfig,
} from "../../core/config/schema";

import { invalid, notFound } from "../../core/errors";
import { canonicalJson } from "../../core/json";
import { clash } from "../../core/ledger/restore";
import { LIMITS } from "../../core/limits";
import { type Page, type PageQuery, takePage } from "../../core/page";
import { TIMINGS } from "../../core/timings";
import { cursorOfEntry, type EntryCursor } from "../../placement/entry";
import type { Clock } from "../../placement/fleet";
import { ALL_SHARDS } from "../../placement/shards";
import { type ConfigChange, tagOf } from "../../workloads/config";
import type { Resolved } from "../../workloads/record";
import type { Alarm } from "../storage/alarm";
import { deliver } from "../storage/outbox";
import { parseAll, sized } from "../storage/rows";
import { earliest } from "./tables";

export interface ConfigWorld extends Clock {
  /** Known to no caller. */
  salt(): string;
  tell(shard: number, changes: ConfigChange[]): Promise<void>;
}

export type ConfigCalls = Omit<ConfigTable, "nextDue" | "announceDue">;

const BY_NAME = "kind = ? AND namespace = ? AND name = ?";

/** The ConfigMaps and Secrets of some namespaces. Any shard may have a workload that uses one, so all hear of a change. */
export class ConfigTable {
  constructor(
    private readonly sql: SqlStorage,
    private readonly alarm: Alarm,
    private readonly world: ConfigWorld,
  ) {}

  getConfig(name: ConfigName): ConfigRecord {
    const config = this.find(name);
    if (!config) throw notFound(`${describeConfig(name)} not found`);
    return config;
  }

  listConfigs(
    kind: ConfigKind,
    { after = ["", ""], limit }: PageQuery<EntryCursor>,
  ): Page<ConfigRecord> {
    const query =
      "SELECT config FROM configs WHERE kind = ? AND (namespace, name) > (?, ?) ORDER BY namespace, name";
    const rows = this.sql.exec<{ config: string }>(query, kind, ...after);
    const configs = sized(rows, ({ config }): ConfigRecord => JSON.parse(config));
    return takePage(configs, cursorOfEntry, limit, LIMITS.shardPageBytes / 4);
  }

  putConfig(
    wanted: ConfigSpec,
    dryRun = false,
  ): { config: ConfigRecord; outcome: "created" | "configured" | "unchanged" } {
    const known = this.find(wanted);
    if (known && isSame(known, wanted)) return { config: known, outcome: "unchanged" };
    const hasOtherValues = canonicalJson(known?.entries) !== canonicalJson(wanted.entries);
    if (known?.immutable && (hasOtherValues || !wanted.immutable))
      throw invalid("immutable", `${describeConfig(known)} is immutable; delete it first`);
    const now = this.world.now();
    const config = {
      ...wanted,
      uid: known?.uid ?? this.world.newUid(),
      createdAt: known?.createdAt ?? now,
      revision: Math.max((known?.revision ?? 0) + 1, now),
    };
    if (!dryRun) this.put(config);
    if (!dryRun && hasOtherValues) this.noteChange(config, config.revision);
    return { config, outcome: known ? "configured" : "created" };
  }

  deleteConfig(name: ConfigName, dryRun = false): ConfigRecord {
    const config = this.getConfig(name);
    if (dryRun) return config;
    this.sql.exec(`DELETE FROM configs WHERE ${BY_NAME}`, name.kind, name.namespace, name.name);
    this.noteChange(name, 0);
    return config;
  }

  resolveConfig(namespace: string, references: readonly Reference[]): Resolved {
    const revisions: Resolved["revisions"] = {};
    const resolution = resolve(namespace, references, (reference) => {
      const config = this.find({ ...reference, namespace });
      revisions[sourceOf(reference)] = config?.revision ?? 0;
      return config?.entries;
    });
    return { ...resolution, revisions, tag: tagOf(resolution.config.id, this.world.salt()) };
  }

  /** It rolls no workload, since an import stops nothing that runs. */
  restoreConfigs(saved: readonly ConfigRecord[], overwrite: boolean, dryRun: boolean): void {
    const differing = saved.filter((config) => {
      const known = this.find(config);
      if (known && !isSame(known, config) && !overwrite)
        throw clash(`${describeConfig(config)} is not as the backup has it`);
      return !known || !isSame(known, config);
    });
    for (const config of dryRun ? [] : differing) this.put(config);
  }

  /** Tells of a namespace's changes now. */
  async announceConfigs(namespace: string): Promise<void> {
    this.sql.exec("UPDATE config_changes SET due_at = 0 WHERE namespace = ?", namespace);
    await this.announceDue();
  }

  /** What fails is due again shortly. */
  async announceDue(): Promise<void> {
    const { sql, world } = this;
    type Row = {
      shard: number;
      kind: ConfigKind;
      namespace: string;
      name: string;
      revision: number;
    };
    const takeDue = `UPDATE config_changes SET due_at = ? WHERE due_at <= ?
                     RETURNING shard, kind, namespace, name, revision`;
    const outbox = {
      pending: () => sql.exec<Row>(takeDue, world.now() + TIMINGS.retry, world.now()).toArray(),
      acknowledge(rows: readonly Row[]): void {
        const query = `DELETE FROM config_changes WHERE ${BY_NAME} AND shard = ? AND revision = ?`;
        for (const { kind, namespace, name, shard, revision } of rows)
          sql.exec(query, kind, namespace, name, shard, revision);
      },
    };
    await deliver(outbox, ({ shard }) => shard, world.tell).catch(() => {});
  }

  nextDue(): number {
    return earliest(this.sql, "min(due_at) AS at FROM config_changes");
  }

  /** More of one `apply` may follow, and a workload should roll once for all of it. */
  private noteChange({ kind, namespace, name }: ConfigName, revision: number): void {
    const dueAt = this.world.now() + TIMINGS.configChange;
    this.sql.exec("UPDATE config_changes SET due_at = ? WHERE namespace = ?", dueAt, namespace);
    const insert = "INSERT OR REPLACE INTO config_changes VALUES (?, ?, ?, ?, ?, ?)";
    for (const shard of ALL_SHARDS)
      this.sql.exec(insert, kind, namespace, name, shard, revision, dueAt);
    this.alarm.ringBy(dueAt);
  }

  private find({ kind, namespace, name }: ConfigName): ConfigRecord | undefined {
    const rows = this.sql.exec(
      `SELECT config FROM configs WHERE ${BY_NAME}`,
      kind,
      namespace,
      name,
    );
    return parseAll<ConfigRecord>(rows)[0];
  }

  private put(config: ConfigRecord): void {
    const row = [config.kind, config.namespace, config.name, JSON.stringify(config)];
    this.sql.exec("INSERT OR REPLACE INTO configs VALUES (?, ?, ?, ?)", ...row);
  }
}

function isSame(...configs: [ConfigSpec, ConfigSpec]): boolean {
  const [a, b] = configs.map((each) =>
    canonicalJson({ ...each, uid: null, createdAt: null, revision: null }),
  );
  return a === b;
}
