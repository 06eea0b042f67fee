// The ports that each command last had in each checkout.

import { existsSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { digest } from "../../core/digest";
import type { Claim } from "../../core/values";
import { ifPossible } from "../../host/errors";
import { checkoutOf, upwardsFrom } from "../../host/git";
import { hasEnded, type ProcessId } from "../../host/processes";
import { listState, readState, statePath, writeState } from "../../host/state";

export interface Run {
  folder: string;
  command: string;
  ports: Claim[];
  process: ProcessId;
}

const MOST_REMEMBERED = 200;

/** A checkout's root, or the package within it: each app of a monorepo has an `npm run dev` of its own. */
export function homeOf(cwd: string): string {
  const root = checkoutOf(cwd)?.root;
  const isHome = (folder: string): boolean =>
    folder === root || existsSync(join(folder, "package.json"));
  return (root && upwardsFrom(cwd).find(isHome)) || cwd;
}

export function fileOfRun(...identity: unknown[]): string {
  return statePath("run", `${digest(JSON.stringify(identity))}.json`);
}

export function rememberedRuns(): [file: string, run: Run][] {
  return listState("run").flatMap((name): [string, Run][] => {
    const run = name.endsWith(".json") && readState<Run>(statePath("run", name));
    return run ? [[statePath("run", name), run]] : [];
  });
}

export function remember(file: string, run: Run): void {
  writeState(file, run);
  const files = listState("run").map((name) => statePath("run", name));
  if (files.length <= MOST_REMEMBERED) return;
  const age = (each: string): number => ifPossible(() => statSync(each).mtimeMs) ?? 0;
  const ended = rememberedRuns().flatMap(([each, { process }]) => (hasEnded(process) ? each : []));
  for (const old of ended.sort((a, b) => age(b) - age(a)).slice(MOST_REMEMBERED / 2))
    rmSync(old, { force: true });
}
