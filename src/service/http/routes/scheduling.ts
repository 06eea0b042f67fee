// Pods that their author has not tied to a node: creating, binding and placing them.

import { z } from "@hono/zod-openapi";
import { conflict, requireWithin } from "../../../core/errors";
import { requirePreconditions } from "../../../core/ledger/pod-commands";
import { LIMITS } from "../../../core/limits";
import { mapPage } from "../../../core/page";
import { requireMayChange } from "../../../core/pod/origin";
import { isFinished, keyOf, type PodName } from "../../../core/pod/record";
import { toDecision } from "../../../core/pod/result";
import type { Submission } from "../../../core/pod/schema";
import type { PodTemplate } from "../../../core/pod/template";
import { type Decision, decisionSchema, type Result, statusSchema } from "../../../core/values";
import { bindingSchema } from "../../../manifest/kubernetes/binding";
import { preconditionsOf } from "../../../manifest/kubernetes/pod";
import { withUnjudged } from "../../../manifest/kubernetes/policy";
import { warningsOf } from "../../../manifest/read";
import type { DirectoryCalls } from "../../../placement/directory";
import { renderEntry } from "../../../placement/entry";
import type { Remote } from "../../../placement/fleet";
import { createAndPlace, createPods, podPage } from "../../../placement/pods";
import { shardOfPod } from "../../../placement/shards";
import { renderPod, toList } from "../../../protocol/render";
import { podListSchema, storedPodSchema } from "../../../protocol/schemas";
import type { Env } from "../../env";
import { logRefusals } from "../../log";
import { directoryOf, fleetOf } from "../../rpc/stubs";
import {
  assumeNodes,
  creationOptions,
  goTogether,
  readBody,
  readBodyOf,
  requireSameName,
} from "../admission";
import { FLEET_READERS } from "../auth";
import { MANIFESTS, parsed } from "../body";
import { inOwnNamespace, type Options, submittedBy } from "../confinement";
import { deleteOptions, entryQuery } from "../options";
import { renewalOf, renewalRequest } from "../renewal";
import { type Call, route } from "../route";
import { showPod } from "../views";
import { THE_POD } from "./pods";

const POD = "/v1/pods/{namespace}/{name}";

const podOrList = z.union([storedPodSchema, podListSchema]);

function shardFor(env: Env, pod: PodName): Remote<DirectoryCalls> {
  return directoryOf(env, shardOfPod(pod));
}

function unboundPods(
  call: Call<unknown, Options>,
  templates: readonly PodTemplate[],
): Promise<Submission[]> {
  for (const { replication, phase, where } of templates) {
    if (replication === "everyNode")
      throw where.at("kind").invalid("runs on every node; post it to each, as apply -l does");
    if (isFinished(phase))
      throw where.at("status", "phase").invalid("says that the pod has ended, so it needs no node");
  }
  return submittedBy(call, templates, call.query);
}

function answerWith(results: Result[], warnings?: string[]): [201 | 409, Decision] {
  const decision = toDecision(results, warnings);
  return [decision.admitted ? 201 : 409, decision];
}

export const schedulingRoutes = [
  route("POST /v1/pods", {
    summary: "Create pods that wait for a binding",
    grows: true,
    roles: ["scheduler"],
    query: z.strictObject(creationOptions),
    body: MANIFESTS,
    answers: {
      200: ["They exist already", podOrList],
      201: ["The pod, or a list of several", podOrList],
    },
    async handle(call) {
      const { query, body, env } = call;
      const asked = await unboundPods(call, readBody(body, query).templates);
      const { pods, created } = await createPods(fleetOf(env), asked, query);
      return [
        created ? 201 : 200,
        (asked.length === 1 && pods[0]) || toList("PodList", { items: pods }),
      ];
    },
  }),

  route("GET /v1/pods", {
    summary: "List the pods that are unassigned, or were bound or placed",
    roles: FLEET_READERS,
    query: entryQuery,
    answers: { 200: ["A page of pods", podListSchema] },
    async handle(call) {
      const all = await podPage(fleetOf(call.env), call.query);
      const page = inOwnNamespace(call.identity, all, ({ metadata }) => metadata.namespace);
      return [
        200,
        toList(
          "PodList",
          mapPage(page, (pod) => showPod(call, pod)),
        ),
      ];
    },
  }),

  route(`GET ${POD}`, {
    summary: "Read a pod, wherever it is",
    roles: FLEET_READERS,
    answers: THE_POD,
    async handle(call) {
      const entry = await shardFor(call.env, call.params).find(call.params);
      const { node, uid } = entry;
      const row = node && (await call.reads(node).getPod({ ...call.params, uid }));
      return [200, showPod(call, row ? renderPod(row, node) : renderEntry(entry))];
    },
  }),

  route(`DELETE ${POD}`, {
    summary: "Delete a pod, wherever it is",
    roles: ["scheduler", "ports"],
    query: deleteOptions,
    answers: THE_POD,
    async handle(call) {
      const { params: name, identity, env } = call;
      const { force = false, ...expected } = call.query;
      if (identity.role === "ports") {
        const entry = await shardFor(env, name).find(name);
        requirePreconditions(`pod ${keyOf(name)}`, { uid: expected.uid }, entry);
        requireMayChange(identity.role, entry);
        expected.uid = entry.uid;
      }
      return [
        200,
        showPod(call, await shardFor(env, name).delete({ ...name, ...expected }, force)),
      ];
    },
  }),

  route(`POST ${POD}/renew`, {
    summary: "Extend a lease, wherever it is",
    roles: ["scheduler", "ports"],
    ...renewalRequest,
    answers: THE_POD,
    async handle(call) {
      const { params: name, query, body, env, writes } = call;
      const { uid, ttlSeconds } = renewalOf(query, body);
      const { node } = await shardFor(env, name).find(name);
      if (!node) throw conflict(`pod ${keyOf(name)} has no node, and so no lease to renew`);
      const row = await writes(node).renew({ ...name, uid }, ttlSeconds);
      return [200, showPod(call, renderPod(row, node))];
    },
  }),

  route(`POST ${POD}/binding`, {
    summary: "Bind a pod to a node",
    grows: true,
    roles: ["scheduler"],
    body: parsed(bindingSchema),
    answers: {
      201: ["Bound", decisionSchema],
      409: [
        "Refused by the node, bound already, or a precondition failed",
        z.union([decisionSchema, statusSchema]),
      ],
    },
    async handle({ params: name, body: { metadata, target }, env }) {
      requireSameName(metadata, name);
      const assignment = { ...name, ...preconditionsOf(metadata ?? {}), node: target.name };
      const results = await shardFor(env, name).bind(assignment);
      logRefusals(results);
      return answerWith(results);
    },
  }),

  route("POST /v1/placements", {
    summary: "Create pods, pick their nodes and bind them",
    grows: true,
    roles: ["scheduler", "ports"],
    query: z.strictObject({ ...creationOptions, assumeNodes }).superRefine(goTogether),
    body: MANIFESTS,
    answers: {
      201: ["All have a node", decisionSchema],
      409: ["Some found none", decisionSchema],
    },
    async handle(call) {
      const { query, env, reads } = call;
      const manifests = readBodyOf(call);
      requireWithin("nodes in one request", manifests.nodes.length, LIMITS.pageNodes);
      const assumed = await Promise.all(
        manifests.nodes.map((node) => reads(node.name ?? "").getSummary(node)),
      );
      const changed = assumed.flatMap(({ content }) => content?.summary ?? []);
      const results = await createAndPlace(
        fleetOf(env),
        await unboundPods(call, manifests.templates.map(withUnjudged)),
        query,
        changed,
      );
      if (!query.dryRun) logRefusals(results);
      return answerWith(results, warningsOf(manifests));
    },
  }),
];
