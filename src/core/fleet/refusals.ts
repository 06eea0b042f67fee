// The pods that were refused or wait, as the fleet's list of them has it.

import { isHeldBy } from "../ledger/held-ports";
import { claimsOfSearch, meetsAny, type PortSearch } from "../ports/claim";
import { compareText } from "../text";
import type { Refusal } from "../values";

export interface RefusalQuery extends PortSearch {
  /** Part of its `namespace/name`. */
  pod?: string;
  /** Part of its reason. */
  reason?: string;
  namespace?: string;
  state?: Refusal["state"];
  /** No refusal before this. A waiter counts however long it has waited. */
  since: number;
  limit: number;
}

const LONGEST_MESSAGE = 2_000;
const MOST_PORTS = 20;

/** Takes from `candidates`, which are newest first, and reads no further than it has to. */
export function newestMatching<Item extends Refusal>(
  candidates: Iterable<Item>,
  { pod, reason = "", namespace, state, since, limit, ...search }: RefusalQuery,
): Item[] {
  const sought = claimsOfSearch(search);
  const found: Item[] = [];
  for (const each of candidates) {
    if (found.length >= limit || each.state !== (state ?? each.state)) break;
    if (each.state === "Refused" && Date.parse(each.time) < since) break;
    if (
      each.namespace === (namespace ?? each.namespace) &&
      isHeldBy(each, pod) &&
      each.reason.toLowerCase().includes(reason.toLowerCase()) &&
      meetsAny(each.ports, sought)
    )
      found.push({
        ...each,
        message: each.message.slice(0, LONGEST_MESSAGE),
        ports: each.ports.slice(0, MOST_PORTS),
      });
  }
  return found;
}

export function newestFirst<Item extends Refusal>(refusals: readonly Item[]): Item[] {
  return refusals.toSorted((a, b) => compareText(b.time, a.time));
}
