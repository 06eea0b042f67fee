import { digest } from "../core/digest";
import { requireWithin } from "../core/errors";
import { canonicalJson, type JsonObject } from "../core/json";
import { LIMITS } from "../core/limits";
import { claimCount } from "../core/pod/demand";
import { isFinished, keyOf } from "../core/pod/record";
import type { Submission } from "../core/pod/submission";
import type { Workload } from "../core/pod/workload";
import { replicaNames } from "../core/pod/workload";
import { byteLength } from "../core/text";
import { readStatus } from "../manifest/kubernetes/status";
import { repeatedName } from "../manifest/names";
import { kubeletObjection } from "./kubelet/objection";

/** One submission for each replica. The limits are checked before any is made. */
export function toSubmissions(workloads: readonly Workload[]): Submission[] {
  const total = (each: (workload: Workload) => number): number =>
    workloads.reduce((sum, workload) => sum + workload.replicas * each(workload), 0);
  requireWithin(
    "pods in one request, replicas expanded",
    total(() => 1),
    LIMITS.podsPerRequest,
  );
  requireWithin(
    "claims in one request",
    total(({ demand }) => claimCount(demand)),
    LIMITS.claimsPerRequest,
  );
  requireWithin(
    "bytes of pods in one request, replicas expanded",
    total(({ bytes }) => bytes),
    LIMITS.expandedBytesPerRequest,
  );

  const named = new Map<string, Workload>();
  return workloads.flatMap((workload) => {
    const shared = sharedByReplicas(workload);
    return replicaNames(workload).map((name) => {
      const pod = {
        ...shared,
        name,
        bytes: workload.bytes + name.length + workload.namespace.length,
      };
      const earlier = named.get(keyOf(pod));
      if (earlier && !pod.generateName) throw repeatedName(workload, keyOf(pod), earlier);
      if (!pod.generateName) named.set(keyOf(pod), workload);
      return pod;
    });
  });
}

function sharedByReplicas(workload: Workload): Omit<Submission, "name" | "bytes"> {
  const { namespace, generateName, createdAt, demand, pools, served, warnings, where } = workload;
  const { spec, ...aroundSpec } = workload.manifest;
  where.requireWithin(
    "bytes of ports, resources, selectors and tolerations",
    byteLength(JSON.stringify(demand)),
    LIMITS.demandBytes,
  );
  // Naming the node that a pod is on changes nothing; its port requests are part of its spec.
  const identity = [
    { ...spec, nodeName: null },
    demand.claims,
    demand.picks,
    demand.resources,
    served,
  ];
  return {
    namespace,
    generateName,
    owner: ownerOf(workload),
    createdAt,
    demand,
    pools: pools.map(({ pool, where }) => ({
      pool,
      field: where.field,
      where: where.describe(false),
    })),
    manifest: JSON.stringify(workload.manifest),
    specDigest: digest(canonicalJson(identity)),
    metadataDigest: digest(canonicalJson(aroundSpec)),
    served,
    unservable: served ? kubeletObjection(workload.manifest) : undefined,
    finished: isFinished(workload.phase)
      ? readStatus(workload.status, where.at("status"))
      : undefined,
    warnings,
  };
}

function ownerOf({ controller, manifest, kind, name }: Workload): string {
  if (controller) return `${controller.kind} ${controller.name}`;
  const { generateName } = manifest.metadata;
  return generateName ? `prefix ${generateName}` : `${kind} ${name}`;
}

/** A pod that was read here, written out to be sent on: the service reads it as the same pod. */
export function asManifest(pod: Submission, annotations?: Record<string, string>): JsonObject {
  const { metadata, ...rest } = JSON.parse(pod.manifest);
  const name = pod.generateName ? { generateName: pod.name } : { name: pod.name };
  return {
    ...rest,
    apiVersion: "v1",
    kind: "Pod",
    metadata: {
      ...metadata,
      ...name,
      namespace: pod.namespace,
      creationTimestamp:
        pod.createdAt === undefined ? undefined : new Date(pod.createdAt).toISOString(),
      annotations: annotations ? { ...metadata.annotations, ...annotations } : metadata.annotations,
    },
    status: pod.finished && JSON.parse(pod.finished.json),
  };
}
