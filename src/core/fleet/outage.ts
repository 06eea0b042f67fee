// If over half of three or more hosts are silent, the fault is likely the service's own, or its
// network's. Nothing is then made up, and discovery keeps its last answer.

import type { Absence } from "../ledger/health";
import { TIMINGS } from "../timings";
import type { Summary } from "./summary";

const LEAST_HOSTS = 3;

export function isSilent({ absence, skipped }: Summary): boolean {
  return skipped === "NodeSilent" || (absence !== undefined && absence.until === undefined);
}

/** Those with a kubelet, so that laptops neither raise nor hide the alarm; else all that report. */
export function witnessesAmong(nodes: readonly Summary[]): Summary[] {
  const groups = [
    nodes.filter(({ kubelet }) => kubelet === "reported"),
    nodes.filter(({ reports }) => reports),
  ];
  return groups.find(({ length }) => length >= LEAST_HOSTS) ?? [];
}

/** Each host remembers its last absence, so nobody has to remember the outage. */
export function lastOutage(witnesses: readonly Summary[]): Absence | undefined {
  const steps = witnesses
    .flatMap(({ absence }): [at: number, change: number][] =>
      absence
        ? [
            [absence.since, 1],
            [absence.until ?? Number.POSITIVE_INFINITY, -1],
          ]
        : [],
    )
    .filter(([at]) => Number.isFinite(at))
    .sort(([a], [b]) => a - b);
  let [away, outage] = [0, undefined as Absence | undefined];
  for (const [at, change] of steps) {
    const wasMost = 2 * away > witnesses.length;
    away += change;
    if (2 * away > witnesses.length === wasMost) continue;
    outage = wasMost && outage ? { ...outage, until: at } : { since: at };
  }
  return outage;
}

/** Until when silence counts against no host: the clocks restart when most of them are back. */
export function excusedUntil(outage: Absence | undefined): number {
  return outage ? (outage.until ?? Number.POSITIVE_INFINITY) + TIMINGS.silence : 0;
}

/** A node that was silent well before the outage has left discovery, and stays out. */
export function isExcused({ absence }: Summary, outage: Absence | undefined, now: number): boolean {
  if (!absence || !outage || now >= excusedUntil(outage)) return false;
  return absence.since >= outage.since - TIMINGS.silence;
}
