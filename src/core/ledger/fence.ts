// Fenced attempts, for bindings and for replica orders alike. A directory shard numbers its
// attempts, and a ledger carries out none that is not above the highest which it has decided.
// So an attempt that got no answer can be cancelled, however late it may yet arrive.

import type { Attempt } from "../pod/schema";
import type { Draft } from "./draft";

/** The sender's side. From the clock, so that it needs no storage: a number that is too low is only overtaken. */
export class AttemptNumbers {
  private last = 0;

  next(now: number): number {
    this.last = Math.max(this.last + 1, now * 1000);
    return this.last;
  }

  /** A ledger has said where its fence stands. */
  stayAbove(fence: number): void {
    this.last = Math.max(this.last, fence);
  }
}

/** The ledger's side. Returns where the fence stood, and whether the attempt is to be carried out. */
export function raiseFence(
  draft: Draft,
  { shard, number }: Attempt,
): { fence: number; isDue: boolean } {
  const { fences = {} } = draft.ledger.meta;
  const fence = fences[shard] ?? 0;
  if (number > fence) draft.setMeta({ fences: { ...fences, [shard]: number } });
  return { fence, isDue: number > fence };
}
