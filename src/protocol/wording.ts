// How the CLI and the dashboard word a node's and a holder's state.

import { type Health, healthOf } from "../core/pod/health";
import { CONTAINER, CONTAINER_ENGINE, originOf } from "../core/pod/origin";
import type { Labels } from "../core/selectors";
import type { Holder } from "../core/values";
import type { StoredNode, StoredPod, StoredWorkload } from "./schemas";

export function conditionsOf({ spec, status }: StoredNode): string[] {
  const conditions = [
    spec.unschedulable && "Cordoned",
    spec.unschedulable && spec.drain && "Draining",
    status.quarantinedUntil && "Quarantined",
    status.behind && "Behind",
    status.silent && "Silent",
    // Of a silent host, that is said already.
    ...(status.reporters ?? []).map(
      ({ name, stale }) =>
        stale && !(status.silent && originOf(name).speaksForHost) && `Stale(${name})`,
    ),
  ];
  return conditions.filter((each) => typeof each === "string");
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
  return told && !originOf(status.source).ownNames ? healthOf(status) : {};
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
