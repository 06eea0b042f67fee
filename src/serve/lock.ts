// Nothing in workerd stops two processes from using one data folder, and each would then decide
// alone. The lock is a listening Unix socket: it ends with its holder, however that ends.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, readdirSync, renameSync, rmSync } from "node:fs";
import { connect, createServer, type Server } from "node:net";
import { sleep } from "../client/time";
import { codeOf } from "../host/errors";

/** Relative, since a socket's path may be only about 100 bytes long. */
const FOLDER = "lock";
const ATTEMPTS = 12;

export interface Lock {
  socket: Server;
  release: () => void;
}

/**
 * Locks the working directory; undefined if another process has it. Each contender puts up a socket
 * of its own and then looks for others, so of two that start at once, at least one sees the other.
 */
export async function lockWorkingDirectory(): Promise<Lock | undefined> {
  mkdirSync(FOLDER, { recursive: true });
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const name = `${process.pid}-${randomUUID().slice(0, 8)}.sock`;
    const socket = createServer((connection) => connection.destroy()).listen(
      `${FOLDER}/${name}.new`,
    );
    await once(socket, "listening");
    // Under its real name only once it listens, so that it is never taken for a leftover.
    renameSync(`${FOLDER}/${name}.new`, `${FOLDER}/${name}`);
    const release = (): void => {
      rmSync(`${FOLDER}/${name}`, { force: true });
      socket.close();
    };
    const others = readdirSync(FOLDER).filter((other) => other !== name && other.endsWith(".sock"));
    if (!(await Promise.all(others.map(isHeld))).includes(true)) return { socket, release };
    release();
    await sleep(20 + Math.random() * 120);
  }
  return undefined;
}

async function isHeld(name: string): Promise<boolean> {
  const probe = connect(`${FOLDER}/${name}`);
  try {
    await once(probe, "connect");
    return true;
  } catch (error) {
    if (!["ECONNREFUSED", "ENOENT", "ENOTSOCK"].includes(`${codeOf(error)}`)) return true;
    rmSync(`${FOLDER}/${name}`, { force: true });
    return false;
  } finally {
    probe.destroy();
  }
}
