import type { Load } from "./simulated-node";

interface Assumption {
  load: Load;
  /** From this revision on, the node's summary shows it. */
  revision: number;
  expiresAt: number;
}

/** What an isolate has sent to one node, until the node's summary shows it. */
export class Assumptions {
  private readonly byPod = new Map<string, Assumption>();
  /** Each placement asks of each node, and few have changed since the last. Absent after a change. */
  private loads: readonly Load[] | undefined;
  private lowestRevision = 0;
  private firstExpiry = 0;

  set(pod: string, assumption: Assumption): void {
    this.byPod.set(pod, assumption);
    this.loads = undefined;
  }

  delete(pod: string): void {
    if (this.byPod.delete(pod)) this.loads = undefined;
  }

  /** Those that a summary of this revision lacks. It forgets the others. */
  beyond(revision: number, now: number): readonly Load[] {
    if (this.loads && revision < this.lowestRevision && now < this.firstExpiry) return this.loads;
    const loads: Load[] = [];
    this.lowestRevision = this.firstExpiry = Number.POSITIVE_INFINITY;
    for (const [pod, each] of this.byPod) {
      if (each.revision <= revision || each.expiresAt <= now) {
        this.byPod.delete(pod);
        continue;
      }
      loads.push(each.load);
      this.lowestRevision = Math.min(this.lowestRevision, each.revision);
      this.firstExpiry = Math.min(this.firstExpiry, each.expiresAt);
    }
    this.loads = loads;
    return loads;
  }
}
