// What the fleet as a whole says, before anything is done about one node.

import { type Absence, isSilent, lastOutage, witnessesAmong } from "../core/fleet/outage";
import type { Summary } from "../core/fleet/summary";
import { compareText } from "../core/text";
import { TIMINGS } from "../core/timings";
import type { Fleet } from "./fleet";
import { ALL_SHARDS } from "./shards";

const MOST_ASKED = 64;

/** With `subscriber`, each shard of the index is asked afresh, and tells it of its next change. */
export async function readFleet(
  { view, index }: Pick<Fleet, "view" | "index">,
  subscriber?: number,
): Promise<{ nodes: Summary[]; failure?: unknown }> {
  const answers = await Promise.allSettled(
    ALL_SHARDS.map((shard) => view.read(shard, index(shard), subscriber !== undefined, subscriber)),
  );
  return {
    nodes: answers.flatMap((answer) => (answer.status === "fulfilled" ? answer.value : [])),
    failure: answers.find((answer) => answer.status === "rejected")?.reason,
  };
}

/**
 * Hosts that are cut off at once go silent one by one, each 90 seconds after its own last report.
 * So when one has just done so, some of the others' ledgers are asked whether they are overdue.
 */
export async function findOutage(
  fleet: Pick<Fleet, "now" | "lastHeard">,
  nodes: readonly Summary[],
): Promise<Absence | undefined> {
  const witnesses = witnessesAmong(nodes);
  const silent = witnesses.filter(isSilent);
  if (!nodes.some(isSilent)) return undefined;
  const [outage, now] = [lastOutage(witnesses), fleet.now()];
  if (outage && outage.until === undefined) return outage;
  const recent = silent.flatMap(({ absence }) =>
    absence && now - absence.since < TIMINGS.overdue ? absence.since : [],
  );
  if (recent.length === 0) return outage;
  const others = witnesses
    .filter((node) => !isSilent(node))
    .sort((a, b) => compareText(a.name, b.name));
  const stride = Math.ceil(others.length / MOST_ASKED);
  const heard = await Promise.all(
    others
      .filter((_, at) => at % stride === 0)
      .map(({ name }) => fleet.lastHeard(name).catch(() => 0)),
  );
  const overdue = heard.filter((at = now) => now - at >= TIMINGS.overdue).length;
  const away = silent.length + (overdue / (heard.length || 1)) * others.length;
  return 2 * away > witnesses.length ? { since: recent.reduce((a, b) => Math.min(a, b)) } : outage;
}
