// This machine's open ports, under the names that their users know.

import { existsSync } from "node:fs";
import type { Listener } from "../core/pod/holder";
import { CONTAINER } from "../core/pod/origin";
import { ANY_ADDRESS, isWildcard } from "../core/ports/claim";
import type { Claim } from "../core/values";
import { canonicalAddress, protocol } from "../manifest/fields";
import { type Container, Engine } from "./engine";
import { localSockets } from "./engine-address";
import { reasonOf } from "./errors";
import { identityOf } from "./files/read";
import { type OpenSocket, SocketTable } from "./sockets";

export interface LocalListener extends Listener {
  pid?: number;
  container?: Container;
}

/** An engine that hangs must not hold up a command that has no business with it. */
const PATIENCE_MS = 3_000;

export interface Engines {
  containers: Container[];
  /** The sockets of those that have answered. */
  read: Set<string>;
  warnings: string[];
}

/** A container's socket belongs to a proxy, or is only a NAT rule. Either way it gets the container's name. */
export function withContainers(
  sockets: readonly OpenSocket[],
  containers: readonly Container[],
): LocalListener[] {
  const keyOf = ({ socket: { protocol, hostIP, hostPort } }: Listener): string =>
    `${protocol} ${isWildcard(hostIP) ? "*" : hostIP} ${hostPort}`;
  const published = containers
    .filter(({ keepsPorts }) => keepsPorts)
    .flatMap((container) =>
      container.ports.map((socket) => ({
        socket,
        process: CONTAINER + (container.pod ?? container.name),
        container,
      })),
    );
  const byKey = new Map(published.map((each) => [keyOf(each), each]));
  const open = sockets.map(({ pid, process, ...socket }) => ({
    socket: toClaim(socket),
    pid,
    process,
  }));
  return [...open.filter((each) => !byKey.has(keyOf(each))), ...byKey.values()];
}

function toClaim({ protocol: written, hostIP, hostPort }: OpenSocket): Claim {
  return {
    protocol: protocol.parse(written),
    hostIP: canonicalAddress(hostIP) ?? ANY_ADDRESS,
    hostPort,
    count: 1,
  };
}

export function toReported({
  socket: { protocol, hostIP, hostPort },
  process,
}: Listener): OpenSocket {
  return { protocol, hostIP, hostPort, process };
}

/** This machine's engines, and those at the sockets `more`. */
export async function readEngines(more: readonly string[] = []): Promise<Engines> {
  const engines: Engines = { containers: [], read: new Set(), warnings: [] };
  const read = async (socket: string): Promise<void> => {
    try {
      engines.containers.push(...(await new Engine(socket, PATIENCE_MS).containers()));
      engines.read.add(socket);
    } catch (error) {
      engines.warnings.push(
        `cannot read the containers at ${socket}: ${reasonOf(error)}; their ports may go unnamed or unseen`,
      );
    }
  };
  await Promise.all([...new Set([...localSockets(), ...more])].map(read));
  return engines;
}

/** Finding a socket's process is slow, so it is done only for those that are `named`. */
export async function localListeners(
  containers: readonly Container[],
  named?: (socket: Claim) => boolean,
): Promise<LocalListener[]> {
  const sockets = await new SocketTable().listeners(named && ((each) => named(toClaim(each))));
  return withContainers(sockets, containers);
}

/** Whether a project that was started in `other` belongs to another checkout, which still exists. */
export function isElsewhere(other: string | undefined, folder: string | undefined): boolean {
  return (
    other !== undefined &&
    folder !== undefined &&
    existsSync(other) &&
    identityOf(other) !== identityOf(folder)
  );
}
