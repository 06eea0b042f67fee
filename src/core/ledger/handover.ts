import { LIMITS } from "../limits";
import { addAmounts, type Used } from "../occupancy";
import { isListener, isPod } from "../pod/holder";
import { claimsOf, holdsPorts, keyOf, type PodName } from "../pod/record";
import type { Demand, PodRecord } from "../pod/schema";
import { isWildcard, mergeClaims, overlap } from "../ports/claim";
import { PortIndex, portSet } from "../ports/port-index";
import type { Claim } from "../values";
import type { Draft } from "./draft";
import type { Judging } from "./grant";
import { type Departure, withdraw } from "./life";

/**
 * The pods that one request replaces or drops. They leave before anything is judged, so that two pods can
 * swap ports, and the request's pods may overlap those of them that are still stopping. A port
 * that a successor asks for again stays promised to it: the holder keeps its port.
 */
export class Handover {
  private readonly stopping = new Set<string | undefined>();
  private readonly promises = new Map<string, { from: PodRecord; claims: Claim[] }>();
  private readonly givenUp: Claim[] = [];
  private given: PortIndex<null> | undefined;
  private discount: Used | undefined;

  constructor(private readonly draft: Draft) {}

  retire(pod: PodRecord, cause: Departure, successor?: Demand): void {
    const left = withdraw(this.draft, pod, cause);
    if (holdsPorts(pod)) this.givenUp.push(...claimsOf(pod));
    if (left.state === "Terminating") {
      this.stopping.add(left.uid);
      const none = this.draft.ledger.occupancy.used.clear();
      this.discount = addAmounts(this.discount ?? none, left.demand.resources, 1);
    }
    if (!successor || !holdsPorts(pod)) return;
    const claims = [...keptClaims(pod, successor), ...keptPicks(pod, successor)];
    this.promises.set(keyOf(pod), { from: pod, claims });
    this.changeHeld("with", pod, claims);
  }

  /** What this pod may take over. Call once for each pod. */
  turnOf(pod: PodName): Pick<Judging, "isHandedOver" | "handedOver" | "inherited"> {
    const promise = this.promises.get(keyOf(pod));
    if (promise) this.changeHeld("without", promise.from, promise.claims);
    return {
      isHandedOver: (owner) =>
        isListener(owner)
          ? this.wasGivenUp(owner.socket)
          : isPod(owner) && owner.state === "Terminating" && this.stopping.has(owner.uid),
      handedOver: this.discount,
      inherited: promise?.claims.filter(({ dynamic }) => dynamic),
    };
  }

  private wasGivenUp(socket: Claim): boolean {
    this.given ??= portSet(this.givenUp);
    return this.given.conflicting(socket, 1).length > 0;
  }

  private changeHeld(how: "with" | "without", from: PodRecord, claims: readonly Claim[]): void {
    const { ledger } = this.draft;
    // Half a serial: the pod's own entries may still be in the index.
    const held = ledger.occupancy.held[how](from.serial + 0.5, claims, from);
    this.draft.ledger = { ...ledger, occupancy: { ...ledger.occupancy, held } };
  }
}

/** All that both have. If that comes in too many pieces, all that the pod has. */
function keptClaims(pod: PodRecord, successor: Demand): Claim[] {
  const held = new PortIndex<null>().with(0, claimsOf(pod), null);
  const kept: Claim[] = [];
  for (const asked of successor.claims) {
    for (const { claim } of held.conflicting(asked)) {
      const shared = overlap(claim, asked);
      if (shared)
        kept.push(isWildcard(shared.hostIP) ? { ...shared, hostIP: asked.hostIP } : shared);
    }
    if (kept.length > 2 * LIMITS.claimsPerPod) return mergeClaims(claimsOf(pod));
  }
  return kept;
}

function keptPicks(pod: PodRecord, successor: Demand): Claim[] {
  const before = new Set(pod.demand.picks.map((pick) => JSON.stringify(pick)));
  const unchanged = successor.picks.filter((pick) => before.has(JSON.stringify(pick)));
  const names = new Set<string | undefined>(unchanged.map(({ name }) => name));
  return pod.picked.filter(({ name }) => names.has(name));
}
