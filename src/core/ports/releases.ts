// Connection tracking may still send a released port's traffic to its last holder, so picks take
// the ports that have been free the longest.

import { spend } from "../budget";
import { LIMITS } from "../limits";
import { LAST_PORT, type PortRange } from "./claim";

export type PortRelease = readonly [first: number, last: number, revision: number];

/** The latest releases: disjoint, and sorted by port. */
export type Releases = readonly PortRelease[];

/** `latest` are in the order in which they happened. Only so many are remembered, so only those are filed. */
export function noteReleases(releases: Releases, latest: readonly PortRelease[]): Releases {
  const distinct = new Map<number, PortRelease>();
  for (const release of latest.toReversed()) {
    const key = release[0] * (LAST_PORT + 1) + release[1];
    if (distinct.size < LIMITS.releasesRemembered && !distinct.has(key)) distinct.set(key, release);
  }
  return [...distinct.values()].reduceRight(noteRelease, releases);
}

function noteRelease(releases: Releases, [first, last, revision]: PortRelease): Releases {
  const before = releases.findLastIndex((release) => release[0] < first);
  const after = releases.findLastIndex((release) => release[1] <= last) + 1;
  // Older releases keep the parts that stick out on either side.
  const next = [
    ...releases.slice(0, before + 1),
    [first, last, revision] as const,
    ...releases.slice(after),
  ];
  const [left, right] = [releases[before], releases[after]];
  if (left) next[before] = [left[0], Math.min(left[1], first - 1), left[2]];
  if (right) next[before + 2] = [Math.max(right[0], last + 1), right[1], right[2]];
  while (next.length > LIMITS.releasesRemembered) {
    next.splice(next.indexOf(next.reduce((a, b) => (b[2] < a[2] ? b : a))), 1);
  }
  return next;
}

/** The first port of the block within `runs` whose latest release is the oldest. */
export function longestRested(
  runs: Iterable<PortRange>,
  count: number,
  releases: Releases,
): number | undefined {
  let best: { first: number; revision: number } | undefined;
  let next = 0;
  for (const run of runs) {
    for (let first = run.first; first + count - 1 <= run.last; ) {
      const passed = next;
      while ((releases[next]?.[1] ?? first) < first) next++;
      spend(1 + (next - passed) / 16);
      const touched = releases[next];
      if (!touched || touched[0] >= first + count) return first;
      const revision = latestRelease(releases, next, first + count - 1);
      if (!best || revision < best.revision) best = { first, revision };
      first = touched[1] + 1;
    }
  }
  return best?.first;
}

function latestRelease(releases: Releases, from: number, lastPort: number): number {
  let latest = 0;
  for (let index = from; ; index++) {
    spend(1 / 4);
    const release = releases[index];
    if (!release || release[0] > lastPort) return latest;
    latest = Math.max(latest, release[2]);
  }
}
