import { referencesOf } from "../core/config/references";
import { digest } from "../core/digest";
import { requireWithin } from "../core/errors";
import { canonicalJson, type JsonObject } from "../core/json";
import { LIMITS } from "../core/limits";
import { claimCount } from "../core/pod/demand";
import { isFinished, keyOf } from "../core/pod/record";
import type { Submission } from "../core/pod/schema";
import {
  ownerOf,
  type PodTemplate,
  replicaNames,
  requireRequestWithin,
} from "../core/pod/template";
import { byteLength } from "../core/text";
import { kubeletObjection, respelled } from "./kubelet/objection";
import { readStatus } from "./kubernetes/status";
import { repeatedName } from "./names";

/** One submission for each replica. The limits are checked before any is made. */
export function toSubmissions(templates: readonly PodTemplate[]): Submission[] {
  const total = (each: (template: PodTemplate) => number): number =>
    templates.reduce((sum, template) => sum + template.replicas * each(template), 0);
  const [pods, claims] = [total(() => 1), total(({ demand }) => claimCount(demand))];
  requireRequestWithin(pods, claims);
  const bytes = total((template) => template.bytes);
  requireWithin(
    "bytes of pods in one request, replicas expanded",
    bytes,
    LIMITS.expandedBytesPerRequest,
  );

  const named = new Map<string, PodTemplate>();
  return templates.flatMap((template) => {
    const shared = sharedByReplicas(template);
    return replicaNames(template).map((name) => {
      const bytes = template.bytes + name.length + template.namespace.length;
      const pod = { ...shared, name, bytes };
      const earlier = named.get(keyOf(pod));
      if (earlier && !pod.generateName) throw repeatedName(template, keyOf(pod), earlier);
      if (!pod.generateName) named.set(keyOf(pod), template);
      return pod;
    });
  });
}

function sharedByReplicas(template: PodTemplate): Omit<Submission, "name" | "bytes"> {
  const { namespace, generateName, createdAt, demand, pools, served, warnings, where } = template;
  let { manifest } = template;
  let unservable = served ? kubeletObjection(manifest) : undefined;
  if (unservable) {
    manifest = { ...manifest, spec: respelled(manifest.spec) as JsonObject };
    unservable = kubeletObjection(manifest);
  }
  const { spec, ...aroundSpec } = manifest;
  where.requireWithin(
    "bytes of ports, resources, selectors and tolerations",
    byteLength(JSON.stringify(demand)),
    LIMITS.demandBytes,
  );
  // Naming the node that a pod is on changes nothing; its port requests are part of its spec.
  const { claims, picks, resources } = demand;
  const identity = [{ ...spec, nodeName: null }, claims, picks, resources, served];
  const references = served && !unservable ? referencesOf(spec) : [];
  const needsAgent = references.some((each) => each.as !== "variable");
  return {
    namespace,
    generateName,
    owner: ownerOf(template, template.manifest.metadata.generateName),
    createdAt,
    demand: needsAgent ? { ...demand, needsAgent } : demand,
    config: references.length > 0 ? {} : undefined,
    pools: pools.map(({ pool, where }) => ({
      pool,
      field: where.field,
      where: where.describe(false),
    })),
    manifest: JSON.stringify(manifest),
    specDigest: digest(canonicalJson(identity)),
    metadataDigest: digest(canonicalJson(aroundSpec)),
    served,
    unservable,
    finished: isFinished(template.phase)
      ? readStatus(template.status, where.at("status"))
      : undefined,
    warnings,
  };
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
