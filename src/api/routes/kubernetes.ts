import { z } from "@hono/zod-openapi";
import { auth as basicCredentials } from "hono/utils/basic-auth";
import { requireWithin, type StatusError } from "../../core/errors";
import { LIMITS } from "../../core/limits";
import { plural } from "../../core/text";
import { existingPodSchema } from "../../hosts/existing-pod";
import { toClusterPod } from "../../kubernetes/cluster-pod";
import { filter, filteredSchema, filterSchema } from "../../kubernetes/extender";
import { remember, review, reviewSchema, verdictSchema } from "../../kubernetes/webhook";
import { success } from "../../wire/render";
import { successSchema } from "../../wire/schemas";
import { oneDocument } from "../body";
import { ANY_OPTIONS } from "../options";
import { route } from "../route";

const pendingSchema = z.looseObject({ items: z.array(existingPodSchema) });

/** After any other status, a scheduler copies its URL, password and all, into the pod's status. */
function asExtenderError({ reason, message }: StatusError, request: Request): Response | undefined {
  const turnedAway = reason === "Unauthorized" || reason === "Forbidden";
  if (turnedAway && !basicCredentials(request)) return undefined;
  return Response.json({ Error: `${reason}: ${message}` });
}

export const kubernetesRoutes = [
  route("POST /v1/kubernetes/validate", {
    summary: "The validating admission webhook",
    roles: ["kubernetes"],
    query: ANY_OPTIONS,
    body: oneDocument(reviewSchema, LIMITS.reviewBytes),
    answers: { 200: ["The verdict, either way", verdictSchema] },
    handle: async ({ env, body }) => [200, await review(env, body.value, body.where)],
  }),

  route("POST /v1/kubernetes/extender/filter", {
    summary: "The scheduler extender's filter",
    roles: ["extender"],
    basic: true,
    query: ANY_OPTIONS,
    body: oneDocument(filterSchema, LIMITS.reviewBytes),
    answers: { 200: ["The nodes that pass, or an Error", filteredSchema] },
    rewordError: asExtenderError,
    handle: async ({ env, body }) => [200, await filter(env, body.value, body.where)],
  }),

  route("POST /v1/kubernetes/pending", {
    summary: "Keep the claims of pods that still wait for a node",
    roles: ["kubernetes"],
    body: oneDocument(pendingSchema),
    answers: { 200: ["They are remembered", successSchema] },
    async handle({ env, body: { value, where } }) {
      const { items } = where.parse(pendingSchema, value);
      requireWithin("pods in one request", items.length, LIMITS.podsPerRequest);
      const pods = items.map((pod, index) => {
        const at = where.at("items", index);
        if (!pod.metadata.uid) throw at.missing("metadata", "uid");
        return toClusterPod(pod, at, { uid: pod.metadata.uid });
      });
      const claiming = pods.filter(({ claims }) => claims.length > 0);
      await remember(env, claiming, true);
      return [200, success(`remembered ${plural(claiming.length, "pod")}`)];
    },
  }),
];
