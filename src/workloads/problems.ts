import type { Finding } from "../core/fleet/problems";
import type { ProblemReason } from "../core/fleet/reasons";
import { keyOf } from "../core/pod/record";
import { plural } from "../core/text";
import type { StoredWorkload } from "../protocol/schemas";
import { desiredOf, rolloutOf } from "../protocol/wording";

/** The worst one, since the others would have the same cause. */
export function problemOf(workload: StoredWorkload): Finding | undefined {
  const { kind, metadata, status } = workload;
  const [available, progressing, failure] = ["Available", "Progressing", "ReplicaFailure"].map(
    (name) => status.conditions.find(({ type }) => type === name),
  );
  if (!available || !progressing) return undefined;
  const { namespace, name } = metadata;
  const look = `portledger describe workload ${keyOf(metadata)}`;
  const found = (reason: ProblemReason, since: string, what: string, advice: string): Finding => ({
    ...{ reason, object: { kind: "Workload", namespace, name }, since },
    ...{ message: `${kind} ${keyOf(metadata)} ${what}`, advice },
  });
  const desired = desiredOf(workload);
  const { word, overdue } = rolloutOf(workload);
  const mend =
    status.replicas === 0
      ? `compare what it asks for (portledger get workloads ${name} -n ${namespace} -o yaml) with portledger get nodes -o wide`
      : `see its replicas with ${look}; if a change has caused it, run portledger rollout undo ${keyOf(metadata)}`;
  if (kind === "DaemonSet" && desired === 0)
    return found(
      "WorkloadMatchesNoNode",
      progressing.lastTransitionTime,
      "matches no node, so it runs nowhere",
      "check its nodeSelector, affinity and tolerations against portledger get nodes -o wide",
    );
  const why = failure?.message ?? progressing.message.replace(/^[^;]*(; |$)/, "");
  const isShort = available.status === "False" && (failure || overdue);
  if ((desired > 0 && status.availableReplicas === 0) || isShort)
    return found(
      "WorkloadUnavailable",
      (available.status === "False" ? available : (failure ?? progressing)).lastTransitionTime,
      `has ${status.availableReplicas} of ${plural(desired, "replica")} available${word === "Stuck" ? ", and is stuck" : ""}${why && `: ${why}`}`,
      mend,
    );
  const { lastTransitionTime: since } = failure ?? progressing;
  if (word === "Stuck")
    return found("WorkloadStuck", since, `is stuck: ${progressing.message}`, mend);
  return failure && found("WorkloadFailing", since, `is in trouble: ${failure.message}`, mend);
}
