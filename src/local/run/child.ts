// The command of `run`. It cannot outlive `run`, and what it leaves behind is ended with a word.

import { type ChildProcess, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { closeSync, openSync } from "node:fs";
import type { Writable } from "node:stream";
import { pollUntil, sleep } from "../../client/time";
import { ifPossible } from "../../host/errors";
import { processesWith } from "../../host/processes";
import { complain } from "../../host/terminal";
import { exitOf, spawnTied, type TiedProcess } from "../../host/tied-process";

const FORWARDED = ["SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2"] as const;
/** A terminal sends these to all of its foreground. */
const TYPED = ["SIGINT", "SIGQUIT"] as const;
/** A wrapper such as npm may end a moment before its server does. */
const STRAGGLER_MS = 1_000;

export type Child = Pick<TiedProcess, "signal" | "exited">;

export function startChild(command: readonly string[], env: NodeJS.ProcessEnv): Child {
  // All that the command starts inherits it, and can be found by it.
  const mark = `PORTLEDGER_RUN=${randomUUID()}`;
  const marked = ["/bin/sh", "-c", 'export "$1"; shift; exec "$@"', "portledger", mark, ...command];
  const hasTerminal = ifPossible(() => closeSync(openSync("/dev/tty", "r")) ?? true);
  // The command may be seen running before its handlers are in place. A signal then waits for them.
  for (const name of [...FORWARDED, ...TYPED]) process.on(name, () => {});
  const { child, signal, exited } = hasTerminal
    ? onTerminal(marked, env, mark)
    : inOwnGroup(marked, env);
  for (const name of FORWARDED) process.on(name, () => signal(name));
  const left = (): number[] => processesWith(mark, hasTerminal ? process.pid : (child.pid ?? 0));
  const areGone = (): Promise<boolean> =>
    pollUntil(async (isLate) => left().length === 0 || (isLate ? false : undefined), {
      timeoutMs: STRAGGLER_MS,
      pauseMs: 25,
    });
  const cleanUp = async (): Promise<void> => {
    if (!(await areGone())) {
      complain(
        "warning",
        `the command has ended, so what it left in the background is stopped (pid ${left().join(", ")}); keep it in the foreground`,
      );
      signal("SIGTERM");
      await areGone();
    }
    signal("SIGKILL");
    (child.stdio[3] as Writable).on("error", () => {}).end("\n");
  };
  return { signal, exited: exited.finally(cleanUp) };
}

function inOwnGroup(command: readonly string[], env: NodeJS.ProcessEnv): TiedProcess {
  const tied = spawnTied(command, ["inherit", "inherit", "inherit"], env);
  for (const name of [...TYPED, "SIGWINCH"] as const) process.on(name, () => tied.signal(name));
  // Suspended, this process could neither renew nor stop the command.
  process.on("SIGTSTP", () => {});
  return tied;
}

/** It stays in this process's group, since a group of its own would lose the terminal. */
function onTerminal(command: readonly string[], env: NodeJS.ProcessEnv, mark: string): TiedProcess {
  const watchdog = `( trap '' HUP INT QUIT TERM TSTP
    (read _ <&3 || kill -9 $$ $(grep -lsa ${mark} /proc/[0-9]*/environ | cut -d/ -f3)) >/dev/null 2>&1 & )
    exec "$@" 3<&-`;
  const child = spawn("/bin/sh", ["-c", watchdog, "portledger", ...command], {
    stdio: ["inherit", "inherit", "inherit", "pipe"],
    env,
  });
  const signal = (name: NodeJS.Signals): void => {
    child.kill(name);
    for (const pid of processesWith(mark, process.pid))
      if (pid !== child.pid) ifPossible(() => process.kill(pid, name));
  };
  forwardUnlessTyped(signal);
  return { child, signal, exited: exitOf(child) };
}

/** A second Ctrl-C means more than one, so it must not be passed on. An idle bystander shows whether the whole group got it. */
function forwardUnlessTyped(signal: (name: NodeJS.Signals) => void): void {
  const startBystander = (): ChildProcess => {
    const started = spawn("/bin/sh", ["-c", "ulimit -c 0; read _"], {
      stdio: ["pipe", "ignore", "ignore"],
    });
    started.unref();
    return started;
  };
  let bystander = startBystander();
  for (const name of TYPED)
    process.on(name, async () => {
      await sleep(100);
      if (bystander.signalCode) bystander = startBystander();
      else signal(name);
    });
}
