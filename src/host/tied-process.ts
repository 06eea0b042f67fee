import { type ChildProcess, type StdioOptions, spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import { ifPossible, UsageError } from "./errors";

export interface TiedProcess {
  child: ChildProcess;
  /** Signals the program and whatever it has started. */
  signal: (name: NodeJS.Signals) => void;
  /** Its exit code, or 128 plus the signal that ended it. What it has started may still run. */
  exited: Promise<number>;
}

/**
 * Starts a program in a process group that cannot outlive this process, even if this one is
 * killed: a watchdog in the group waits on a pipe from here, and kills the group when it closes.
 * In that case it also removes the folder `removeAfter`.
 */
export function spawnTied(
  command: readonly string[],
  stdio: Exclude<StdioOptions, string>,
  env: NodeJS.ProcessEnv,
  removeAfter = "",
): TiedProcess {
  if (process.platform === "win32")
    throw new UsageError("this command needs Linux or macOS; on Windows, use WSL");
  const pipe = stdio.length;
  // A socket that the watchdog kept open could not be bound again as soon as the program has ended.
  const closed = stdio.slice(3).map((_, index) => `${index + 3}<&-`);
  const script = `
    portledger_folder=$1; shift
    ( exec ${closed.join(" ")}; trap '' HUP INT QUIT TERM USR1 USR2
      (read _ <&${pipe}; [ -z "$portledger_folder" ] || { kill -9 $$; rm -rf "$portledger_folder"; }; kill -9 -$$) >/dev/null 2>&1 & )
    exec "$@" ${pipe}<&-`;
  const child = spawn("/bin/sh", ["-c", script, "portledger", removeAfter, ...command], {
    stdio: [...stdio, "pipe"],
    env,
    detached: true,
  });
  const signal = (name: NodeJS.Signals): void => {
    // The group may have ended already.
    ifPossible(() => child.pid && process.kill(-child.pid, name));
  };
  return { child, signal, exited: exitOf(child) };
}

export async function exitOf(child: ChildProcess): Promise<number> {
  const [code, signal] = await once(child, "exit");
  return code ?? exitCodeOf(signal);
}

export function exitCodeOf(signal: NodeJS.Signals): number {
  return 128 + constants.signals[signal];
}
