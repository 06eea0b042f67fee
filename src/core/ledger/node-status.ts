import { poolsOf } from "../node";
import { isPod } from "../pod/holder";
import { keyOf } from "../pod/record";
import type { PortRange } from "../ports/claim";
import { describeClaim, describeRange, overlap } from "../ports/claim";
import { toQuantity } from "../quantity";
import { timestamp } from "../text";
import { poolUse } from "./held-ports";
import type { Ledger } from "./state";

/** The parts of a Node's status that are the ledger's to say. */
export interface NodeStatus {
  warnings?: string[];
  reporters?: { name: string; observedAt: string }[];
  silent?: true;
  quarantinedUntil?: string;
  pods?: { holding: number; waiting: number };
  pools?: (PortRange & { name: string; used: number })[];
  allocatable?: Record<string, string>;
}

export function nodeStatusOf(ledger: Ledger): NodeStatus {
  const warnings = nodeWarnings(ledger);
  const reporters = Object.entries(ledger.meta.heard ?? {}).map(([name, observedAt]) => ({
    name,
    observedAt: timestamp(observedAt),
  }));
  const amounts = Object.entries(ledger.occupancy.node.allocatable ?? {});
  const { silent, quarantine } = ledger.meta;
  const waiting = ledger.queue.byResources.reduce((sum, group) => sum + group.size, 0);
  return {
    silent: silent || undefined,
    quarantinedUntil: quarantine?.until === undefined ? undefined : timestamp(quarantine.until),
    pods: { holding: ledger.occupancy.footprint.pods - waiting, waiting },
    pools: poolUse(ledger),
    warnings: warnings.length > 0 ? warnings : undefined,
    reporters: reporters.length > 0 ? reporters : undefined,
    allocatable:
      amounts.length > 0
        ? Object.fromEntries(amounts.map(([name, amount]) => [name, toQuantity(name, amount)]))
        : undefined,
  };
}

const MOST_WARNINGS = 20;

/** What an operator should know about the node as it is now. */
function nodeWarnings(ledger: Ledger): string[] {
  const reported = ledger.host.flatMap(({ warnings = [] }) =>
    warnings.map(({ message }) => message),
  );
  return [...poolWarnings(ledger), ...reservationWarnings(ledger), ...reported];
}

export function poolWarnings({ host, stated }: Ledger): string[] {
  const ephemeral = host.findLast((each) => each.ephemeralPorts)?.ephemeralPorts;
  if (!ephemeral) return [];
  return poolsOf(stated)
    .flatMap(([name, pool]) => {
      if (pool.last < ephemeral.first || pool.first > ephemeral.last) return [];
      return `pool ${name} (${describeRange(pool)}) overlaps the host's ephemeral range ${describeRange(ephemeral)}, so an outgoing connection may take a picked port`;
    })
    .slice(0, MOST_WARNINGS);
}

function reservationWarnings({ occupancy: { node, held } }: Ledger): string[] {
  const warnings: string[] = [];
  for (const { name, claims } of node.reservations ?? []) {
    for (const claim of claims) {
      for (const entry of held.conflicting(claim, MOST_WARNINGS - warnings.length, isPod)) {
        if (!isPod(entry.owner)) continue;
        const port = describeClaim(overlap(entry.claim, claim) ?? claim);
        warnings.push(
          `host port ${port} is reserved as ${name}, but pod ${keyOf(entry.owner)} holds it and keeps it`,
        );
      }
    }
  }
  return warnings;
}
