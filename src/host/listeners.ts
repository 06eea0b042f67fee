// This machine's open ports, under the names that their users know.

import { existsSync } from "node:fs";
import { homedir } from "node:os";
import type { HostReport } from "../client/client";
import type { Listener } from "../core/pod/holder";
import { CONTAINER } from "../core/pod/origin";
import { ANY_ADDRESS, isWildcard } from "../core/ports/claim";
import { canonicalAddress, protocol } from "../manifest/fields";
import { type Container, Engine, socketOf } from "./engine";
import { reasonOf } from "./errors";
import { identityOf } from "./files/read";
import { SocketTable } from "./sockets";

type Socket = NonNullable<HostReport["listeners"]>[number];

/** A container's socket belongs to a proxy, or is only a NAT rule. Either way it gets the container's name. */
export function withContainers(
  sockets: readonly Socket[],
  containers: readonly Container[],
): Socket[] {
  const keyOf = ({ protocol, hostIP, hostPort }: Socket): string => {
    const address = canonicalAddress(hostIP) ?? hostIP;
    return `${protocol} ${isWildcard(address) ? "*" : address} ${hostPort}`;
  };
  const published = containers.flatMap(({ name, pod, ports }) =>
    ports.map(({ protocol, hostIP, hostPort }) => ({
      protocol,
      hostIP,
      hostPort,
      process: CONTAINER + (pod ?? name),
    })),
  );
  const byKey = new Map(published.map((each) => [keyOf(each), each]));
  return [...sockets.filter((each) => !byKey.has(keyOf(each))), ...byKey.values()];
}

/** Where the commands `docker` and `podman` would look. None if that is another machine. */
function localEngines(): Engine[] {
  const { DOCKER_HOST, CONTAINER_HOST, XDG_RUNTIME_DIR = `${homedir()}/.docker/run` } = process.env;
  const named = [DOCKER_HOST, CONTAINER_HOST].flatMap((url) => url || []);
  const usual = ["/var/run", XDG_RUNTIME_DIR].flatMap((folder) => [
    `${folder}/docker.sock`,
    `${folder}/podman/podman.sock`,
  ]);
  const sockets =
    named.length > 0
      ? named.flatMap((url) => socketOf(url) ?? [])
      : usual.filter(existsSync).map(identityOf);
  return Array.from(new Set(sockets), (socket) => new Engine(socket));
}

/** All but those of the containers that are `own`. */
export async function localListeners(
  isOwn: (container: Container) => boolean,
): Promise<{ listeners: Listener[]; warnings: string[] }> {
  const warnings: string[] = [];
  const containers: Container[] = [];
  for (const engine of localEngines()) {
    await engine.containers().then(
      (found) => containers.push(...found),
      (error) =>
        warnings.push(
          `cannot read the containers at ${engine.socket}: ${reasonOf(error)}; their ports may go unnamed or unseen`,
        ),
    );
  }
  const own = new Set(containers.filter(isOwn).map(({ name, pod }) => CONTAINER + (pod ?? name)));
  const listeners = withContainers(await new SocketTable().listeners(), containers)
    .filter(({ process }) => !own.has(`${process}`))
    .map(({ protocol: written, hostIP, hostPort, process }) => ({
      socket: {
        protocol: protocol.parse(written),
        hostIP: canonicalAddress(hostIP) ?? ANY_ADDRESS,
        hostPort,
        count: 1,
      },
      process,
    }));
  return { listeners, warnings };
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
