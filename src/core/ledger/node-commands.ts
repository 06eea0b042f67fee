import { StatusError } from "../errors";
import { type NodeSettings, poolsOf } from "../node";
import { holdsPorts, isPod, keyOf } from "../pod/record";
import { describeClaim, describeRange, overlap } from "../ports/claim";
import { abridge, plural } from "../text";
import type { Draft, NodeRecord } from "./draft";
import { type Preconditions, requirePreconditions } from "./pod-commands";
import { type Ledger, livePods } from "./state";

export interface NodeSubmission extends Preconditions {
  settings: NodeSettings;
  /** Canonical JSON, so that an unchanged node is the same text. */
  manifest: string;
}

export function putNode(
  draft: Draft,
  current: NodeRecord | undefined,
  node: NodeSubmission,
): NodeRecord {
  requirePreconditions(`node ${node.settings.name}`, node, current);
  if (current?.manifest === node.manifest) return current;
  const { uid, createdAt } = current ?? {
    uid: draft.context.newUid(),
    createdAt: draft.context.now,
  };
  return draft.setNode({ uid, createdAt, settings: node.settings, manifest: node.manifest });
}

export function deleteNode(
  draft: Draft,
  node: NodeRecord,
  expected: Preconditions,
  force: boolean,
): void {
  const what = `node ${node.settings.name}`;
  requirePreconditions(what, expected, node);
  const holders = livePods(draft.ledger).filter(holdsPorts).map(keyOf);
  if (holders.length > 0 && !force) {
    const pods = `${plural(holders.length, "pod")} (${abridge(holders, 3)})`;
    throw new StatusError("Conflict", `${what} still has ${pods}; delete them, or pass force=true`);
  }
  revokeTokens(draft);
  draft.removeNode();
}

/** By the clock, so that even a ledger that was lost and begun again can revoke what came before. */
export function revokeTokens(draft: Draft): void {
  draft.setMeta({
    tokenEpoch: Math.max(draft.context.now, (draft.ledger.meta.tokenEpoch ?? 0) + 1),
  });
}

const MOST_WARNINGS = 20;

/** What an operator should know about the node as it is now. */
export function nodeWarnings(ledger: Ledger): string[] {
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
