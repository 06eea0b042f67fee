import { finishes, spend } from "../budget";
import type { Occupancy } from "../occupancy";
import { effortPerPod } from "../pod/demand";
import { isListener, isPod, type Owner } from "../pod/holder";
import { keyOf } from "../pod/record";
import type { PodRecord } from "../pod/schema";
import { ALL_PORTS, isWildcard, mergeClaims, rangeOf } from "../ports/claim";
import { freeRuns, portSet } from "../ports/port-index";
import { resources } from "../rules/resources";
import type { Claim } from "../values";
import type { Draft } from "./draft";
import { grant, predecessorsOf } from "./grant";
import { stepsToStore } from "./life";
import { waitersOf } from "./queue";

/**
 * Grants, oldest first, the waiters that the draft's changes made room for.
 *
 * No waiter fitted when the command began. So only those can fit now that want a freed port, or
 * that were short of resources then and are not now; and once all that is taken again, none can.
 * What the budget does not cover becomes the backlog, which `resumeQueue` works off in later turns.
 */
export function serveQueue(draft: Draft): void {
  draft.fileReleases();
  const { queue, meta, occupancy } = draft.ledger;
  const [freed, before] = [draft.freed.splice(0), draft.servedAt];
  const nodeChanged = before.node !== occupancy.node;
  const useChanged = before.used !== occupancy.used && occupancy.node.allocatable !== undefined;
  if (queue.byResources.size > 0 && (nodeChanged || useChanged || freed.length > 0)) {
    const served =
      !meta.backlog &&
      finishes(() =>
        nodeChanged
          ? serve(draft, waitersOf(queue))
          : serveFreed(draft, mergeClaims(freed), before),
      );
    if (!served) draft.setMeta({ backlog: { from: 0 } });
  }
  draft.servedAt = draft.ledger.occupancy;
}

export function resumeQueue(draft: Draft): void {
  serveQueue(draft);
  const from = draft.ledger.meta.backlog?.from ?? 0;
  const waiters = waitersOf(draft.ledger.queue).filter(({ serial }) => serial >= from);
  const hadWholeTurn = draft.changes.length === 0;
  draft.setMeta({ backlog: undefined });
  serve(draft, waiters);
  draft.servedAt = draft.ledger.occupancy;
  const [first] = waiters;
  if (!first || !hadWholeTurn || draft.ledger.meta.backlog?.from !== first.serial) return;
  draft.setMeta({ backlog: { from: first.serial + 1 } });
  const message = `pod ${keyOf(first)} takes too much work to judge, and goes on waiting; split its ports over several pods`;
  draft.note(first, {
    type: "Warning",
    reason: "OverBudget",
    message,
    foldKey: `over ${first.uid}`,
  });
}

/** Past so many runs, one look at every waiter is cheaper than a search for each run. */
const FEW_RUNS = 8;

function serveFreed(draft: Draft, freed: Claim[], before: Occupancy): void {
  const { queue } = draft.ledger;
  const now = (): Occupancy => draft.ledger.occupancy;
  const groups = [...queue.byResources.values()].filter(
    (group) => isShort(group.first(), before) && !isShort(group.first(), now()),
  );
  const waiters = new Set(groups.flatMap((group) => [...group.values()]));
  const open = [...freed];
  let mayYield = false;
  // The node only fills up, so what is gone once needs no second look.
  const stillOpen = (): boolean => {
    for (
      let claim = open.at(-1);
      claim && !mayYield && isTaken(claim, now());
      claim = open.at(-1)
    ) {
      mayYield = now().held.conflicting(claim, 1, canBeOverlapped).length > 0;
      open.pop();
    }
    while (groups.length > 0 && isShort(groups.at(-1)?.first(), now())) groups.pop();
    return mayYield || open.length + groups.length > 0;
  };
  if (!stillOpen()) return;
  const ports = freed.length > FEW_RUNS ? portSet(freed) : undefined;
  for (const span of ports ? ALL_PORTS : freed) {
    for (const { claim, owner } of queue.byPort.conflicting(span))
      if (!ports || ports.conflicting(claim, 1).length > 0) waiters.add(owner);
  }
  serve(
    draft,
    [...waiters].sort((a, b) => a.serial - b.serial),
    stillOpen,
  );
}

/** Where the budget runs out, the backlog begins. */
function serve(draft: Draft, waiters: readonly PodRecord[], stillOpen = (): boolean => true): void {
  // Demands that did not fit: the node only fills up, so they never will.
  const hopeless = new Set<string>();
  const judging = { effort: effortPerPod(waiters.length), floors: new Map() };
  let from = 0;
  const done = finishes(() => {
    for (const pod of waiters) {
      from = pod.serial;
      const shape =
        predecessorsOf(draft.ledger, pod).length > 0
          ? pod.uid
          : JSON.stringify([pod.demand, pod.adopt]);
      spend(20 + shape.length / 8);
      if (hopeless.has(shape)) continue;
      if (!grant(draft, pod, { status: null }, judging).record) {
        hopeless.add(shape);
        continue;
      }
      from++;
      spend(stepsToStore(pod));
      if (!stillOpen()) return;
    }
  });
  if (!done) draft.setMeta({ backlog: { from } });
}

function isShort(pod: PodRecord | undefined, occupancy: Occupancy): boolean {
  return pod !== undefined && resources({ demand: pod.demand, effort: 1 }, occupancy).length > 0;
}

function isTaken(claim: Claim, { held }: Occupancy): boolean {
  // A port freed on every address is only gone again if it is taken on every address.
  const hostIP = isWildcard(claim.hostIP) ? "*" : claim.hostIP;
  const block = { protocols: [claim.protocol], hostIP, count: 1 };
  return freeRuns([held], block, rangeOf(claim)).next().done === true;
}

/** Some waiter may adopt a listener, or overlap an earlier version of itself. */
function canBeOverlapped(owner: Owner): boolean {
  return (
    isListener(owner) ||
    (isPod(owner) && (owner.state === "Terminating" || owner.reported === true))
  );
}
