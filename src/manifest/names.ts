import type { StatusError } from "../core/errors";
import { isFinished, keyOf } from "../core/pod/record";
import { suffixed, type Workload } from "../core/pod/workload";

/** Refuses one name twice, but lets a Deployment and a DaemonSet share one, as Kubernetes does. */
export function withDistinctNames(workloads: Workload[], facts: boolean): Workload[] {
  const seen = new Map<string, Workload>();
  const kindsByName = new Map<string, Set<string>>();
  for (const workload of workloads) {
    if (workload.generateName || (facts && isFinished(workload.phase))) continue;
    const kind = workload.replication === "none" ? "Pod" : workload.kind;
    const key = `${facts && workload.phase === "Running" ? "running " : ""}${kind} ${keyOf(workload)}`;
    const earlier = seen.get(key);
    if (earlier) throw repeatedName(workload, keyOf(workload), earlier);
    seen.set(key, workload);
    const kinds = kindsByName.get(keyOf(workload)) ?? new Set<string>();
    kindsByName.set(keyOf(workload), kinds.add(kind));
  }
  return workloads.map((workload) =>
    workload.replication !== "none" && (kindsByName.get(keyOf(workload))?.size ?? 0) > 1
      ? { ...workload, podName: suffixed(workload.name, workload.kind.toLowerCase()) }
      : workload,
  );
}

export function repeatedName(workload: Workload, name: string, earlier: Workload): StatusError {
  const where =
    workload.replication === "compose" ? workload.where : workload.where.at("metadata", "name");
  return where.invalid(
    `${name} is already in the input, at ${earlier.where.describe()}`,
    "FieldValueDuplicate",
  );
}
