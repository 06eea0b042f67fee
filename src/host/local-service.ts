// How commands find a `serve` on this machine: each leaves a note of where it listens.

import { rmSync } from "node:fs";
import { ifPossible } from "./errors";
import { hasEnded, type ProcessId, thisProcess } from "./processes";
import { listState, readState, statePath, writeState } from "./state";

export interface LocalService {
  pid: number;
  process?: ProcessId;
  startedAt: number;
  url: string;
  /** Absent if the token came from the environment; it is then written nowhere. */
  tokenFile?: string;
  /** The file of its own certificate authority. */
  authority?: string;
  /** Only of the private service: the release that it runs. */
  release?: string;
}

export function noteOf(pid: number): string {
  return statePath(`serve-${pid}.json`);
}

/** Returns a function that takes the note down. */
export function announce(service: Omit<LocalService, "pid" | "startedAt">): () => void {
  const { pid } = process;
  // A service account may have no home. The service runs all the same.
  ifPossible(() =>
    writeState(noteOf(pid), { ...service, pid, process: thisProcess(), startedAt: Date.now() }),
  );
  // Clears the notes of crashed ones.
  localServices();
  return () => ifPossible(() => rmSync(noteOf(pid)));
}

/** This user's running services, newest first. The private one counts only if it is alone. */
export function localServices(): LocalService[] {
  const running = listState()
    .filter((name) => /^serve-\d+\.json$/.test(name))
    .flatMap((name) => {
      const service = readState<LocalService>(statePath(name));
      if (!service) return [];
      const isGone = service.process
        ? hasEnded(service.process)
        : !ifPossible(() => process.kill(service.pid, 0));
      if (isGone) ifPossible(() => rmSync(statePath(name)));
      return isGone ? [] : service;
    })
    .sort((a, b) => b.startedAt - a.startedAt);
  return running.some(({ release }) => !release)
    ? running.filter(({ release }) => !release)
    : running;
}
