import { type Publication, summarize } from "../../core/fleet/summary";
import { TIMINGS } from "../../core/timings";
import { inGroups, shardOf } from "../../scheduling/shards";
import { directoryOf, type Env, indexOf } from "../env";
import type { Commit, StoredLedger } from "./stored-ledger";

const RELEASES_PER_ROUND = 2_000;

/** A node with so many commits in one summary sends the next one later. */
const BUSY_COMMITS = 8;

/**
 * Tells the other objects of a ledger's changes, after the answer has gone. The alarm is stored with
 * each commit that leaves something to tell, so a crash loses nothing: it only repeats a message.
 */
export class Outbox {
  private published: number | undefined;
  private changedAt: number | undefined;
  private commits = 0;
  private busy = false;

  constructor(
    private readonly env: Env,
    private readonly stored: StoredLedger,
  ) {}

  noteCommit({ before, after, changes }: Commit): void {
    // A backup comes in parts, all under one revision.
    if (changes.some(({ kind }) => kind === "history")) this.published = undefined;
    else if (after.ledger.revision === before.ledger.revision) return;
    this.changedAt ??= Date.now();
    const urgent = changes.some(({ kind }) => kind === "release");
    const delay = this.busy ? TIMINGS.publishWhenBusy : TIMINGS.publish;
    this.commits++;
    this.stored.alarm.ringBy(Date.now() + (urgent ? 0 : delay));
  }

  async flush(): Promise<void> {
    const sent = await Promise.allSettled([this.publish(), this.tellDirectory()]);
    if (sent.some(({ status }) => status === "rejected"))
      this.stored.alarm.ringBy(Date.now() + TIMINGS.retry * (1 + Math.random()));
  }

  /** Objects cannot be listed, so the index must have a node's name before its first answer goes. */
  async register(): Promise<void> {
    await this.publish();
    const snapshot = this.stored.open();
    if (snapshot.node) this.stored.commit(snapshot, (draft) => draft.setMeta({ registered: true }));
  }

  async publish(): Promise<void> {
    const { revision } = this.stored.open().ledger;
    if (revision === 0 || revision === this.published) return;
    const publication = this.publication();
    this.busy = this.commits >= BUSY_COMMITS;
    this.commits = 0;
    await indexOf(this.env, shardOf(publication.name)).publish(publication);
    this.published = revision;
    this.changedAt = this.stored.open().ledger.revision > revision ? publication.sentAt : undefined;
  }

  publication(): Publication {
    const { ledger, node } = this.stored.open();
    const times = { changedAt: this.changedAt ?? Date.now(), sentAt: Date.now() };
    return {
      name: ledger.stated.name ?? "",
      revision: ledger.revision,
      ...times,
      content: node && summarize(ledger, node),
    };
  }

  private async tellDirectory(): Promise<void> {
    const { ledger, hasTables } = this.stored.open();
    const { outbox } = this.stored.store;
    const releases = hasTables ? outbox.some(RELEASES_PER_ROUND) : [];
    await inGroups(
      releases,
      ({ attempt }) => attempt.shard,
      async (shard, group) => {
        await directoryOf(this.env, shard).released(ledger.stated.name ?? "", group);
        for (const release of group) outbox.remove(release);
        return [];
      },
    );
    if (releases.length === RELEASES_PER_ROUND) this.stored.alarm.ringBy(Date.now());
  }
}
