// How commands find a `serve` on this machine: each leaves a note of where it listens.
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { ifPossible } from "./errors";

export interface LocalService {
  pid: number;
  startedAt: number;
  url: string;
  /** Absent if the token came from the environment; it is then written nowhere. */
  tokenFile?: string;
  /** The file of its own certificate authority. */
  authority?: string;
}

export function stateFolder(): string {
  return join(process.env.XDG_STATE_HOME || join(homedir(), ".local", "state"), "portledger");
}

/** Returns a function that takes the note down. */
export function announce(service: LocalService): () => void {
  const note = join(stateFolder(), `serve-${service.pid}.json`);
  try {
    mkdirSync(stateFolder(), { recursive: true, mode: 0o700 });
    writeFileSync(note, JSON.stringify(service), { mode: 0o600 });
    // Clears the notes of crashed ones.
    localServices();
    return () => rmSync(note, { force: true });
  } catch {
    // A service account may have no home. The service runs all the same.
    return () => {};
  }
}

/** This user's running services, newest first. */
export function localServices(): LocalService[] {
  const folder = stateFolder();
  const notes = ifPossible(() => readdirSync(folder)) ?? [];
  return notes
    .filter((name) => /^serve-\d+\.json$/.test(name))
    .flatMap((name) => {
      const service = ifPossible(
        (): LocalService => JSON.parse(readFileSync(join(folder, name), "utf8")),
      );
      if (!service) return [];
      if (ifPossible(() => process.kill(service.pid, 0))) return [service];
      ifPossible(() => rmSync(join(folder, name)));
      return [];
    })
    .sort((a, b) => b.startedAt - a.startedAt);
}
