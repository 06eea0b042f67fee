// A container that crashes is reported as waiting, running and terminated in turn. It is in a loop
// throughout, and out of it once it has stayed up for some minutes.

import { type JsonObject, objectAt } from "../json";
import { TIMINGS } from "../timings";
import { containersIn } from "./health";
import type { CrashLoop } from "./schema";

export const CRASH_LOOP = "CrashLoopBackOff";

const LEAST_RESTARTS = 2;

export function crashLoopOf(
  status: JsonObject,
  known: CrashLoop | undefined,
  now: number,
): CrashLoop | undefined {
  const [worst] = containersIn(status)
    .map((container) => ({ container, until: loopsUntil(container, known !== undefined, now) }))
    .filter(({ until }) => until > now)
    .sort((a, b) => b.until - a.until);
  if (!worst) return undefined;
  const until = Number.isFinite(worst.until) ? worst.until : undefined;
  return { since: known?.since ?? now, until, exit: exitOf(worst.container) ?? known?.exit };
}

function loopsUntil(container: JsonObject, wasLooping: boolean, now: number): number {
  const [state, last] = [
    objectAt(container, "state"),
    objectAt(container, "lastState", "terminated"),
  ];
  if (objectAt(state, "waiting").reason === CRASH_LOOP) return Number.POSITIVE_INFINITY;
  const ended = objectAt(state, "terminated");
  // An init container that has at last done its work is ready.
  const isDone = ended.exitCode === 0 && container.ready === true;
  if (isDone || !(Number(container.restartCount) >= (wasLooping ? 1 : LEAST_RESTARTS))) return 0;
  const run = state.terminated ? ended : last;
  // Such as a container that its host's reboots have restarted.
  if (timeOf(run.finishedAt) - timeOf(run.startedAt) > TIMINGS.crashLoop) return 0;
  const told = timeOf(objectAt(state, "running").startedAt ?? run.finishedAt);
  const at = Number.isNaN(told) || (wasLooping && container.ready !== true) ? now : told;
  return Math.min(at, now) + TIMINGS.crashLoop;
}

function timeOf(text: unknown): number {
  return Date.parse(`${text}`);
}

/** Such as `OOMKilled (exit code 137)`. */
function exitOf(container: JsonObject): string | undefined {
  const { reason, exitCode } = ["state", "lastState"]
    .map((key) => objectAt(container, key, "terminated"))
    .reduce((now, before) => (Object.keys(now).length > 0 ? now : before));
  const code = Number.isInteger(exitCode) ? `exit code ${exitCode}` : undefined;
  if (typeof reason !== "string" || /^(Error|Completed)$/.test(reason)) return code;
  return `${reason.slice(0, 64)}${code ? ` (${code})` : ""}`;
}
