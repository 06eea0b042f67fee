// All that is kept of a deleted node: its tokens stay revoked, no late call lands, and its revision carries on.

import type * as z from "zod";
import { count, name } from "../scalars";
import { type LedgerMeta, ledgerMetaSchema } from "./schema";
import type { Ledger } from "./state";

export const tombstoneSchema = ledgerMetaSchema
  .pick({ tokenEpoch: true, tokenIssued: true, tokenless: true, fences: true })
  .extend({ name, revision: count });
export type Tombstone = z.output<typeof tombstoneSchema>;

export function tombstoneOf({ stated, revision, meta }: Ledger): Tombstone {
  const { tokenEpoch, tokenIssued, tokenless, fences } = meta;
  return { name: stated.name ?? "", revision, tokenEpoch, tokenIssued, tokenless, fences };
}

export function lastingMeta(own: LedgerMeta, theirs: LedgerMeta): LedgerMeta {
  const fences = { ...own.fences };
  for (const [shard, fence] of Object.entries(theirs.fences ?? {}))
    fences[Number(shard)] = Math.max(fence, fences[Number(shard)] ?? 0);
  return {
    fences,
    tokenEpoch: Math.max(own.tokenEpoch ?? 0, theirs.tokenEpoch ?? 0),
    tokenIssued: own.tokenIssued || theirs.tokenIssued,
    tokenless: [own, theirs].every(revokesNothing) || undefined,
  };
}

export function revokesNothing({ tokenless, tokenEpoch }: LedgerMeta): boolean {
  return tokenless === true || !tokenEpoch;
}

/** Neither takes anything back from the other. */
export function merged(known: Tombstone | undefined, later: Tombstone): Tombstone {
  const revision = Math.max(known?.revision ?? 0, later.revision);
  return { name: later.name, revision, ...lastingMeta(known ?? {}, later) };
}

export function inherit(blank: Ledger, tombstone: Tombstone): Ledger {
  return {
    ...blank,
    revision: Math.max(blank.revision, tombstone.revision),
    meta: { ...blank.meta, ...lastingMeta(blank.meta, tombstone) },
  };
}
