// Units are judged apart, but two of them may be deployed to one cluster.

import { keyOf } from "../core/pod/record";
import { type Claimant, describeTemplate, type PodTemplate } from "../core/pod/template";
import { describeClaim, overlap } from "../core/ports/claim";
import { PortIndex } from "../core/ports/port-index";
import type { Claim } from "../core/values";
import { canMeet } from "./constraints";

export interface Party {
  claimant: Claimant & Partial<Pick<PodTemplate, "demand" | "isHook">>;
  unit: Named;
}

interface Named {
  /** Absent for the files that meet on one host. */
  name?: string;
  /** Its namespace is chosen when it is installed, so its names say nothing. */
  isRelocatable?: boolean;
}

export interface Rival {
  ports: Claim;
  ours: Party;
  other: Party;
}

/** For each port, the first earlier party of another unit that wants it too. */
export function findRivals(parties: readonly Party[]): Rival[] {
  let index = new PortIndex<Party>();
  return parties.flatMap((ours, serial) => {
    const { demand, claimLocations } = ours.claimant;
    const claims = demand?.claims ?? claimLocations.map(({ claim }) => claim);
    const rivals = claims.flatMap((claim) =>
      index
        .conflicting(claim, 1, (other) => mayClash(ours, other))
        .map((found) => ({
          ports: overlap(found.claim, claim) ?? claim,
          ours,
          other: found.owner,
        })),
    );
    index = index.with(serial, claims, ours);
    return rivals;
  });
}

function mayClash(ours: Party, other: Party): boolean {
  const [a, b] = [ours.claimant, other.claimant];
  if (ours.unit === other.unit) return false;
  // A cluster has one object of a name, so these are variants of it.
  const isVariant = a.kind === b.kind && keyOf(a) === keyOf(b);
  if (isVariant && !ours.unit.isRelocatable && !other.unit.isRelocatable) return false;
  return !a.demand || !b.demand || canMeet(a.demand, b.demand);
}

export function describeParty({ claimant, unit }: Party): string {
  return `${describeTemplate(claimant)}${unit.name ? ` of ${unit.name}` : ""}`;
}

export function whenTheyClash({ ours, other }: Rival): string {
  return ours.claimant.isHook || other.claimant.isHook
    ? "they clash if the Helm hook runs beside it"
    : "they clash if they share a cluster or a host";
}

export function describeRival(rival: Rival): string {
  const { ports, ours, other } = rival;
  return `host port ${describeClaim(ports)} is wanted by ${describeParty(ours)} and by ${describeParty(other)}; ${whenTheyClash(rival)}`;
}
