// This machine's processes, from /proc, or from ps and lsof where there is none.

import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import { codeOf, ifPossible } from "./errors";

/** A pid alone may be another process's by tomorrow. */
export interface ProcessId {
  /** The host, and the namespace in which `pid` counts. */
  space: string;
  pid: number;
  started: string;
}

const HAS_PROC = existsSync("/proc/self/stat");

export function outputOf(program: string, ...args: string[]): string | undefined {
  // The same words in every language and time zone.
  const env = { PATH: process.env.PATH, LC_ALL: "C", TZ: "UTC" };
  const { stdout, error } = spawnSync(program, args, { encoding: "utf8", env, maxBuffer: 2 ** 28 });
  return error ? undefined : stdout;
}

function read(path: string): string | undefined {
  return ifPossible(() => readFileSync(`/proc/${path}`, "utf8"));
}

/** The fields of /proc/PID/stat from the third on. The name before them may have any character. */
function statOf(pid: number): string[] {
  return (
    read(`${pid}/stat`)
      ?.replace(/^.*\) /s, "")
      .split(" ") ?? []
  );
}

/** Undefined if it has ended. */
function startOf(pid: number): string | undefined {
  if (!HAS_PROC) return outputOf("ps", "-o", "lstart=", "-p", `${pid}`)?.trim() || undefined;
  const { 0: state, 19: ticks } = statOf(pid);
  return ticks && state !== "Z"
    ? `${read("sys/kernel/random/boot_id")?.trim()} ${ticks}`
    : undefined;
}

let own: ProcessId | undefined;

export function thisProcess(): ProcessId {
  own ??= {
    space: `${hostname()} ${ifPossible(() => readlinkSync("/proc/self/ns/pid")) ?? ""}`,
    pid: process.pid,
    started: startOf(process.pid) ?? "",
  };
  return own;
}

/** False where that cannot be seen from here. */
export function hasEnded({ space, pid, started }: ProcessId): boolean {
  if (space !== thisProcess().space) return false;
  const now = startOf(pid);
  // Another user's processes may be hidden.
  return now === undefined ? !exists(pid) || statOf(pid)[0] === "Z" : now !== started;
}

export function isOfThisBoot({ started }: ProcessId): boolean {
  return !HAS_PROC || started.split(" ")[0] === thisProcess().started.split(" ")[0];
}

function exists(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === "EPERM";
  }
}

export function commandOf(pid: number): string | undefined {
  const text = HAS_PROC ? read(`${pid}/cmdline`) : outputOf("ps", "-o", "command=", "-p", `${pid}`);
  return text?.replaceAll("\0", " ").trim() || undefined;
}

export function folderOf(pid: number): string | undefined {
  if (HAS_PROC) return ifPossible(() => readlinkSync(`/proc/${pid}/cwd`));
  return /^n(\/.*)/m.exec(outputOf("lsof", "-a", "-p", `${pid}`, "-d", "cwd", "-Fn") ?? "")?.[1];
}

/** Those in the process group of `leader` that have inherited `variable`, which is `NAME=VALUE`. */
export function processesWith(variable: string, leader: number): number[] {
  if (!HAS_PROC) {
    const rows = (outputOf("ps", "-AEww", "-o", "pid=,pgid=,command=") ?? "")
      .split("\n")
      .map((row) => row.trim().split(/\s+/));
    const group = rows.find(([pid]) => pid === `${leader}`)?.[1] ?? `${leader}`;
    return rows.flatMap((row) =>
      row[1] === group && row.includes(variable) ? Number(row[0]) : [],
    );
  }
  const group = statOf(leader)[2] ?? `${leader}`;
  return readdirSync("/proc")
    .map(Number)
    .filter(
      (pid) =>
        pid && statOf(pid)[2] === group && read(`${pid}/environ`)?.split("\0").includes(variable),
    );
}
