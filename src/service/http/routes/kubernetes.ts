import { z } from "@hono/zod-openapi";
import { auth as basicCredentials } from "hono/utils/basic-auth";
import { requireWithin, type StatusError } from "../../../core/errors";
import { LIMITS } from "../../../core/limits";
import type { Location } from "../../../core/location";
import { toDecision } from "../../../core/pod/result";
import { plural } from "../../../core/text";
import { decisionSchema } from "../../../core/values";
import { reviewSchema, verdictSchema } from "../../../manifest/kubernetes/admission-review";
import { placeholderOf } from "../../../manifest/kubernetes/annotated-ports";
import { type ExistingPod, existingPodSchema } from "../../../manifest/kubernetes/existing-pod";
import { success } from "../../../protocol/render";
import { successSchema } from "../../../protocol/schemas";
import type { PendingPod } from "../../directory/tables";
import { filter, filteredSchema, filterSchema } from "../../kubernetes/extender";
import { toPendingPod } from "../../kubernetes/pending-pod";
import { guardOn, remember, review } from "../../kubernetes/webhook";
import { oneDocument } from "../body";
import { ANY_OPTIONS, option } from "../options";
import { unlistTokens } from "../revocations";
import { type Route, route } from "../route";

const pendingSchema = z.looseObject({ items: z.array(existingPodSchema) });

/** After any other status, a scheduler copies its URL, password and all, into the pod's status. */
function asExtenderError({ reason, message }: StatusError, request: Request): Response | undefined {
  const turnedAway = reason === "Unauthorized" || reason === "Forbidden";
  if (turnedAway && !basicCredentials(request)) return undefined;
  return Response.json({ Error: `${reason}: ${message}` });
}

function identified(pod: ExistingPod, where: Location, mayPick = false): PendingPod {
  if (!pod.metadata.uid) throw where.missing("metadata", "uid");
  return toPendingPod(pod, pod.metadata.uid, mayPick);
}

function webhook(mode: "validate" | "audit", summary: string): Route {
  return route(`POST /v1/kubernetes/${mode}`, {
    summary,
    roles: ["kubernetes"],
    query: ANY_OPTIONS,
    body: oneDocument(reviewSchema, LIMITS.reviewBytes),
    answers: { 200: ["The verdict, either way", verdictSchema] },
    handle: async ({ env, body }) => [
      200,
      await review(env, body.value, body.where, mode === "audit"),
    ],
  });
}

export const kubernetesRoutes = [
  webhook("validate", "The validating admission webhook"),
  webhook("audit", "The same, but what it would refuse is allowed with a warning"),

  route("POST /v1/kubernetes/grants", {
    summary: "Lease the ports of a pod that is about to get its node, for the webhook of kube-sync",
    roles: ["kubernetes"],
    query: z.strictObject({ dryRun: option.flag, audit: option.flag, pick: option.flag }),
    body: oneDocument(existingPodSchema),
    answers: { 200: ["The verdict, either way", decisionSchema] },
    async handle({ env, query: { pick, ...terms }, body: { value, where } }) {
      const written = where.parse(existingPodSchema, value);
      const pod = identified(written, where, pick);
      const placeholder = placeholderOf(written.metadata.annotations);
      const pods = pod.claims.length > 0 || pod.picks?.length ? [pod] : [];
      const result = await guardOn(env, written.spec?.nodeName, pods, { ...terms, placeholder });
      return [200, toDecision(result ? [result] : [])];
    },
  }),

  route("DELETE /v1/kubernetes/nodes/{node}", {
    summary: "Forget what a cluster had on a node, and the node too if it has nothing else",
    roles: ["kubernetes"],
    answers: { 200: ["What became of the node", successSchema] },
    async handle({ params: { node }, writes, env }) {
      const gone = await writes(node).leaveCluster();
      if (gone) await unlistTokens(env, node);
      return [
        200,
        success(
          `node ${node} ${gone ? "is gone" : "stays, for its pods or reporters from elsewhere"}`,
        ),
      ];
    },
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
      const pods = items.map((pod, index) => identified(pod, where.at("items", index)));
      const claiming = pods.filter(({ claims }) => claims.length > 0);
      await remember(env, claiming, true);
      return [200, success(`remembered ${plural(claiming.length, "pod")}`)];
    },
  }),
];
