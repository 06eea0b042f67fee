import { finishes, withBudget } from "../budget";
import { LIMITS } from "../limits";
import { poolsOf } from "../node";
import { isPod } from "../pod/holder";
import { keyOf } from "../pod/record";
import type { Demand } from "../pod/schema";
import {
  describeClaim,
  describeRange,
  mergeClaims,
  overlap,
  type PortRange,
  rangeOf,
} from "../ports/claim";
import { toQuantity } from "../quantity";
import { timestamp } from "../text";
import { TIMINGS } from "../timings";
import { straysOf, warningsOfHold } from "./behind";
import { poolUse } from "./held-ports";
import type { Host } from "./host";
import { type Hosting, kubeletOf } from "./hosting";
import type { Ledger } from "./state";

/** The parts of a Node's status that are the ledger's to say. */
export interface NodeStatus {
  warnings?: string[];
  reporters?: { name: string; observedAt: string; stale?: true; pings?: true }[];
  silent?: true;
  kubelet?: Hosting["kubelet"];
  behind?: string[];
  reportedAddress?: string;
  quarantinedUntil?: string;
  pods?: { holding: number; waiting: number };
  pools?: (PortRange & { name: string; used: number })[];
  allocatable?: Record<string, string>;
}

export function nodeStatusOf(ledger: Ledger): NodeStatus {
  const warnings = nodeWarnings(ledger);
  const { silent, quarantine, heard = {}, heardAt = 0 } = ledger.meta;
  const reporters = Object.entries(heard).map(([name, at]) =>
    ledger.host.some(({ reporter, feeds }) => reporter === name && feeds)
      ? { name, observedAt: timestamp(Math.max(at, heardAt)), pings: !silent || undefined }
      : { name, observedAt: timestamp(at) },
  );
  const amounts = Object.entries(ledger.occupancy.node.allocatable ?? {});
  const waiting = ledger.queue.byResources.reduce((sum, group) => sum + group.size, 0);
  const strays = straysOf(ledger).slice(0, LIMITS.summaryStrays);
  return {
    silent: silent || undefined,
    kubelet: kubeletOf(ledger),
    behind: strays.length > 0 ? strays.map(keyOf) : undefined,
    reportedAddress: ledger.host.findLast(({ address }) => address)?.address,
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

/** The pings of an idle host do not reach the fleet view, but their end does. */
export function reportersAt(now: number, { reporters }: NodeStatus): NodeStatus["reporters"] {
  return reporters?.map(({ name, observedAt, pings }) => {
    const at = Math.max(Date.parse(observedAt), pings ? now - TIMINGS.silence : 0);
    return { name, observedAt: timestamp(at), stale: now - at > TIMINGS.stale || undefined };
  });
}

const MOST_WARNINGS = 20;

/** What an operator should know about the node as it is now. */
function nodeWarnings(ledger: Ledger): string[] {
  const reported = ledger.host.flatMap(({ warnings = [] }) =>
    warnings.map(({ message }) => message),
  );
  return [
    ...warningsOfHold(ledger),
    ...poolWarnings(ledger),
    ...reservationWarnings(ledger),
    ...reported,
  ];
}

export function poolWarnings({ host, stated }: Ledger): string[] {
  const pools = poolsOf(stated);
  return inEphemeralRange(
    host,
    pools.map(([name, pool]) => [`pool ${name} (${describeRange(pool)})`, pool]),
    "a picked port",
  );
}

/** A pod's own ports and ranges. Of the node's pools, the node warns. */
export function ephemeralWarnings({ host }: Ledger, { claims, picks }: Demand): string[] {
  if (!host.some((each) => each.ephemeralPorts)) return [];
  const fixed = mergeClaims(claims).map(
    (claim): Named => [`host port ${describeClaim(claim)}`, rangeOf(claim)],
  );
  const inline = picks.flatMap(({ name, pool }): Named[] =>
    typeof pool === "string" ? [] : [[`the pool of ${name} (${describeRange(pool)})`, pool]],
  );
  return [
    ...inEphemeralRange(host, fixed, "it"),
    ...inEphemeralRange(host, inline, "a picked port"),
  ];
}

type Named = [what: string, range: PortRange];

function inEphemeralRange(host: Host, ranges: readonly Named[], loss: string): string[] {
  const ephemeral = host.findLast((each) => each.ephemeralPorts)?.ephemeralPorts;
  if (!ephemeral) return [];
  return ranges
    .filter(([, { first, last }]) => last >= ephemeral.first && first <= ephemeral.last)
    .slice(0, MOST_WARNINGS)
    .map(
      ([what]) =>
        `${what} overlaps the host's ephemeral range ${describeRange(ephemeral)}, so an outgoing connection may take ${loss}`,
    );
}

function reservationWarnings({ occupancy: { node, held } }: Ledger): string[] {
  const warnings: string[] = [];
  const collect = (): void => {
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
  };
  withBudget(() => finishes(collect), LIMITS.workStepsPerShard);
  return warnings;
}
