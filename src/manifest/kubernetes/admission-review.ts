// Admission reviews, as both the service's webhook and that of kube-sync read and answer them.

import * as z from "zod";
import { at, isObject, type JsonObject, objectAt } from "../../core/json";
import type { Location } from "../../core/location";
import type { PodName } from "../../core/pod/record";

import { quote } from "../../core/text";
import type { Result } from "../../core/values";
import { claimsNothing, getsNone, PICKED_ANNOTATION } from "./annotated-ports";
import {
  claimsOfExisting,
  type ExistingPod,
  existingPodSchema,
  MIRROR_ANNOTATION,
} from "./existing-pod";
import { whyUnwritable } from "./named-ports";
import { PORTS_ANNOTATION } from "./pod-schema";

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
    oldObject: z.unknown().optional(),
  }),
});

export const verdictSchema = z.object({
  ...envelope,
  response: z.object({
    uid: z.string(),
    allowed: z.boolean(),
    status: z.object({ code: z.int(), reason: z.string(), message: z.string() }).optional(),
    warnings: z.array(z.string()).optional(),
  }),
});

const text = z.string().optional();

const bindingSchema = z.looseObject({
  metadata: z
    .looseObject({
      name: text,
      namespace: text,
      uid: text,
      annotations: z.record(z.string(), z.string()).nullish(),
    })
    .optional(),
  target: z.looseObject({ name: text }).optional(),
});

export type ReviewRequest = z.output<typeof reviewSchema>["request"];
export type ReviewAnswer = z.output<typeof verdictSchema>;

/** Without a uid, it is for whichever pod has the name. */
export interface Binding extends PodName {
  uid?: string;
  node?: string;
  /** They land on the pod. */
  annotations?: Record<string, string>;
}

/** What the request may put on a node. Neither is set if it is no business of ours. */
export function subjectOf(
  request: ReviewRequest,
  where: Location,
): { pod?: ExistingPod; binding?: Binding } {
  if (request.operation !== "CREATE" || request.resource.group) return {};
  const resource = [request.resource.resource, request.subResource].filter(Boolean).join("/");
  const metadata = objectAt(request.object, "metadata");
  const namespace = request.namespace || metadata.namespace || "default";
  if (resource === "pods/binding" || resource === "bindings") {
    const { metadata: own, target } = where.parse(bindingSchema, request.object);
    const name = request.name || own?.name || "";
    return {
      binding: {
        namespace: `${namespace}`,
        name,
        uid: own?.uid || undefined,
        node: target?.name,
        annotations: own?.annotations ?? undefined,
      },
    };
  }
  if (resource !== "pods") return {};
  const name = metadata.name || request.name || request.uid;
  const pod = where.parse(existingPodSchema, {
    ...objectAt(request.object),
    metadata: { ...metadata, namespace, name },
  });
  // A mirror only tells of a pod that runs already.
  return pod.metadata.annotations?.[MIRROR_ANNOTATION] === undefined ? { pod } : {};
}

/** For kubectl to show: of a pod, or of a workload's template, whose pods no person creates. */
export function warningsOn(request: ReviewRequest, picksHere: boolean): string[] {
  const { operation, resource, subResource, object } = request;
  if (subResource || !isObject(object) || resource.resource === "bindings") return [];
  const isPod = resource.resource === "pods";
  const written = (of: unknown): unknown => at(of, "metadata", "annotations", PORTS_ANNOTATION);
  if (isPod && operation === "UPDATE") return [];
  const template =
    at(object.spec, "jobTemplate", "spec", "template") ?? at(object.spec, "template");
  const { metadata, spec } = objectAt(isPod ? object : template);
  const pod = existingPodSchema.safeParse({
    metadata: { name: "pod", annotations: at(metadata, "annotations") },
    spec,
  }).data;
  if (!pod) return [];
  const { picks, warnings } = claimsOfExisting(pod);
  const misplaced = !isPod && written(object) && !written(pod);
  const why = picksHere
    ? whyUnwritable(picks, pod.spec ?? {})
    : "only the webhook of kube-sync picks ports";
  return [
    ...(misplaced ? [claimsNothing("it belongs in the pod template")] : []),
    ...warnings,
    ...picks.flatMap((pick) => (why ? getsNone(pick, why) : [])),
  ];
}

export function decidesPorts(annotation: string): boolean {
  return annotation === PORTS_ANNOTATION || annotation.startsWith(PICKED_ANNOTATION);
}

/** Nobody would judge what an edit claims, and a container that restarts would be told another number. */
export function refusalOfEdit(request: ReviewRequest): Ruling["refusal"] {
  if (request.operation !== "UPDATE" || request.resource.resource !== "pods") return undefined;
  const [before = {}, after = {}] = [request.oldObject, request.object].map((each) =>
    objectAt(each, "metadata", "annotations"),
  );
  return refusalOfChange(before, after);
}

export function refusalOfChange(before: JsonObject, after: JsonObject): Ruling["refusal"] {
  const edited = Object.keys({ ...before, ...after }).find(
    (key) => decidesPorts(key) && before[key] !== after[key],
  );
  if (!edited) return undefined;
  const message = `the annotation ${quote(edited)} cannot be changed, since a pod keeps the ports that it was created with; replace the pod instead`;
  return { code: 422, reason: "Invalid", message };
}

export interface Ruling {
  refusal?: { code: number; reason: string; message: string };
  warnings?: string[];
}

export function refusalOf(result: Result | undefined): Ruling["refusal"] {
  if (!result || result.admitted) return undefined;
  return { code: 409, reason: "Conflict", message: `${result.reason}: ${result.message}` };
}

const MOST_WARNINGS = 10;

export function asAudit({ refusal, warnings = [] }: Ruling): Ruling {
  const told = refusal ? [`Portledger would have refused this pod: ${refusal.message}`] : [];
  return { warnings: [...told, ...warnings] };
}

export function toAnswer(
  { uid }: ReviewRequest,
  { refusal: status, warnings = [] }: Ruling,
): ReviewAnswer {
  // The API server drops a warning that has a control character.
  const lines = warnings
    .slice(0, MOST_WARNINGS)
    .map((each) => each.replace(/[^ -~]+/g, " ").slice(0, 1000));
  return {
    apiVersion: "admission.k8s.io/v1",
    kind: "AdmissionReview",
    response: { uid, allowed: !status, status, warnings: lines.length > 0 ? lines : undefined },
  };
}
