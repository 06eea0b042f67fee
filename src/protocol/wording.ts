// How the CLI and the dashboard word a node's and a holder's state.

import { type ProblemReason, SEVERITIES } from "../core/fleet/reasons";
import { CRASH_LOOP } from "../core/pod/crash-loop";
import { containersIn, type Health, healthOf } from "../core/pod/health";
import { CONTAINER, CONTAINER_ENGINE, originOf } from "../core/pod/origin";
import type { Labels } from "../core/selectors";
import type { Holder } from "../core/values";
import type { StoredNode, StoredPod, StoredWorkload } from "./schemas";

const WORDS: Partial<Record<ProblemReason, string>> = {
  HostWarning: "Warning",
  WorkloadMatchesNoNode: "NoNodes",
  KubernetesGuardBroken: "",
  ReporterStale: "",
};

function wordsFor(problems: readonly ProblemReason[] = []): string[] {
  return problems
    .map((each) => WORDS[each] ?? each.replace(/^(Node|Workload)/, ""))
    .filter(Boolean);
}

/** `Ready` comes first, if it can take pods and is heard. */
export function statusOfNode({ spec, status }: StoredNode): string[] {
  const { problems = [], reporters = [], silent } = status;
  const stale = reporters.filter(
    ({ name, stale }) => stale && !(silent && originOf(name).speaksForHost),
  );
  const isDown = (reason: ProblemReason): boolean =>
    SEVERITIES[reason] === "critical" || reason === "NodeQuarantined" || reason === "ReporterStale";
  const cordon = spec.drain ? ["Cordoned", "Draining"] : ["Cordoned"];
  return [
    ...(spec.unschedulable ? cordon : problems.some(isDown) ? [] : ["Ready"]),
    ...wordsFor(problems),
    ...stale.map(({ name }) => `Stale(${name})`),
  ];
}

export function statusOfWorkload(workload: StoredWorkload): string[] {
  const [{ word }, words] = [rolloutOf(workload), wordsFor(workload.status.problems)];
  if (word === "Stuck" || words.length === 0) return [word];
  return word === "Complete" ? words : [word, ...words];
}

/** How many replicas a workload should have. */
export function desiredOf({ spec, status }: StoredWorkload): number {
  return status.desiredNumberScheduled ?? spec.replicas ?? 0;
}

/** How its rollout stands, in a word and in a sentence. */
export function rolloutOf({ metadata, status }: StoredWorkload): {
  word: "Complete" | "Unconfirmed" | "Progressing" | "Paused" | "Stuck";
  message: string;
  overdue?: boolean;
} {
  const [progress, failure] = ["Progressing", "ReplicaFailure"].map((name) =>
    status.conditions.find(({ type }) => type === name),
  );
  if (!progress || status.observedGeneration < metadata.generation)
    return { word: "Progressing", message: "the change has yet to be taken up" };
  const { message } = progress;
  if (progress.reason === "NewReplicaSetAvailable")
    return { word: status.unconfirmedReplicas ? "Unconfirmed" : "Complete", message };
  if (progress.status === "Unknown") return { word: "Paused", message };
  const overdue = progress.status === "False";
  return { word: overdue || failure ? "Stuck" : "Progressing", message, overdue };
}

/** Of a pod that its host has told of: whether it is ready, how often it has restarted, and why it waits. */
export function faringOf({ status }: StoredPod): Partial<Health> {
  const told = status.state === "Running" || status.state === "Terminating";
  // A cluster tells of a pod's containers only if they are in trouble.
  if (!told || (originOf(status.source).ownNames && !containersIn(status)[0])) return {};
  return { ...healthOf(status), ...(status.crashLoop && { waiting: CRASH_LOOP }) };
}

export type Labelled = { metadata: { labels?: Labels | null } };

export function labelsOf({ metadata }: Labelled): Labels {
  return metadata.labels ?? {};
}

export function labelTexts(node: StoredNode): string[] {
  return Object.entries(labelsOf(node)).map(([key, value]) => `${key}=${value}`);
}

export function holderKind({ kind, source, process }: Holder): string {
  if (source === CONTAINER_ENGINE || process?.startsWith(CONTAINER)) return "Container";
  return kind === "Listener" ? "Process" : kind;
}

const UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["m", 60],
] as const;

export function age(time: string | undefined, now: number): string {
  if (!time) return "";
  const seconds = Math.max(0, Math.floor((now - Date.parse(time)) / 1000));
  const [unit, size] = UNITS.find(([, each]) => seconds >= 2 * each) ?? ["s", 1];
  return `${Math.floor(seconds / size)}${unit}`;
}

export function pairs(record: object | null | undefined): string {
  return Object.entries(record ?? {})
    .map(([key, value]) => `${key}=${value}`)
    .join(",");
}
