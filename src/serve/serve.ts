import { mkdirSync, rmSync } from "node:fs";
import type { AddressInfo, Server } from "node:net";
import { resolve } from "node:path";
import { Client } from "../client/client";
import { sleep } from "../client/time";
import { EXIT, UsageError } from "../host/errors";
import { fetchTrusting } from "../host/fetch";
import { interruption } from "../host/interruption";
import { listen, localAuthorityOf } from "../host/listen";
import { announce } from "../host/local-service";
import { thisRelease } from "../host/private-service";
import { print } from "../host/terminal";
import { exitCodeOf } from "../host/tied-process";
import { checkTls, type TlsFiles } from "../host/tls";
import { type ClusterFlags, type ClusterSettings, checkCluster } from "./cluster";
import {
  COPIES_FOLDER,
  enterFolder,
  hideFromGit,
  OBJECTS_FOLDER,
  removeEmptyLedgers,
} from "./data-folder";
import { type ForwardedLog, forwardLog } from "./forward-log";
import { endWhenIdle } from "./idle";
import { lockWorkingDirectory } from "./lock";
import { notReadyServer } from "./not-ready";
import { adminToken, checkAlarmFiles, checkDescriptorLimit, checkGivenTokens } from "./preflight";
import { keepReserve } from "./reserve";
import { namesToCertify, type TlsFlags } from "./tls-flags";
import { welcome } from "./welcome";
import { startWorkerd, type Workerd, workerdBinary } from "./workerd";

interface ServeOptions extends ClusterFlags, TlsFlags {
  port: number;
  host: string;
  data: string;
  /** A command has started it, and it ends when idle. */
  private?: boolean;
}

/** Open watches never finish by themselves, and whatever was acknowledged is stored. */
const DRAIN_MS = 3_000;
const JOIN_MS = 15_000;
const REJOIN_PAUSE_MS = 1_000;

export async function serve(options: ServeOptions): Promise<number> {
  workerdBinary();
  checkDescriptorLimit();
  checkGivenTokens();
  const given = checkTls(options.tlsCert, options.tlsKey);
  const names = await namesToCertify(options.host, options);
  const cluster = await checkCluster(options);
  const folder = enterFolder(resolve(options.data), cluster !== undefined);
  const lock = await lockWorkingDirectory();
  if (!lock)
    throw new UsageError(
      `the data folder ${folder} is locked: it is in use by another portledger serve; stop that one, or pass another --data`,
    );
  const log = forwardLog();
  let withdraw = (): void => {};
  try {
    hideFromGit();
    const token = adminToken();
    const tls = names ? await (await import("./authority")).ownCertificate(names) : given;
    const { PORTLEDGER_PREVIOUS_ADMIN_TOKEN } = process.env;
    const env = {
      ...cluster?.env,
      PORTLEDGER_ADMIN_TOKEN: token.value,
      PORTLEDGER_PREVIOUS_ADMIN_TOKEN,
    };
    const stopping = interruption();
    const run: Run = {
      ...{ host: options.host, port: options.port, tls, log, stopping },
      start(listener) {
        const objectsFolder = cluster ? COPIES_FOLDER : OBJECTS_FOLDER;
        const workerd = startWorkerd({
          folder,
          objectsFolder,
          listener,
          lock: lock.socket,
          env: { ...env, PORTLEDGER_STARTED_AT: `${Date.now()}` },
          tls,
          clusterFlags: cluster?.flags,
        });
        log.follow(workerd.output);
        const stop = (): void => {
          workerd.signal("SIGTERM");
          setTimeout(() => workerd.signal("SIGKILL"), (cluster?.stopMs ?? 0) + DRAIN_MS).unref();
        };
        if (stopping.aborted) stop();
        stopping.addEventListener("abort", stop);
        void workerd.exited.then(() => stopping.removeEventListener("abort", stop));
        return workerd;
      },
      onReady(address) {
        const url = `${tls ? "https" : "http"}://${localAuthorityOf(address)}`;
        const release = options.private ? thisRelease() : undefined;
        withdraw = announce({ url, tokenFile: token.file, authority: tls?.authority, release });
        if (release)
          return endWhenIdle(
            new Client({ url, token: token.value, fetch: fetchTrusting() }),
            withdraw,
          );
        print(welcome(url, cluster?.bucket ?? folder, token.file, tls?.authority));
      },
    };
    await (cluster ? runInCluster(run, cluster) : runAlone(run));
    return EXIT.fine;
  } finally {
    withdraw();
    log.end();
    lock.release();
  }
}

interface Run extends Pick<ServeOptions, "host" | "port"> {
  tls: TlsFiles | undefined;
  log: ForwardedLog;
  stopping: AbortSignal;
  start(listener: Server): Workerd;
  onReady(address: AddressInfo): void;
}

async function runAlone({ host, port, log, stopping, start, onReady }: Run): Promise<void> {
  keepReserve(OBJECTS_FOLDER, log);
  checkAlarmFiles(OBJECTS_FOLDER);
  removeEmptyLedgers();
  const listener = await listen(host, port);
  const address = listener.address() as AddressInfo;
  const workerd = start(listener);
  listener.close();
  if (await workerd.ready) onReady(address);
  const code = await workerd.exited;
  if (!stopping.aborted)
    throw new UsageError(
      `workerd stopped unexpectedly, with exit code ${code}; if it speaks of SQLite, see "Damaged storage" in docs/operations.md`,
    );
}

/** workerd ends when it cannot renew its lease. It is then started again, until the bucket is back. */
async function runInCluster(
  { host, port, tls, log, stopping, start, onReady }: Run,
  { bucket }: ClusterSettings,
): Promise<void> {
  let listener = await listen(host, port, "--port", notReadyServer(tls));
  const address = listener.address() as AddressInfo;
  for (let hasJoined = false; !stopping.aborted; await sleep(REJOIN_PAUSE_MS, stopping)) {
    rmSync(COPIES_FOLDER, { recursive: true, force: true });
    mkdirSync(COPIES_FOLDER, { mode: 0o700 });
    const workerd = start(listener);
    const timer = setTimeout(() => workerd.signal("SIGKILL"), JOIN_MS);
    const joined = await workerd.ready.finally(() => clearTimeout(timer));
    if (joined) listener.close();
    if (joined && !hasJoined) onReady(address);
    hasJoined ||= joined;
    const code = await workerd.exited;
    if (stopping.aborted) return;
    if (!hasJoined) {
      rmSync(COPIES_FOLDER, { recursive: true, force: true });
      const why =
        code === exitCodeOf("SIGKILL") ? `no answer in ${JOIN_MS / 1000} s` : log.lastLine();
      throw new UsageError(
        `cannot use the bucket ${bucket} (${why}); check that it exists and can be reached, and check AWS_ENDPOINT_URL, AWS_REGION, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY`,
      );
    }
    if (!joined) continue;
    log.note(
      "error",
      "rejoining",
      `workerd has left the cluster, with exit code ${code}, and is started again`,
    );
    listener = await listen(host, address.port, "--port", notReadyServer(tls));
  }
}
