import { spend } from "../budget";
import { groupBy } from "../collections";
import { describeNode, poolRange } from "../node";
import type { Occupancy } from "../occupancy";
import { describeRange, overlap } from "../ports/claim";
import { type PickInRange, pickPorts, type Shortage } from "../ports/pick";
import { PortIndex } from "../ports/port-index";
import { plural } from "../text";
import type { Claim } from "../values";
import type { Candidate, Objection } from "./rule";

/** The one rule that also produces something: the numbers for the pod's picks. */
export function assignPicks(pod: Candidate, on: Occupancy): Claim[] | Objection {
  const { demand, asked = new PortIndex(), effort, floors } = pod;
  if (demand.picks.length === 0) return [];
  const inherited = groupBy(pod.inherited ?? [], ({ name }) => name);
  const kept: Claim[] = [];
  const open: PickInRange[] = [];
  for (const pick of demand.picks) {
    const range = poolRange(on.node, pick.pool);
    if (!range) {
      const message = `${describeNode(on.node)} has no pool ${pick.pool}`;
      return { reason: "PortRangeExhausted", message };
    }
    const former = inherited.get(pick.name) ?? [];
    if (former.length > 0 && former.every((claim) => canKeep(claim, pod, on))) kept.push(...former);
    else open.push({ ...pick, range });
  }
  const supply = { held: on.held, asked, releases: on.releases, floors };
  const picked =
    open.length > 0 ? pickPorts(open, [...demand.claims, ...kept], supply, effort) : [];
  if (!Array.isArray(picked)) return { reason: "PortRangeExhausted", message: explain(picked, on) };
  const position = new Map(demand.picks.map(({ name }, index) => [name, index]));
  const rank = ({ name = "" }: Claim): number => position.get(name) ?? 0;
  return [...kept, ...picked].sort((a, b) => rank(a) - rank(b));
}

function canKeep(claim: Claim, { demand, mayOverlap }: Candidate, { held }: Occupancy): boolean {
  spend(demand.claims.length / 4);
  return (
    held.conflicting(claim, 1, (owner) => !mayOverlap?.(owner)).length === 0 &&
    !demand.claims.some((fixed) => overlap(fixed, claim))
  );
}

function explain({ pick, longestRun }: Shortage, { node }: Occupancy): string {
  const range = describeRange(pick.range);
  const pool = typeof pick.pool === "string" ? `${pick.pool} (${range})` : range;
  const wanted = plural(
    pick.count,
    `${pick.count > 1 ? "consecutive " : ""}${pick.protocols.join("+")} port`,
  );
  return (
    `pool ${pool} on ${describeNode(node)} has no room for ${pick.name} (${wanted}); ` +
    `the longest free run is ${longestRun}`
  );
}
