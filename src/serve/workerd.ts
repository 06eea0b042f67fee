// Runs the Worker on bare workerd.

import { once } from "node:events";
import { mkdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import type { Server } from "node:net";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { fileURLToPath } from "node:url";
import { UsageError } from "../host/errors";
import { spawnTied, type TiedProcess } from "../host/tied-process";
import type { TlsFiles } from "../host/tls";
import { workerdConfig } from "./config";
import { handleOf } from "./handle";

export const WORKER_BUNDLE = fileURLToPath(new URL("worker.js", import.meta.url));

export interface Launch {
  /** Its configuration is written to `run` in here. */
  folder: string;
  objectsFolder: string;
  listener: Server;
  /** It inherits this, so the lock lasts for as long as anything can write. */
  lock?: Server;
  /** All of its environment. Secrets go here, since anyone can read a process's arguments. */
  env: NodeJS.ProcessEnv;
  tls?: TlsFiles;
  clusterFlags?: string[];
  /** A folder that is removed if this process ends first. */
  removeAfter?: string;
}

export interface Workerd extends TiedProcess {
  output: Readable[];
  /** False if it has ended instead. */
  ready: Promise<boolean>;
}

const CONTROL_FD = 3;
const LISTENER_FD = 4;

export function workerdBinary(): string {
  try {
    return createRequire(import.meta.url)("workerd").default;
  } catch {
    throw new UsageError(
      "the service needs the optional package workerd, which is not installed; install portledger again without --omit=optional",
    );
  }
}

export function startWorkerd({
  folder,
  objectsFolder,
  listener,
  lock,
  env,
  tls,
  clusterFlags,
  removeAfter,
}: Launch): Workerd {
  const run = join(folder, "run");
  rmSync(run, { recursive: true, force: true });
  mkdirSync(run);
  // Links, so that the key is not copied.
  const embedded = {
    "worker.js": WORKER_BUNDLE,
    ...(tls && { "tls.crt": tls.cert, "tls.key": tls.key }),
  };
  for (const [name, file] of Object.entries(embedded)) symlinkSync(file, join(run, name));
  const config = join(run, "config.capnp");
  writeFileSync(
    config,
    workerdConfig({ tls: tls !== undefined, cluster: clusterFlags !== undefined }),
  );

  const flags = [
    `--control-fd=${CONTROL_FD}`,
    `--socket-fd=http=${LISTENER_FD}`,
    `--directory-path=data=${objectsFolder}`,
    ...(clusterFlags ?? []),
  ];
  const sockets = [listener, lock].flatMap((server) => handleOf(server)?.fd ?? []);
  const workerd = spawnTied(
    [workerdBinary(), "serve", ...flags, config],
    ["ignore", "pipe", "pipe", "pipe", ...sockets],
    { PATH: process.env.PATH, ...env },
    removeAfter,
  );
  // For its watchdog, whose pipe would keep this process alive.
  void workerd.exited.then(() => workerd.signal("SIGKILL"));
  const [, stdout, stderr, control] = workerd.child.stdio as unknown as [
    null,
    Readable,
    Readable,
    Readable,
  ];
  const ready = Promise.race([
    once(control, "data").then(() => true),
    workerd.exited.then(() => false),
  ]);
  return { ...workerd, output: [stdout, stderr], ready };
}
