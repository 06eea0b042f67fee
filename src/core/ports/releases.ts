// Connection tracking may still send a released port's traffic to its last holder, so picks take
// the ports that have been free the longest.
import { LIMITS } from "../limits";
import type { PortRange } from "./claim";

type Release = readonly [first: number, last: number, revision: number];

/** The latest releases: disjoint, and sorted by port. */
export type Releases = readonly Release[];

export function noteRelease(releases: Releases, range: PortRange, revision: number): Releases {
  const { first, last } = range;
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
      while ((releases[next]?.[1] ?? first) < first) next++;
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
    const release = releases[index];
    if (!release || release[0] > lastPort) return latest;
    latest = Math.max(latest, release[2]);
  }
}
