// A pod that uses ConfigMaps or Secrets has its ports at once, and goes to its host once it has its bundle.

import type { Resolution } from "../config/bundle";
import { isServed, keyOf } from "../pod/record";
import type { PodRecord } from "../pod/schema";
import { ledgerLimits } from "../rules/ledger-limits";
import type { Change, Draft } from "./draft";
import { type Ledger, livePods, versionsOf } from "./state";

export const CONFIG_MISSING = "CreateContainerConfigError";

export function awaitsConfig(pod: PodRecord): boolean {
  return pod.config !== undefined && pod.config.id === undefined && isServed(pod);
}

/** `pods` are as they were when their bundle was asked for. */
export function giveConfig(draft: Draft, pods: readonly PodRecord[], found: Resolution): void {
  for (const asked of pods) {
    const pod = versionsOf(draft.ledger, asked).find(({ uid }) => uid === asked.uid);
    if (!pod || !awaitsConfig(pod)) continue;
    const servedBytes = (found.config.envBytes ?? 0) - (pod.config?.envBytes ?? 0);
    const footprint = { pods: 0, claims: 0, storedBytes: 0, servedBytes };
    const [full] = ledgerLimits(
      { demand: pod.demand, effort: 1, footprint },
      draft.ledger.occupancy,
    );
    const waits = found.config.waits ?? full?.message;
    if (waits === undefined) {
      draft.update(pod, { config: found.config });
      keepBundle(draft, found.config.id, found.bundle);
      if (pod.config?.waits)
        draft.note(pod, {
          reason: "Configured",
          message: `pod ${keyOf(pod)} has all that it uses`,
        });
    } else if (waits !== pod.config?.waits) {
      draft.update(pod, { config: { waits } });
      const message = `pod ${keyOf(pod)} ${describeWait(waits)}`;
      draft.note(pod, { type: "Warning", reason: CONFIG_MISSING, message });
    }
  }
}

export function describeWait(waits = "its ConfigMaps and Secrets have yet to be read"): string {
  return `waits, since ${waits}`;
}

export function keepBundle(draft: Draft, id: string | undefined, bundle: string | undefined): void {
  if (id && bundle) draft.changes.push({ kind: "bundle", id, bundle });
}

/** Those that storage has to keep. Undefined if `changes` have no bearing on that. */
export function bundlesInUse(ledger: Ledger, changes: readonly Change[]): string[] | undefined {
  const matters = changes.some(
    (change) => change.kind === "bundle" || ("before" in change && change.before?.config),
  );
  if (!matters) return undefined;
  return [...new Set(livePods(ledger).flatMap((pod) => (isServed(pod) && pod.config?.id) || []))];
}
