import type { Occupancy } from "../occupancy";
import { effortPerPod } from "../pod/demand";
import { isListener, isPod, type Owner } from "../pod/holder";
import type { PodRecord } from "../pod/record";
import { describeClaim, isWildcard, rangeOf } from "../ports/claim";
import { freeRuns } from "../ports/port-index";
import { resources } from "../rules/resources";
import type { Claim } from "../values";
import type { Draft } from "./draft";
import { grant, predecessorsOf } from "./grant";

/**
 * Grants, oldest first, the waiters that the draft's changes made room for.
 *
 * No waiter fitted when the command began. So only those can fit now that want a freed port, or
 * that were short of resources then and are not now; and once all that is taken again, none can.
 */
export function serveQueue(draft: Draft): void {
  const { queue } = draft.ledger;
  const given = draft.freed.splice(0);
  if (queue.byResources.size === 0) return;
  const freed = [...new Map(given.map((claim) => [describeClaim(claim), claim])).values()];
  const now = (): Occupancy => draft.ledger.occupancy;
  const nodeChanged = draft.base.occupancy.node !== now().node;
  const groups = [...queue.byResources.values()].filter((group) => {
    const sample = group.first();
    return nodeChanged || (isShort(sample, draft.base.occupancy) && !isShort(sample, now()));
  });
  const stillOpen = (): boolean =>
    nodeChanged ||
    freed.some((claim) => !isRetaken(claim, now())) ||
    groups.some((group) => !isShort(group.first(), now()));
  if (!stillOpen()) return;

  const waiters = groups.flatMap((group) => [...group.values()]);
  for (const claim of freed) {
    for (const { owner } of queue.byPort.conflicting(claim)) waiters.push(owner);
  }
  waiters.sort((a, b) => a.serial - b.serial);
  const hopeless = new Set<string>();
  for (const [index, waiter] of waiters.entries()) {
    if (waiter === waiters[index - 1]) continue;
    if (tryToGrant(draft, waiter, hopeless, effortPerPod(waiters.length)) && !stillOpen()) return;
  }
}

/** `hopeless` collects demands that did not fit: the node only fills up, so they never will. */
function tryToGrant(draft: Draft, pod: PodRecord, hopeless: Set<string>, effort: number): boolean {
  const shape =
    predecessorsOf(draft.ledger, pod).length > 0
      ? pod.uid
      : JSON.stringify([pod.demand, pod.adopt]);
  if (hopeless.has(shape)) return false;
  const { record } = grant(draft, pod, { status: null }, { effort });
  if (!record) hopeless.add(shape);
  return record !== undefined;
}

function isShort(pod: PodRecord | undefined, occupancy: Occupancy): boolean {
  return pod !== undefined && resources({ demand: pod.demand, effort: 1 }, occupancy).length > 0;
}

function isRetaken(claim: Claim, { held }: Occupancy): boolean {
  // A port freed on every address is only gone again if it is taken on every address.
  const hostIP = isWildcard(claim.hostIP) ? "*" : claim.hostIP;
  const block = { protocols: [claim.protocol], hostIP, count: 1 };
  if (!freeRuns([held], block, rangeOf(claim)).next().done) return false;
  // Some waiter may adopt a listener, or overlap an earlier version of itself.
  const mayYield = (owner: Owner): boolean =>
    isListener(owner) ||
    (isPod(owner) && (owner.state === "Terminating" || owner.reported === true));
  return held.conflicting(claim, 1, mayYield).length === 0;
}
