// Between a workload as it is written and as it is kept.

import { digest } from "../core/digest";
import type { Version } from "../core/fleet/schema";
import { at, canonicalJson, type JsonObject, objectAt, objectsIn } from "../core/json";
import { LIMITS } from "../core/limits";
import { fields, only, without } from "../core/pick-fields";
import type { Submission } from "../core/pod/schema";
import type { PodTemplate } from "../core/pod/template";
import { byteLength, timestamp } from "../core/text";
import type { StoredWorkload, WorkloadRevision, WorkloadStatus } from "../protocol/schemas";
import type { Revision } from "./history";
import type { WorkloadSpec, WorkloadView } from "./record";

const CHANGE_CAUSE = "kubernetes.io/change-cause";

/** `pod` is one replica of `workload`, and `written` its document. */
export function toWorkloadSpec(
  workload: PodTemplate,
  pod: Submission,
  written: JsonObject,
  terms: Pick<WorkloadSpec, "policy"> & Pick<Version, "patienceMs">,
): WorkloadSpec {
  const { kind, namespace, name, uid, resourceVersion, replicas, where } = workload;
  if (pod.unservable)
    throw where.at("spec", "template").invalid(`a kubelet would refuse it: ${pod.unservable}`);
  const manifest = canonicalJson({
    metadata: only(written.metadata ?? {}, fields("labels annotations")),
    spec: {
      ...without(objectAt(written.spec), "template"),
      replicas: kind === "DaemonSet" ? undefined : replicas,
    },
  });
  const version = {
    id: digest(`${kind} ${pod.specDigest} ${pod.metadataDigest} ${pod.demand.nodeName}`).slice(
      0,
      10,
    ),
    // A replica's name has at most 63 characters, and its age is its own.
    pod: {
      ...pod,
      name,
      createdAt: undefined,
      pools: [],
      bytes: workload.bytes + namespace.length + 63,
    },
    patienceMs: terms.patienceMs,
    cause: `${at(written.metadata, "annotations", CHANGE_CAUSE) ?? ""}`.slice(0, 200) || undefined,
  };
  where.requireWithin(
    "bytes in one workload",
    byteLength(JSON.stringify([manifest, version])),
    LIMITS.workloadBytes,
  );
  return { kind, namespace, name, uid, resourceVersion, manifest, policy: terms.policy, version };
}

const NO_STATUS: WorkloadStatus = {
  ...{ observedGeneration: 0, replicas: 0, updatedReplicas: 0, readyReplicas: 0 },
  ...{ availableReplicas: 0, unavailableReplicas: 0, terminatingReplicas: 0, conditions: [] },
};

export function renderRevision(version: Revision): WorkloadRevision {
  const { revision, id, pod, createdAt, cause, served = false } = version;
  const images = objectsIn(JSON.parse(pod.manifest).spec.containers).map(({ image }) => `${image}`);
  const since = createdAt === undefined ? undefined : timestamp(createdAt);
  return { revision, version: id, images, createdAt: since, served, cause };
}

export function renderWorkload({ workload, status = NO_STATUS }: WorkloadView): StoredWorkload {
  const {
    kind,
    namespace,
    name,
    uid,
    revision,
    generation,
    createdAt,
    policy,
    versions: [{ id, pod }],
  } = workload;
  const { metadata, spec } = JSON.parse(workload.manifest);
  const behind =
    policy.strategy === "OnDelete" && generation > 1 && status.updatedReplicas < status.replicas;
  const warnings = [
    ...pod.warnings,
    ...(behind
      ? [`this ${kind} does not roll: a replica keeps its template until it is deleted`]
      : []),
    ...(policy.minReadySeconds >= policy.progressDeadlineSeconds
      ? [
          `minReadySeconds is not below progressDeadlineSeconds (${policy.progressDeadlineSeconds}), so a rollout will read as stuck while it waits`,
        ]
      : []),
  ];
  return {
    apiVersion: kind === "ReplicationController" ? "v1" : "apps/v1",
    kind,
    metadata: {
      name,
      namespace,
      uid,
      resourceVersion: `${revision}`,
      generation,
      creationTimestamp: timestamp(createdAt),
      ...metadata,
    },
    spec: { ...spec, template: JSON.parse(pod.manifest) },
    status: { ...status, version: id, warnings: warnings.length > 0 ? warnings : undefined },
  };
}
