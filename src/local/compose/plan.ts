// Which host ports a project's services will ask for, and the override that tells Compose of them.

import { groupBy } from "../../core/collections";
import { Location } from "../../core/location";
import { DEFAULT_POOL } from "../../core/node";
import { ANY_ADDRESS, describeRange, type PortRange, widthOf } from "../../core/ports/claim";
import { PortIndex } from "../../core/ports/port-index";
import type { Claim } from "../../core/values";
import { readPort } from "../../manifest/compose/ports";
import type { Config, ConfigPort } from "./program";

/** The entries of a service that must keep one number: a port or a run, on its protocols and addresses. */
export interface Slot {
  /** The same on every run, as long as the file has the entry. */
  name: string;
  service: string;
  /** As written. */
  published: PortRange;
  /** How many host ports it takes. */
  count: number;
  /** The container's first port. */
  target: number;
  lanes: Lane[];
  entries: ConfigPort[];
  /** `range`: any ports within `published` will do. `host`: the process binds them itself. */
  kind: "fixed" | "range" | "host";
  /** Several containers share it, each taking one port. */
  replicas: number;
  /** Set if it is picked: a pool's name, or a range. */
  pool?: string;
}

type Lane = Pick<Claim, "protocol" | "hostIP">;

export interface Service {
  name: string;
  podName: string;
  replicas: number;
  ports: ConfigPort[];
  slots: Slot[];
}

export function toService(
  name: string,
  podName: string,
  written: Config["services"][string],
  scale: number | undefined,
): Service {
  const replicas = scale ?? written.deploy?.replicas ?? written.scale ?? 1;
  const ports = written.ports ?? [];
  const onHost = written.network_mode === "host";
  const mappings = ports.flatMap((entry) => {
    const mapping = readPort(entry, Location.of(entry, `service ${name}`), (text) => text);
    const published = onHost ? mapping.target : mapping.published;
    const lane = { protocol: mapping.protocol, hostIP: onHost ? ANY_ADDRESS : mapping.hostIP };
    return published ? { entry, published, lane } : [];
  });
  mappings.sort((a, b) => a.published.first - b.published.first);
  const slots: Slot[] = [];
  const alike = groupBy(
    mappings,
    ({ published, entry }) => `${describeRange(published)} ${entry.target}`,
  );
  for (const group of alike.values()) {
    const {
      published,
      entry: { target },
    } = group[0] as (typeof group)[number];
    const [entries, last] = [group.map(({ entry }) => entry), slots.at(-1)];
    const lanes = distinct(group.map(({ lane }) => lane));
    const kind = onHost ? "host" : widthOf(published) > 1 ? "range" : "fixed";
    // Compose lists a run port by port.
    const follows =
      last?.kind === kind &&
      kind !== "range" &&
      published.first === last.published.last + 1 &&
      target === last.target + last.count &&
      JSON.stringify(lanes) === JSON.stringify(last.lanes);
    if (last && follows) {
      last.published.last++;
      last.count++;
      last.entries.push(...entries);
    } else {
      slots.push({
        name: `p${published.first}-${target}`,
        service: name,
        published,
        count: 1,
        target,
        lanes,
        entries,
        kind,
        replicas,
      });
    }
  }
  return { name, podName, replicas, ports, slots: replicas > 0 ? slots : [] };
}

function distinct(lanes: readonly Lane[]): Lane[] {
  const byKey = new Map(lanes.map((lane) => [`${lane.protocol} ${lane.hostIP}`, lane]));
  return [...byKey.keys()].sort().flatMap((key) => byKey.get(key) ?? []);
}

export function claimsOfSlot({ lanes, count, replicas, kind }: Slot, hostPort: number): Claim[] {
  return lanes.map((lane) => ({
    ...lane,
    hostPort,
    count: kind === "host" || count > 1 ? count : replicas,
  }));
}

export interface Circumstances {
  remap: boolean;
  isTaken(claims: readonly Claim[]): boolean;
  /** The pool from which the ledger has picked it, while it holds it. */
  held(slot: Slot): string | undefined;
  /** Where it was on an earlier run. */
  remembered(slot: Slot): number | undefined;
  /** The pool of a pick that has to pass over ports which the ledger does not know to be taken. */
  narrowed: ReadonlyMap<string, string>;
}

/** Sets the `pool` of each slot that is to be picked. */
export function choosePools(
  slots: readonly Slot[],
  { remap, isTaken, held, remembered, narrowed }: Circumstances,
): void {
  let own = new PortIndex<null>();
  const isFree = (slot: Slot, first: number): boolean => {
    const claims = claimsOfSlot(slot, first);
    return !isTaken(claims) && claims.every((claim) => own.conflicting(claim, 1).length === 0);
  };
  for (const [serial, slot] of slots.entries()) {
    const { kind, published, replicas, count } = slot;
    const [width, earlier] = [count * replicas, remembered(slot)];
    const inRange =
      kind === "range" &&
      earlier !== undefined &&
      earlier >= published.first &&
      earlier + width - 1 <= published.last;
    const again =
      earlier !== undefined && (remap || inRange) && isFree(slot, earlier)
        ? describeRange({ first: earlier, last: earlier + width - 1 })
        : undefined;
    const starts = Array.from(
      { length: kind === "range" ? widthOf(published) - width + 1 : Number(replicas === 1) },
      (_, at) => published.first + at,
    );
    const fits = starts.some((first) => isFree(slot, first));
    const written = kind === "range" ? describeRange(published) : undefined;
    const movable = kind !== "host" && (count === 1 || replicas === 1);
    slot.pool = movable
      ? (narrowed.get(keyOfSlot(slot)) ??
        held(slot) ??
        again ??
        (remap && !fits ? DEFAULT_POOL : written))
      : undefined;
    if (!slot.pool) own = own.with(serial, claimsOfSlot(slot, published.first), null);
  }
}

export function keyOfSlot({ service, name }: Slot): string {
  return `${service} ${name}`;
}

/** The port requests of one replica, counted from 1. The first holds the picks of all. */
export function requestsOf({ slots }: Service, replica: number): object[] {
  return slots.flatMap(({ name, lanes, pool, count, replicas, published }): object | object[] => {
    if (!pool)
      return lanes.map(({ protocol, hostIP }, at) => ({
        name: `${name}-${at}`,
        protocols: [protocol],
        hostIP,
        hostPort: published.first,
        count,
      }));
    const [hostIP, another] = new Set(lanes.map((lane) => lane.hostIP));
    const pick = {
      name,
      protocols: [...new Set(lanes.map(({ protocol }) => protocol))],
      hostIP: another ? undefined : hostIP,
      pool,
      count: count * replicas,
    };
    return replica === 1 ? pick : [];
  });
}

/** `picked` has the first port of each slot that has a pool. Empty if none has. */
export function overrideFor(
  services: readonly Service[],
  picked: ReadonlyMap<string, number>,
): string {
  const moved = services.filter(({ slots }) => slots.some((slot) => picked.has(keyOfSlot(slot))));
  const lines = moved.map(({ name, ports, slots }) => {
    const numbers = new Map(
      slots.flatMap((slot) => {
        const first = picked.get(keyOfSlot(slot));
        if (first === undefined) return [];
        return slot.entries.map((entry) => {
          const own = first + entry.target - slot.target;
          return [entry, describeRange({ first: own, last: own + slot.replicas - 1 })] as const;
        });
      }),
    );
    const all = ports.map((entry) => ({
      ...entry,
      published: numbers.get(entry) ?? entry.published,
    }));
    return `  ${JSON.stringify(name)}:\n    ports: !override ${JSON.stringify(all)}\n`;
  });
  return lines.length > 0 ? `services:\n${lines.join("")}` : "";
}
