import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { createRequire } from "node:module";
import type { AddressInfo, Server } from "node:net";
import { resolve } from "node:path";
import type { Readable } from "node:stream";
import { fileURLToPath } from "node:url";
import { interruption } from "../interruption";
import { announce } from "../local-service";
import { EXIT, print, reasonOf, UsageError } from "../terminal";
import { spawnTied, type TiedProcess } from "../tied-process";
import { forwardLog } from "./forward-log";
import { lockWorkingDirectory } from "./lock";
import { adminToken, checkAlarmFiles, checkDescriptorLimit, listen } from "./preflight";
import { checkTls, linkTls, type TlsFiles } from "./tls";
import { welcome } from "./welcome";

interface ServeOptions {
  port: number;
  host: string;
  data: string;
  tlsCert?: string;
  tlsKey?: string;
}

/** The layout of `wrangler dev --persist-to`, so that either can open the other's data. */
const OBJECTS_FOLDER = "v3/do";

/** Open watches never finish by themselves, and whatever was acknowledged is on disk. */
const DRAIN_MS = 3_000;

export async function serve(options: ServeOptions): Promise<number> {
  checkDescriptorLimit();
  const tls = checkTls(options.tlsCert, options.tlsKey);
  const folder = resolve(options.data);
  try {
    mkdirSync(resolve(folder, OBJECTS_FOLDER), { recursive: true, mode: 0o700 });
    process.chdir(folder);
  } catch (error) {
    throw new UsageError(`cannot use ${folder} as the data folder: ${reasonOf(error)}`);
  }
  const lock = await lockWorkingDirectory();
  if (!lock)
    throw new UsageError(
      `the data folder ${folder} is locked: it is in use by another portledger serve; stop that one, or pass another --data`,
    );
  try {
    checkAlarmFiles(OBJECTS_FOLDER);
    const token = adminToken();
    const listener = await listen(options.host, options.port);
    const url = urlOf(tls ? "https" : "http", listener.address() as AddressInfo);
    const workerd = startWorkerd(listener, lock.socket, token.value, tls);
    listener.close();
    const endLog = forwardLog(...(workerd.child.stdio.slice(1, CONTROL_FD) as Readable[]));
    const stopping = interruption();
    stopping.addEventListener("abort", () => {
      workerd.signal("SIGTERM");
      setTimeout(() => workerd.signal("SIGKILL"), DRAIN_MS).unref();
    });

    let withdraw = (): void => {};
    const control = workerd.child.stdio[CONTROL_FD] as Readable;
    if (await Promise.race([once(control, "data"), workerd.exited.then(() => false)])) {
      withdraw = announce({ pid: process.pid, startedAt: Date.now(), url, tokenFile: token.file });
      print(welcome(url, folder, token.file));
    }
    const code = await workerd.exited;
    withdraw();
    endLog();
    if (!stopping.aborted)
      throw new UsageError(
        `workerd stopped unexpectedly, with exit code ${code}; if it speaks of SQLite, see "Damaged storage" in docs/operations.md`,
      );
    return EXIT.fine;
  } finally {
    lock.release();
  }
}

const CONTROL_FD = 3;
const LISTENER_FD = 4;

/** workerd inherits the lock, which therefore lasts for as long as anything can write. */
function startWorkerd(
  listener: Server,
  lock: Server,
  token: string,
  tls: TlsFiles | undefined,
): TiedProcess {
  const binary: string = createRequire(import.meta.url)("workerd").default;
  const config = fileURLToPath(
    new URL(tls ? "workerd-tls.capnp" : "workerd.capnp", import.meta.url),
  );
  const flags = [
    `--control-fd=${CONTROL_FD}`,
    `--socket-fd=http=${LISTENER_FD}`,
    `--directory-path=data=${OBJECTS_FOLDER}`,
    ...(tls ? [`--import-path=${linkTls(tls)}`] : []),
  ];
  const { PATH, PORTLEDGER_PREVIOUS_ADMIN_TOKEN } = process.env;
  const sockets = [listener, lock].map(descriptorOf);
  return spawnTied(
    [binary, "serve", ...flags, config],
    ["ignore", "pipe", "pipe", "pipe", ...sockets],
    {
      PATH,
      PORTLEDGER_ADMIN_TOKEN: token,
      PORTLEDGER_PREVIOUS_ADMIN_TOKEN,
    },
  );
}

/** Node has no public way to a server's descriptor. */
function descriptorOf(server: Server): number {
  return Object(server)._handle.fd;
}

function urlOf(scheme: string, { address, port }: AddressInfo): string {
  const host = address === "0.0.0.0" || address === "::" ? "127.0.0.1" : address;
  return `${scheme}://${host.includes(":") ? `[${host}]` : host}:${port}`;
}
