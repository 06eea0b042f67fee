import type { Policy, Version, WorkloadRecord } from "../core/fleet/schema";
import { canonicalJson } from "../core/json";
import type { Clock } from "../placement/fleet";
import { lacksBundle } from "./config";
import { historyOf, withCurrent } from "./history";
import type { Progress } from "./record";

type Wanted = Pick<WorkloadRecord, "namespace" | "name" | "kind" | "manifest" | "policy">;

/** The old version is stopped first, perhaps to migrate its data, so it must not be fallen back on. */
function takesOverOutright(policy: Policy, before: Policy | undefined): boolean {
  const stopped = policy.replicas === 0 || before?.replicas === 0;
  return !policy.paused && (stopped || policy.strategy === "Recreate");
}

/** A workload as it is once `version` is its current one. */
export function revise(
  known: WorkloadRecord | undefined,
  progress: Progress,
  wanted: Wanted,
  version: Version,
  clock: Clock,
): { workload: WorkloadRecord; progress: Progress } {
  const sameVersion = known?.versions[0].id === version.id;
  if (sameVersion && known.manifest === wanted.manifest) return { workload: known, progress };
  const outright = takesOverOutright(wanted.policy, known?.policy) && !lacksBundle(version);
  const stable = version.id !== progress.stable && outright ? undefined : progress.stable;
  // One that never had its values never ran.
  const history = (known ? historyOf(known, progress.stable) : []).filter(
    (each) => !lacksBundle(each) || each.id === version.id,
  );
  const sameSpec = sameVersion && canonicalJson(known.policy) === canonicalJson(wanted.policy);
  const now = clock.now();
  const workload = {
    ...wanted,
    uid: known?.uid ?? clock.newUid(),
    createdAt: known?.createdAt ?? now,
    // From the clock, so that it never matches that of a deleted namesake.
    revision: Math.max((known?.revision ?? 0) + 1, now),
    generation: (known?.generation ?? 0) + Number(!sameSpec),
    versions: withCurrent(version, history, { stable, manifest: wanted.manifest, now }),
  };
  return { workload, progress: { ...progress, stable } };
}
