import type { Summary } from "../../core/fleet/summary";
import { ALL_SHARDS } from "../../placement/shards";
import type { Topic } from "../../placement/view";
import type { Alarm } from "../storage/alarm";
import type { Outbox } from "../storage/outbox";

type Notification = { shard: number; topic: Topic; due: number };

/** Changes within it are told as one. */
const GATHER_MS = 250;
const TOPICS: readonly Topic[] = ["nodes", "room"];

const PARTS: Record<Topic, (node: Summary) => unknown> = {
  nodes: ({ settings, skipped, kubelet, behind }) => [settings, skipped, kubelet, behind],
  room: ({ runs, used, footprint }) => [runs, used, footprint.pods],
  strays: ({ strays }) => strays,
};

/**
 * The directory shards that wait for a change in the fleet. Each is told once, and then has to ask again.
 * A row is either a wait, or with `due` a message that has yet to arrive, so a new wait is never lost with one.
 */
export class Subscriptions implements Outbox<Notification> {
  constructor(
    private readonly sql: SqlStorage,
    private readonly alarm: Alarm,
  ) {}

  add(shard: number): void {
    for (const topic of TOPICS)
      this.sql.exec("INSERT OR IGNORE INTO subscriptions VALUES (?, ?, 0)", shard, topic);
  }

  note(before: Summary | undefined, after: Summary | undefined): void {
    // Rare, and no workload knows to wait for it.
    if (JSON.stringify(before?.strays) !== JSON.stringify(after?.strays))
      for (const shard of ALL_SHARDS)
        this.sql.exec("INSERT OR IGNORE INTO subscriptions VALUES (?, 'strays', 0)", shard);
    const waits = this.sql
      .exec<{ topic: Topic }>("SELECT DISTINCT topic FROM subscriptions WHERE due = 0")
      .toArray();
    const partOf = (node: Summary | undefined, topic: Topic): string | undefined =>
      node && JSON.stringify(PARTS[topic](node));
    for (const { topic } of waits.filter(
      (each) => partOf(before, each.topic) !== partOf(after, each.topic),
    )) {
      this.sql.exec(
        "UPDATE subscriptions SET due = (SELECT max(due) + 1 FROM subscriptions) WHERE topic = ? AND due = 0",
        topic,
      );
      this.alarm.ringBy(Date.now() + GATHER_MS);
    }
  }

  pending(): Notification[] {
    const query =
      "SELECT shard, topic, max(due) AS due FROM subscriptions WHERE due > 0 GROUP BY shard, topic";
    return this.sql.exec<Notification>(query).toArray();
  }

  acknowledge(sent: readonly Notification[]): void {
    const query = "DELETE FROM subscriptions WHERE shard = ? AND topic = ? AND due BETWEEN 1 AND ?";
    for (const { shard, topic, due } of sent) this.sql.exec(query, shard, topic, due);
  }
}
