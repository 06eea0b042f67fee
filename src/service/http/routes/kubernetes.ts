import { z } from "@hono/zod-openapi";
import { auth as basicCredentials } from "hono/utils/basic-auth";
import { requireWithin, type StatusError } from "../../../core/errors";
import { LIMITS } from "../../../core/limits";
import type { Location } from "../../../core/location";
import { toDecision } from "../../../core/pod/result";
import { plural } from "../../../core/text";
import { decisionSchema } from "../../../core/values";
import { reviewSchema, verdictSchema } from "../../../manifest/kubernetes/admission-review";
import { getsNone } from "../../../manifest/kubernetes/annotated-ports";
import {
  claimsOfExisting,
  type ExistingPod,
  existingPodSchema,
} from "../../../manifest/kubernetes/existing-pod";
import { readFleet } from "../../../placement/survey";
import {
  besideClusterListSchema,
  ticketAnswerSchema,
  ticketOfferSchema,
} from "../../../protocol/kubernetes";
import { success } from "../../../protocol/render";
import { successSchema } from "../../../protocol/schemas";
import type { PendingPod } from "../../directory/tables";
import { filter, filteredSchema, filterSchema } from "../../kubernetes/extender";
import { toPendingPod } from "../../kubernetes/pending-pod";
import { guardOn, remember, review } from "../../kubernetes/webhook";
import { fleetOf, ticketsOf } from "../../rpc/stubs";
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

function identified(pod: ExistingPod, where: Location): PendingPod {
  if (!pod.metadata.uid) throw where.missing("metadata", "uid");
  return toPendingPod(pod, pod.metadata.uid);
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
    query: z.looseObject({
      dryRun: option.flag,
      audit: option.flag.describe("Allow a clash, and tell of it"),
      ifReported: option.flag.describe("Only once the cluster has reported the node"),
    }),
    body: oneDocument(existingPodSchema),
    answers: { 200: ["The verdict, either way", decisionSchema] },
    async handle({ env, query: { dryRun, audit, ifReported }, body: { value, where } }) {
      const written = where.parse(existingPodSchema, value);
      const [unpicked] = claimsOfExisting(written).picks;
      if (unpicked)
        throw where.invalid(getsNone(unpicked, "kube-sync picks it when the pod is created"));
      const pod = identified(written, where);
      const pods = pod.claims.length > 0 ? [pod] : [];
      const result = await guardOn(env, written.spec?.nodeName, pods, {
        dryRun,
        audit,
        ifReported,
      });
      return [200, toDecision(result ? [result] : [])];
    },
  }),

  route("GET /v1/kubernetes/nodes", {
    summary: "List the pools and taken ports that a cluster cannot know of",
    roles: ["kubernetes"],
    answers: { 200: ["The nodes that have any", besideClusterListSchema] },
    async handle({ env }) {
      const { nodes, failure } = await readFleet(fleetOf(env));
      if (failure) throw failure;
      const items = nodes
        .map(({ name, settings: { pools = {} }, runs, reserved = [], besideCluster }) => ({
          ...{ name, reserved },
          ...(besideCluster ?? { pools, held: runs }),
        }))
        .filter(({ pools, reserved, held }) => held[0] || reserved[0] || Object.keys(pools)[0]);
      return [200, { kind: "NodePortsList", items }];
    },
  }),

  route("POST /v1/kubernetes/tickets", {
    summary:
      "Tell the other replicas of kube-sync of picks, unless the caller has missed some of theirs",
    roles: ["kubernetes"],
    body: oneDocument(ticketOfferSchema),
    answers: { 200: ["Those that it has missed", ticketAnswerSchema] },
    handle: async ({ env, body: { value, where } }) => [
      200,
      await ticketsOf(env).offerTickets(where.parse(ticketOfferSchema, value)),
    ],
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
        success(`node ${node} ${gone ? "is gone" : "stays, for what it has from elsewhere"}`),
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
