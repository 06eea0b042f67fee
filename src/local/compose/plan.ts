// Which host ports a project's services will ask for.

import { groupBy } from "../../core/collections";
import { Location } from "../../core/location";
import { DEFAULT_POOL } from "../../core/node";
import type { Listener } from "../../core/pod/holder";
import { ANY_ADDRESS, describeRange, type PortRange, widthOf } from "../../core/ports/claim";
import { PortIndex } from "../../core/ports/port-index";
import { compareText } from "../../core/text";
import type { Claim } from "../../core/values";
import { podNameOf } from "../../manifest/compose/names";
import { readPort } from "../../manifest/compose/ports";
import type { Config, ConfigPort } from "./config";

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
  /** Set if it goes back to where it was moved before. */
  movedTo?: number;
  /** Set if it is to be picked: a pool's name, or a range. */
  pool?: string;
}

type Lane = Pick<Claim, "protocol" | "hostIP">;

export interface Service {
  name: string;
  podName: string;
  replicas: number;
  slots: Slot[];
}

export function servicesOf(config: Config, scales: ReadonlyMap<string, number>): Service[] {
  const podNames = new Set<string>();
  return Object.entries(config.services)
    .sort(([a], [b]) => compareText(a, b))
    .map(([name, written]) =>
      toService(name, podNameOf(name, podNames), written, scales.get(name)),
    );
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
    const address = (mapping.unaddressed && written.binding) || mapping.hostIP;
    const lane = { protocol: mapping.protocol, hostIP: onHost ? ANY_ADDRESS : address };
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
  return { name, podName, replicas, slots: replicas > 0 ? slots : [] };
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

export function rangeAt({ count, replicas }: Slot, first: number): PortRange {
  return { first, last: first + count * replicas - 1 };
}

export function isMovable({ kind, count, replicas }: Slot): boolean {
  return kind !== "host" && (count === 1 || replicas === 1);
}

/** The ports of the movable slots as they are written, as if a process had each of them open. */
export function asListeners(slots: readonly Slot[]): Listener[] {
  return slots
    .filter(isMovable)
    .flatMap((slot) => claimsOfSlot(slot, slot.published.first))
    .flatMap((claim) =>
      Array.from({ length: claim.count }, (_, at) => ({
        socket: { ...claim, hostPort: claim.hostPort + at, count: 1 },
      })),
    );
}

export interface Circumstances {
  remap: boolean;
  /** The ports in the file are the main checkout's: it takes them whenever it can, and a linked one never. */
  checkout: "main" | "linked" | "other";
  isTaken(claims: readonly Claim[]): boolean;
  /** Where it has been moved to, while the stack is up. */
  current(slot: Slot): number | undefined;
  /** Where it was on an earlier run. */
  remembered(slot: Slot): number | undefined;
}

/** Sets `movedTo` or `pool` of each slot that does not stay as it is written. */
export function choosePorts(
  slots: readonly Slot[],
  { remap, checkout, isTaken, current, remembered }: Circumstances,
): void {
  let own = new PortIndex<null>();
  const isFree = (slot: Slot, first: number): boolean => {
    const claims = claimsOfSlot(slot, first);
    return !isTaken(claims) && claims.every((claim) => own.conflicting(claim, 1).length === 0);
  };
  const choose = (slot: Slot): Pick<Slot, "movedTo" | "pool"> => {
    const { kind, published, replicas } = slot;
    const isWritten = (first: number): boolean =>
      first >= published.first && rangeAt(slot, first).last <= published.last;
    const mustLeave = remap && checkout === "linked";
    const ifFree = (first: number | undefined): number | undefined =>
      first !== undefined && isFree(slot, first) && !(mustLeave && isWritten(first))
        ? first
        : undefined;
    const starts = Array.from(
      { length: kind === "range" ? widthOf(published) : Number(replicas === 1) },
      (_, at) => published.first + at,
    );
    const fits = starts.some((first) => isWritten(first) && ifFree(first));
    const earlier = ifFree(remembered(slot));
    const returns =
      earlier && (isWritten(earlier) ? kind === "range" : remap && !(checkout === "main" && fits));
    const movedTo = ifFree(current(slot)) ?? (returns ? earlier : undefined);
    if (movedTo) return { movedTo };
    return {
      pool: remap && !fits ? DEFAULT_POOL : kind === "range" ? describeRange(published) : undefined,
    };
  };
  for (const [serial, slot] of slots.entries()) {
    const { movedTo, pool } = isMovable(slot) ? choose(slot) : {};
    Object.assign(slot, { movedTo, pool });
    if (!pool) own = own.with(serial, claimsOfSlot(slot, movedTo ?? slot.published.first), null);
  }
}

export function keyOfSlot({ service, name }: Slot): string {
  return `${service} ${name}`;
}

/** The port requests of one replica, counted from 1. The first holds the picks of all. */
export function requestsOf({ slots }: Service, replica: number): object[] {
  return slots.flatMap(
    ({ name, lanes, pool, movedTo, count, replicas, published }): object | object[] => {
      if ((pool || movedTo) && replica > 1) return [];
      if (!pool)
        return lanes.map(({ protocol, hostIP }, at) => ({
          name: `${name}-${at}`,
          protocols: [protocol],
          hostIP,
          hostPort: movedTo ?? published.first,
          count: movedTo ? count * replicas : count,
        }));
      const [hostIP, another] = new Set(lanes.map((lane) => lane.hostIP));
      return {
        name,
        protocols: [...new Set(lanes.map(({ protocol }) => protocol))],
        hostIP: another ? undefined : hostIP,
        pool,
        count: count * replicas,
      };
    },
  );
}
