import { Map as PersistentMap } from "immutable";
import type { NodeSettings } from "./node";
import { claimCount } from "./pod/demand";
import { type HoldingPod, isListener, isPod, type Owner } from "./pod/holder";
import { claimsOf, holdsPorts } from "./pod/record";
import type { PodRecord } from "./pod/schema";
import { PortIndex } from "./ports/port-index";
import type { Releases } from "./ports/releases";
import type { Amounts } from "./quantity";

/** What counts against the ledger's own limits. */
export interface Footprint {
  pods: number;
  claims: number;
  servedBytes: number;
  storedBytes: number;
}

export type Used = PersistentMap<string, bigint>;

/** A node and the sum of its pods: all that judging needs, so it never walks the pods. */
export interface Occupancy {
  node: NodeSettings;
  held: PortIndex<Owner>;
  used: Used;
  footprint: Footprint;
  releases: Releases;
}

export function emptyNode(node: NodeSettings, releases: Releases = []): Occupancy {
  const held = fileReservations(new PortIndex(), node, "with");
  const footprint = { pods: 0, claims: 0, servedBytes: 0, storedBytes: 0 };
  return { node, held, used: PersistentMap(), footprint, releases };
}

export function fileReservations(
  held: PortIndex<Owner>,
  { reservations = [] }: NodeSettings,
  how: "with" | "without",
): PortIndex<Owner> {
  return reservations.reduce(
    (index, reservation, position) => index[how](-1 - position, reservation.claims, reservation),
    held,
  );
}

export function footprintOf(
  pod: Pick<PodRecord, "demand" | "bytes" | "served" | "config">,
): Footprint {
  return {
    pods: 1,
    claims: claimCount(pod.demand),
    servedBytes: pod.served ? pod.bytes + (pod.config?.envBytes ?? 0) : 0,
    storedBytes: pod.bytes,
  };
}

/** Counts a live pod in (+1) or out (-1). */
export function tally(occupancy: Occupancy, pod: HoldingPod, sign: 1 | -1): Occupancy {
  const [total, own] = [occupancy.footprint, footprintOf(pod)];
  const footprint = {
    pods: total.pods + sign * own.pods,
    claims: total.claims + sign * own.claims,
    servedBytes: total.servedBytes + sign * own.servedBytes,
    storedBytes: total.storedBytes + sign * own.storedBytes,
  };
  if (!holdsPorts(pod)) return { ...occupancy, footprint };
  return {
    ...occupancy,
    footprint,
    held: occupancy.held[sign > 0 ? "with" : "without"](pod.serial, claimsOf(pod), pod),
    used: addAmounts(occupancy.used, pod.demand.resources, sign),
  };
}

export function addAmounts(used: Used, amounts: Amounts, sign: 1 | -1): Used {
  return Object.entries(amounts).reduce((sum, [name, amount]) => {
    const total = sum.get(name, 0n) + BigInt(sign) * BigInt(amount);
    return total === 0n ? sum.delete(name) : sum.set(name, total);
  }, used);
}

/** A socket on a port that a pod holds is that pod's own, unless it is open on more addresses. */
export function isPodsOwnSocket(held: PortIndex<Owner>, owner: Owner): boolean {
  return isListener(owner) && held.covers(owner.socket, isPod);
}
