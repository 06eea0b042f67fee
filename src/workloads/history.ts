// The versions that a workload has had, newest first.

import { conflict } from "../core/errors";
import type { Version, WorkloadRecord } from "../core/fleet/schema";
import { LIMITS } from "../core/limits";
import { keyOf } from "../core/pod/record";
import { byteLength } from "../core/text";

export type Revision = Version & { revision: number };

const DEFAULT_HISTORY = 10;

/** `stable` is the last version that served alone. */
export function historyOf({ versions }: WorkloadRecord, stable: string | undefined): Revision[] {
  const servedFrom = versions.findIndex(({ id }) => id === stable);
  return versions.map((version, index) => {
    // One that is stored without a number has no word on this either, so it is taken to have served.
    const wasReplaced = version.revision === undefined && servedFrom >= 0 && index > servedFrom;
    const served = version.served || index === servedFrom || wasReplaced || undefined;
    return { revision: versions.length - index, ...version, served };
  });
}

/** Always with the one before it and with `stable`. Others stay as far as there is room. */
export function withCurrent(
  version: Version,
  history: readonly Revision[],
  { stable, manifest, now }: { stable?: string; manifest: string; now: number },
): WorkloadRecord["versions"] {
  const [latest] = history;
  const known = history.find(({ id }) => id === version.id);
  const current =
    known && known === latest
      ? known
      : {
          ...version,
          revision: (latest?.revision ?? 0) + 1,
          createdAt: now,
          served: known?.served,
        };
  const { revisionHistoryLimit: asked } = JSON.parse(manifest).spec;
  const most = Number.isInteger(asked) ? asked : DEFAULT_HISTORY;
  let bytes = bytesOf(current);
  const earlier = history
    .filter((each) => each !== known)
    .filter((each, index) => {
      bytes += bytesOf(each);
      return index === 0 || each.id === stable || (index < most && bytes <= LIMITS.historyBytes);
    });
  return [current, ...earlier];
}

function bytesOf(version: Version): number {
  return byteLength(JSON.stringify(version)) + (version.pod.config?.bytes ?? 0);
}

/** Without `revision`, the last that served. Where none ever has, that is the one before this. */
export function versionToRestore(
  workload: WorkloadRecord,
  history: readonly Revision[],
  revision: number | undefined,
): Version {
  const [current, ...earlier] = history;
  const found =
    revision === undefined
      ? (earlier.find(({ served }) => served) ?? (current?.served ? undefined : earlier[0]))
      : history.find((each) => each.revision === revision);
  if (found) return found;
  const what = `workload ${keyOf(workload)}`;
  const kept = history.map((each) => each.revision).join(", ");
  if (revision !== undefined) throw conflict(`${what} has no revision ${revision}; it has ${kept}`);
  throw conflict(
    earlier.length === 0
      ? `${what} has had no other template`
      : `no earlier version of ${what} has served; to go back all the same, name one of ${kept} with --to-revision`,
  );
}
