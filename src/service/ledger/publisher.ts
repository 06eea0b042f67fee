import { hasCause, unavailable } from "../../core/errors";
import { type Publication, summarize } from "../../core/fleet/summary";
import type { Change, Release } from "../../core/ledger/draft";
import { originOf } from "../../core/pod/origin";
import { TIMINGS } from "../../core/timings";
import type { Remote } from "../../placement/fleet";
import type { PlacingFleet } from "../../placement/placement";
import { shardOf } from "../../placement/shards";
import type { Workloads } from "../../workloads/workloads";
import { deliver } from "../storage/outbox";
import type { Commit, StoredLedger } from "./stored-ledger";

/** A node with so many commits in one summary sends the next one later. */
const BUSY_COMMITS = 8;

export interface PublisherWorld
  extends Pick<PlacingFleet, "now" | "random" | "directory" | "view"> {
  index(shard: number): { publish(publication: Publication): Promise<void> };
  workloads(shard: number): Pick<Remote<Workloads>, "replicasChanged">;
  ringBy(time: number): void;
  /** Keeps the revision that the index has. It may forget it. */
  memo: { published: number | undefined };
}

/** Tells the other objects of a ledger's changes from its alarm, after the answer has gone. */
export class Publisher {
  private changedAt: number | undefined;
  private commits = 0;
  private busy = false;

  constructor(
    private readonly stored: StoredLedger,
    private readonly world: PublisherWorld,
  ) {}

  noteCommit({ before, after, changes, events }: Commit): void {
    // A backup comes in parts, all under one revision. A report that changes nothing takes none.
    const heard = after.meta.heard !== before.meta.heard;
    const restored = changes.some(({ kind }) => kind === "history");
    if (restored || heard) this.world.memo.published = undefined;
    // A host's own reports need no alarm: the one that watches for its silence tells of them.
    const due = restored || (heard && after.meta.heardAt === before.meta.heardAt);
    if (after.revision === before.revision && !due) return;
    this.changedAt ??= this.world.now();
    if (changes.some(makesRoom))
      this.world.view.noteReleased(
        after.stated.name ?? "",
        () => summarize(after).content?.summary,
      );
    // The shard that asked for an allocation tells its own controller, if that cannot wait.
    const allocated = events.some(({ reason }) => reason === "Allocated");
    const urgent = changes.some(isUrgent) && !allocated;
    // A summary costs more than a placement, and the view that placed a pod has it already.
    const placed = after.meta.fences !== before.meta.fences;
    const delay = this.busy || placed || allocated ? TIMINGS.publishWhenBusy : TIMINGS.publish;
    this.commits++;
    this.world.ringBy(this.world.now() + (urgent ? 0 : delay));
  }

  async flush(): Promise<void> {
    const sent = await Promise.allSettled([this.publish(), this.tellDirectory()]);
    if (sent.some(({ status }) => status === "rejected"))
      this.world.ringBy(this.world.now() + TIMINGS.retry * (1 + this.world.random()));
  }

  /** Objects cannot be listed, so the index must have a node's name before its first answer goes. */
  async register(): Promise<void> {
    await this.publish().catch((error) => {
      if (hasCause(error, "DiskFull")) throw error;
      const message =
        "the fleet index is unavailable, and this node is new; the request has taken effect, but is not yet listed";
      throw unavailable(message);
    });
    if (this.stored.open().node) this.stored.run((draft) => draft.setMeta({ registered: true }));
  }

  async publish(): Promise<void> {
    const ledger = this.stored.open();
    const { revision } = ledger;
    if (revision === 0 || revision === this.world.memo.published) return;
    const sentAt = this.world.now();
    const { heard } = ledger.meta;
    const publication = { ...summarize(ledger), changedAt: this.changedAt ?? sentAt, sentAt };
    this.busy = this.commits >= BUSY_COMMITS;
    this.commits = 0;
    await this.world.index(shardOf(publication.name)).publish(publication);
    this.world.memo.published = this.stored.ledger.meta.heard === heard ? revision : undefined;
    this.changedAt = this.stored.ledger.revision > revision ? sentAt : undefined;
    if (this.changedAt === undefined) this.world.view.noteReleased(publication.name, undefined);
  }

  private async tellDirectory(): Promise<void> {
    const { ledger, store } = this.stored;
    const { name = "" } = ledger.stated;
    const send = async (shard: number, group: Release[]): Promise<void> => {
      const pods = group.filter((each) => !each.replicas);
      const workloads = group.filter((each) => each.replicas);
      if (pods.length > 0) await this.world.directory(shard).released(name, pods);
      if (workloads.length > 0) await this.world.workloads(shard).replicasChanged(name, workloads);
    };
    if (await deliver(store, ({ attempt }) => attempt.shard, send))
      this.world.ringBy(this.world.now());
  }
}

function makesRoom(change: Change): boolean {
  return change.kind === "podRemoved" || (change.kind === "pod" && change.after.state === "Ended");
}

/** The pod directory waits for releases, and the extender answers a scheduler from the fleet view. */
function isUrgent(change: Change): boolean {
  const added = change.kind === "pod" && !change.before ? change.after : undefined;
  const pod = change.kind === "podRemoved" ? change.before : added;
  return pod ? originOf(pod.source).ownNames : change.kind === "release";
}
