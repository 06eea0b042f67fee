// What the fleet as a whole says, before anything is done about one node.

import {
  excusedUntil,
  isExcused,
  isSilent,
  lastOutage,
  witnessesAmong,
} from "../core/fleet/outage";
import type { Summary } from "../core/fleet/summary";
import type { Absence } from "../core/ledger/health";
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

/** The nodes whose pods discovery leaves out. */
export async function findUnreachable(
  fleet: Pick<Fleet, "now" | "getAbsence">,
  nodes: readonly Summary[],
): Promise<string[]> {
  const outage = await findOutage(fleet, nodes);
  return nodes
    .filter((node) => isSilent(node) && !isExcused(node, outage, fleet.now()))
    .map(({ name }) => name);
}

/**
 * Hosts that are cut off at once go silent one by one, each 90 seconds after its own last report.
 * So when one has just done so, some of the others' ledgers are asked whether they are overdue.
 */
export async function findOutage(
  fleet: Pick<Fleet, "now" | "getAbsence">,
  nodes: readonly Summary[],
): Promise<Absence | undefined> {
  if (!nodes.some(isSilent)) return undefined;
  const witnesses = witnessesAmong(nodes);
  const [outage, now] = [lastOutage(witnesses), fleet.now()];
  const isNewlySilent = (node: Summary): boolean =>
    isSilent(node) && now - (node.absence?.since ?? 0) < TIMINGS.overdue;
  if ((outage && outage.until === undefined) || !witnesses.some(isNewlySilent)) return outage;
  const stride = Math.ceil(witnesses.length / MOST_ASKED);
  const sample = witnesses
    .toSorted((a, b) => compareText(a.name, b.name))
    .filter((_, at) => at % stride === 0)
    .map(async (node): Promise<Summary> => {
      if (isSilent(node)) return node;
      const absence = await fleet.getAbsence(node.name).catch(() => ({ since: now }));
      return { ...node, absence };
    });
  const suspected = lastOutage(await Promise.all(sample));
  return excusedUntil(suspected) > excusedUntil(outage) ? suspected : outage;
}
