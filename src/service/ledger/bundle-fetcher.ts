import { groupBy } from "../../core/collections";
import type { Resolution } from "../../core/config/bundle";
import { type Reference, referencesIn } from "../../core/config/references";
import { awaitsConfig, giveConfig } from "../../core/ledger/config";
import { livePods } from "../../core/ledger/state";
import { LIMITS } from "../../core/limits";
import type { Commit, StoredLedger } from "./stored-ledger";

export interface FetcherWorld {
  now(): number;
  resolve(namespace: string, references: Reference[]): Promise<Resolution>;
  ringBy(time: number): void;
}

/** A pod asks again after a tenth of the time that it has waited, within these. */
const [SOONEST_MS, LATEST_MS] = [500, 10_000];

/** Gets the bundles of the pods that no workload keeps. */
export class BundleFetcher {
  /** Some pod has yet to ask. */
  isDue = false;

  constructor(
    private readonly stored: StoredLedger,
    private readonly world: FetcherWorld,
  ) {}

  noteCommit({ changes }: Commit): void {
    for (const change of changes) {
      if (change.kind !== "pod" || !awaitsConfig(change.after)) continue;
      this.isDue ||= !change.before || !awaitsConfig(change.before);
      this.world.ringBy(this.world.now() + SOONEST_MS);
    }
  }

  async fetch(): Promise<void> {
    const { stored, world } = this;
    this.isDue = false;
    const alike = groupBy(
      // The newest first, so that none that waits for ever is in its way.
      livePods(stored.ledger).filter(awaitsConfig).reverse(),
      ({ namespace, specDigest }) => `${namespace} ${specDigest}`,
    );
    for (const pods of [...alike.values()].slice(0, LIMITS.bundlesPerRequest)) {
      const [pod] = pods;
      if (!pod) continue;
      const waited = world.now() - pod.since;
      world.ringBy(world.now() + Math.min(Math.max(waited / 10, SOONEST_MS), LATEST_MS));
      try {
        const references = referencesIn(stored.store.pods.row(pod).manifest);
        const found = await world.resolve(pod.namespace, references);
        stored.run((draft) => giveConfig(draft, pods, found));
      } catch {
        // The pod has gone meanwhile, or its shard is away. The alarm is set.
      }
    }
  }
}
