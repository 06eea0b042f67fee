// The service that commands for this machine start when there is no other: the same `serve`, on
// loopback, with its data in the state folder.

import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { closeSync, openSync, readFileSync, utimesSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { Client } from "../client/client";
import { pollUntil } from "../client/time";
import type { Fetch } from "../client/transport";
import { VERSION } from "../protocol/version";
import { connect } from "./connect";
import { codeOf, ifPossible, systemError, UsageError } from "./errors";
import { fetchTrusting } from "./fetch";
import { type LocalService, localServices, noteOf } from "./local-service";
import { hasEnded } from "./processes";
import { readState, statePath, withLock } from "./state";
import { tell } from "./terminal";

const START_MS = 20_000;
const bundled = (name: string): string => fileURLToPath(new URL(name, import.meta.url));

export interface Connection {
  client: Client;
  isPrivate: boolean;
}

/** By content, so that two installs of one release share a service. */
export function thisRelease(): string {
  return `${VERSION} ${createHash("sha1")
    .update(readFileSync(bundled("worker.js")))
    .digest("hex")}`;
}

export async function connectOrStart(): Promise<Connection> {
  if (process.env.PORTLEDGER_URL || localServices().some(({ release }) => !release))
    return { client: connect(), isPrivate: false };
  let service = await ensureRunning(() =>
    tell(
      `note: started a private service, which ends when idle; its data is in ${statePath("service")}`,
    ),
  );
  const { url } = service;
  const fetch = fetchTrusting();
  const send: Fetch = (address, init) => {
    // It stays up for as long as its note is touched.
    ifPossible(() => utimesSync(noteOf(service.pid), new Date(), new Date()));
    return fetch(address.replace(url, service.url), init);
  };
  const sendOrRestart: Fetch = async (address, init) => {
    // Another program may have its port by now, and must not get the token.
    if (service.process && hasEnded(service.process)) service = await ensureRunning();
    return send(address, init).catch(async (error) => {
      // Only a request that never arrived can be sent again here.
      if (codeOf(systemError(error).cause) !== "ECONNREFUSED") throw error;
      service = await ensureRunning(undefined, service);
      return send(address, init);
    });
  };
  const token = readFileSync(`${service.tokenFile}`, "utf8");
  return { client: new Client({ url, token, fetch: sendOrRestart }), isPrivate: true };
}

async function ensureRunning(onStart?: () => void, broken?: LocalService): Promise<LocalService> {
  const release = thisRelease();
  const find = (): LocalService | undefined => localServices().find((each) => each.release);
  const willDo = (service: LocalService | undefined): service is LocalService =>
    service !== undefined &&
    service.pid !== broken?.pid &&
    (service.release === release || isNewer(service));
  const running = find();
  if (willDo(running)) return running;
  return withLock("service", async () => {
    const earlier = find();
    if (willDo(earlier)) return earlier;
    if (earlier) await stop(earlier);
    const service = await start();
    onStart?.();
    return service;
  });
}

/** Its data may be of a format that this release cannot open. */
function isNewer({ release = "" }: LocalService): boolean {
  return `${release.split(" ")[0]}`.localeCompare(VERSION, "en", { numeric: true }) > 0;
}

async function stop({ pid, process: id }: LocalService): Promise<void> {
  ifPossible(() => process.kill(pid));
  await pollUntil(async (isLate) => isLate || !id || hasEnded(id) || undefined, {
    timeoutMs: START_MS,
    pauseMs: 20,
  });
}

async function start(): Promise<LocalService> {
  const [data, log] = [statePath("service"), statePath("service.log")];
  const output = openSync(log, "w", 0o600);
  const { PATH, PORTLEDGER_IDLE_SECONDS } = process.env;
  const child = spawn(
    process.execPath,
    [bundled("cli.js"), "serve", "--private", "--port", "0", "--data", data],
    {
      cwd: statePath(),
      env: { PATH, XDG_STATE_HOME: statePath(".."), PORTLEDGER_IDLE_SECONDS },
      stdio: ["ignore", output, output],
      detached: true,
    },
  );
  closeSync(output);
  child.unref();
  const look = async (isLate: boolean): Promise<LocalService | undefined> => {
    if (!isLate && child.exitCode === null && !child.signalCode)
      return readState(noteOf(child.pid ?? 0));
    child.kill();
    const why = readFileSync(log, "utf8")
      .trim()
      .split("\n")
      .at(-1)
      ?.replace(/^error: /, "");
    throw new UsageError(
      `the private service did not start: ${why || "it gave no answer"} (its log is ${log})`,
    );
  };
  return pollUntil(look, { timeoutMs: START_MS, pauseMs: 10 });
}
