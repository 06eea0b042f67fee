import { addAmounts, type Occupancy, type Used } from "../occupancy";
import type { Demand } from "../pod/demand";
import type { Owner } from "../pod/holder";
import { isListener, isPod } from "../pod/holder";
import { claimsOf, holdsPorts, keyOf, type PodName, type PodRecord } from "../pod/record";
import { isWildcard, overlap } from "../ports/claim";
import { PortIndex } from "../ports/port-index";
import type { Candidate } from "../rules/rule";
import type { Claim } from "../values";
import type { Draft } from "./draft";
import { afterHandover, type Departure, predecessorsOf, withdraw } from "./life";

/**
 * The pods that one request replaces or drops. They leave before anything is judged, so that two pods can
 * swap ports, and the request's pods may overlap those of them that are still stopping. A port
 * that a successor asks for again stays promised to it: the holder keeps its port.
 */
export class Handover {
  private readonly stopping = new Map<string, PodRecord>();
  private readonly promises = new Map<string, { from: PodRecord; claims: Claim[] }>();
  private given = new PortIndex<null>();
  private discount: Used | undefined;

  constructor(private readonly draft: Draft) {}

  retire(pod: PodRecord, cause: Departure, successor?: Demand): void {
    const left = withdraw(this.draft, pod, cause);
    if (holdsPorts(pod)) this.given = this.given.with(pod.serial, claimsOf(pod), null);
    if (left.state === "Terminating") {
      this.stopping.set(left.uid, left);
      const none = this.draft.ledger.occupancy.used.clear();
      this.discount = addAmounts(this.discount ?? none, left.demand.resources, 1);
    }
    if (!successor || !holdsPorts(pod)) return;
    const claims = [...keptClaims(pod, successor), ...keptPicks(pod, successor)];
    this.promises.set(keyOf(pod), { from: pod, claims });
    this.changeHeld("with", pod, claims);
  }

  /** The node as this pod finds it, and what it may take over. Call once for each pod. */
  turnOf(
    pod: PodName & { source: string; adopt?: boolean },
  ): [Pick<Candidate, "mayOverlap" | "inherited">, Occupancy] {
    const promise = this.promises.get(keyOf(pod));
    if (promise) this.changeHeld("without", promise.from, promise.claims);
    const earlier = predecessorsOf(this.draft.ledger, pod).filter(
      ({ uid }) => !this.stopping.has(uid),
    );
    const mayOverlap = (owner: Owner): boolean => {
      if (isListener(owner)) return pod.adopt || this.given.conflicting(owner.socket, 1).length > 0;
      if (!isPod(owner)) return false;
      return (
        earlier.some((each) => each === owner) ||
        (owner.state === "Terminating" && this.stopping.has(owner.uid ?? ""))
      );
    };
    const inherited = promise?.claims.filter(({ dynamic }) => dynamic);

    const occupancy = afterHandover(this.draft.ledger.occupancy, earlier);
    const used =
      this.discount && occupancy.used.mergeWith((all, part) => all - part, this.discount);
    return [{ mayOverlap, inherited }, used ? { ...occupancy, used } : occupancy];
  }

  private changeHeld(how: "with" | "without", from: PodRecord, claims: readonly Claim[]): void {
    const { ledger } = this.draft;
    // Half a serial: the pod's own entries may still be in the index.
    const held = ledger.occupancy.held[how](from.serial + 0.5, claims, from);
    this.draft.ledger = { ...ledger, occupancy: { ...ledger.occupancy, held } };
  }
}

function keptClaims(pod: PodRecord, successor: Demand): Claim[] {
  return successor.claims.flatMap((asked) => {
    const shared = [...pod.demand.claims, ...pod.picked]
      .map((held) => overlap(held, asked))
      .find(Boolean);
    if (!shared) return [];
    return [isWildcard(shared.hostIP) ? { ...shared, hostIP: asked.hostIP } : shared];
  });
}

function keptPicks(pod: PodRecord, successor: Demand): Claim[] {
  const before = new Set(pod.demand.picks.map((pick) => JSON.stringify(pick)));
  const unchanged = successor.picks.filter((pick) => before.has(JSON.stringify(pick)));
  return pod.picked.filter((claim) => unchanged.some(({ name }) => name === claim.name));
}
