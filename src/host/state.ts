// The user's state folder: small JSON files, and locks between commands.

import {
  linkSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { pollUntil } from "../client/time";
import { codeOf, ifPossible, reasonOf, UsageError } from "./errors";
import { hasEnded, type ProcessId, thisProcess } from "./processes";

const LOCK_MS = 30_000;

export function statePath(...parts: string[]): string {
  return resolve(
    process.env.XDG_STATE_HOME || join(homedir(), ".local", "state"),
    "portledger",
    ...parts,
  );
}

export function listState(...parts: string[]): string[] {
  return ifPossible(() => readdirSync(statePath(...parts))) ?? [];
}

export function readState<T>(file: string): T | undefined {
  return ifPossible(() => JSON.parse(readFileSync(file, "utf8")));
}

/** Whole or not at all, and for this user alone. */
export function writeState(file: string, content: string | object): void {
  const draft = `${file}.${process.pid}`;
  try {
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    writeFileSync(draft, typeof content === "string" ? content : JSON.stringify(content), {
      mode: 0o600,
    });
    renameSync(draft, file);
  } catch (error) {
    throw new UsageError(
      `cannot write ${file}: ${reasonOf(error)}; XDG_STATE_HOME names another place`,
    );
  }
}

/** Runs `work` while no other command does under this name. A lock ends with its holder. */
export async function withLock<T>(name: string, work: () => T | Promise<T>): Promise<T> {
  const lock = statePath(`${name}.lock`);
  const own = `${lock}-${process.pid}`;
  writeState(own, thisProcess());
  const take = async (isLate: boolean): Promise<true | undefined> => {
    try {
      linkSync(own, lock);
      return true;
    } catch (error) {
      if (codeOf(error) !== "EEXIST") throw error;
    }
    const holder = readState<ProcessId>(lock);
    if (holder && hasEnded(holder) && readState<ProcessId>(lock)?.pid === holder.pid)
      rmSync(lock, { force: true });
    else if (isLate)
      throw new UsageError(
        `process ${holder?.pid} keeps ${lock}; if it has ended, remove that file`,
      );
    return undefined;
  };
  await pollUntil(take, { timeoutMs: LOCK_MS, pauseMs: 20 }).finally(() => rmSync(own));
  try {
    return await work();
  } finally {
    rmSync(lock, { force: true });
  }
}
