// The validating webhook. It judges ports alone, and allows whatever it has no business with.

import * as z from "zod";
import type { Location } from "../core/location";
import { KUBERNETES } from "../core/pod/origin";
import { existingPodSchema, MIRROR_ANNOTATION } from "../hosts/existing-pod";
import { nodeName } from "../manifest/kubernetes/node";
import type { ClusterPod } from "../objects/directory/tables";
import { type Env, pendingOf, writesOf } from "../objects/env";
import { logRefusals } from "../objects/log";
import { inGroups, shardOfPod } from "../scheduling/shards";
import { asSubmission, toClusterPod } from "./cluster-pod";

const envelope = {
  apiVersion: z.literal("admission.k8s.io/v1"),
  kind: z.literal("AdmissionReview"),
};

export const reviewSchema = z.looseObject({
  ...envelope,
  request: z.looseObject({
    uid: z.string().max(253),
    operation: z.string(),
    resource: z.looseObject({ group: z.string().optional(), resource: z.string() }),
    subResource: z.string().optional(),
    namespace: z.string().optional(),
    name: z.string().optional(),
    dryRun: z.boolean().nullish(),
    object: z.unknown().optional(),
  }),
});

export const verdictSchema = z.object({
  ...envelope,
  response: z.object({
    uid: z.string(),
    allowed: z.boolean(),
    status: z.object({ code: z.int(), reason: z.string(), message: z.string() }).optional(),
  }),
});

const text = z.string().optional();

const bindingSchema = z.looseObject({
  metadata: z.looseObject({ name: text, namespace: text, uid: text }).optional(),
  target: z.looseObject({ name: text }).optional(),
});

type ReviewRequest = z.output<typeof reviewSchema>["request"];

/** The pods that the request would put on a node. */
interface Arrival {
  node: string | null | undefined;
  pods: ClusterPod[];
}

export async function review(
  env: Env,
  value: unknown,
  where: Location,
): Promise<z.output<typeof verdictSchema>> {
  const { apiVersion, kind, request } = where.parse(reviewSchema, value);
  const arrival = await arrivalOf(env, request, where.at("request", "object"));
  // Kubernetes does not check a binding's node name; no kubelet can have such a name.
  const node = nodeName.safeParse(arrival?.node).data;
  const pods = arrival?.pods.map(asSubmission) ?? [];
  const [pod] = pods;
  const ledger = node && pod ? writesOf(env, { node, role: KUBERNETES }, true) : undefined;
  const refusal = await ledger?.guard(pods, request.dryRun === true);
  if (refusal && pod && !request.dryRun)
    logRefusals([{ ...pod, ...refusal, node, state: "Refused" }]);
  const status = refusal && {
    code: 409,
    reason: "Conflict",
    message: `${refusal.reason}: ${refusal.message}`,
  };
  return { apiVersion, kind, response: { uid: request.uid, allowed: !refusal, status } };
}

async function arrivalOf(
  env: Env,
  request: ReviewRequest,
  where: Location,
): Promise<Arrival | undefined> {
  if (request.operation !== "CREATE" || request.resource.group) return undefined;
  const resource = [request.resource.resource, request.subResource].filter(Boolean).join("/");
  if (resource === "pods/binding" || resource === "bindings") {
    const { metadata, target } = where.parse(bindingSchema, request.object);
    const namespace = request.namespace || metadata?.namespace || "default";
    const pod = {
      namespace,
      name: request.name || metadata?.name || "",
      uid: metadata?.uid || undefined,
    };
    const pods = await pendingOf(env, shardOfPod(pod)).recall(pod);
    return { node: target?.name, pods };
  }
  if (resource !== "pods") return undefined;

  const { metadata } = Object(request.object);
  const named = {
    ...Object(request.object),
    metadata: { ...metadata, name: metadata?.name || request.name || request.uid },
  };
  const written = where.parse(existingPodSchema, named);
  // A mirror only tells of a pod that runs already.
  if (written.metadata.annotations?.[MIRROR_ANNOTATION] !== undefined) return undefined;
  const pod = toClusterPod(written, where, request);
  if (pod.claims.length === 0) return undefined;
  if (written.spec?.nodeName) return { node: written.spec.nodeName, pods: [pod] };
  if (!request.dryRun) await remember(env, [pod], false);
  return undefined;
}

export async function remember(
  env: Env,
  pods: readonly ClusterPod[],
  certain: boolean,
): Promise<void> {
  await inGroups(pods, shardOfPod, (shard, group) =>
    pendingOf(env, shard).remember(group, certain),
  );
}
