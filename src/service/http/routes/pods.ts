import { z } from "@hono/zod-openapi";
import { badRequest } from "../../../core/errors";
import { mapPage } from "../../../core/page";
import { decisionSchema, statusSchema } from "../../../core/values";
import { preconditionsOf } from "../../../manifest/kubernetes/pod";
import { readStatus, statusWriteSchema } from "../../../manifest/kubernetes/status";
import { readListeners } from "../../../manifest/report";
import { renderPod, toList } from "../../../protocol/render";
import { podListSchema, storedPodSchema } from "../../../protocol/schemas";
import {
  admitOptions,
  admitTo,
  answerTo,
  DECISIONS,
  goTogether,
  readBody,
  readBodyOf,
  requireSameName,
} from "../admission";
import { CLAIMERS, READERS } from "../auth";
import { MANIFESTS, oneDocument } from "../body";
import { inOwnNamespace, submittedBy } from "../confinement";
import { agreeing, deleteOptions, option, podQuery } from "../options";
import { renewalOf, renewalRequest } from "../renewal";
import { route } from "../route";
import { showPod } from "../views";

const PODS = "/v1/nodes/{node}/pods";
const POD = `${PODS}/{namespace}/{name}`;

export const THE_POD = { 200: ["The pod", storedPodSchema] } as const;

const { source, ttlSeconds, onReject, adopt } = admitOptions;

const assumeListeners = option.flag.describe(
  "Judge against the `listeners` of the List in the body, in place of the reported ones",
);

export const podRoutes = [
  route(`POST ${PODS}`, {
    summary: "Admit pods to a node",
    grows: true,
    roles: [...CLAIMERS, "kubernetes"],
    query: z.strictObject({ ...admitOptions, assumeListeners }).superRefine(goTogether),
    uses: (_, query) => ["source", query.source],
    body: MANIFESTS,
    answers: DECISIONS,
    handle(call) {
      const listeners = call.query.assumeListeners ? readListeners(call.body) : undefined;
      return admitTo(call, call.params.node, readBodyOf(call), call.query, listeners);
    },
  }),

  route(`GET ${PODS}`, {
    summary: "List a node's pods, refused and finished ones too",
    roles: READERS,
    query: podQuery,
    answers: { 200: ["A page of pods", podListSchema] },
    async handle(call) {
      const { node } = call.params;
      const all = await call.reads(node).listPods(call.query);
      const page = inOwnNamespace(call.identity, all, ({ record }) => record.namespace);
      return [
        200,
        toList(
          "PodList",
          mapPage(page, (row) => showPod(call, renderPod(row, node))),
        ),
      ];
    },
  }),

  route(`GET ${POD}`, {
    summary: "Read a pod",
    roles: READERS,
    answers: THE_POD,
    async handle(call) {
      const { node, ...name } = call.params;
      return [200, showPod(call, renderPod(await call.reads(node).getPod(name), node))];
    },
  }),

  route(`PUT ${POD}`, {
    summary: "Replace a pod; if the new version is refused, the old one stays",
    grows: true,
    roles: CLAIMERS,
    query: z.strictObject({
      create: option.flag.describe("Admit it if there is no such pod"),
      ...{ source, ttlSeconds, onReject, adopt },
    }),
    uses: (_, query) => ["source", query.source],
    body: MANIFESTS,
    answers: {
      ...THE_POD,
      201: ["The pod, created", storedPodSchema],
      202: ["It waits", decisionSchema],
      409: ["Refused, or a precondition failed", z.union([decisionSchema, statusSchema])],
    },
    async handle(call) {
      const { node, ...name } = call.params;
      const { templates, warnings } = readBody(call.body, { namespace: name.namespace });
      const [pod, ...others] = await submittedBy(call, templates, call.query);
      if (!pod || others.length > 0) throw badRequest("PUT takes exactly one pod");
      requireSameName({ ...pod, name: pod.generateName ? `${pod.name}*` : pod.name }, name);
      const { uid, resourceVersion } = templates[0] ?? {};
      const options = { ...call.query, replace: true, uid, resourceVersion };
      const done = await call.writes(node).putPod(pod, options);
      if (done.row) {
        const { status, ...stored } = showPod(call, renderPod(done.row, node));
        const told = done.results.flatMap((result) => result.warnings);
        const all =
          told.length > 0 ? [...new Set([...(status.warnings ?? []), ...told])] : status.warnings;
        return [done.created ? 201 : 200, { ...stored, status: { ...status, warnings: all } }];
      }
      const [code, decision] = answerTo(call, done, warnings);
      return code === 202 ? [202, decision] : [409, decision];
    },
  }),

  route(`DELETE ${POD}`, {
    summary: "Delete a pod; it keeps its ports while its host may have it",
    roles: CLAIMERS,
    query: deleteOptions,
    answers: THE_POD,
    async handle(call) {
      const { node, ...name } = call.params;
      const { force = false, ...expected } = call.query;
      const row = await call.writes(node).deletePod({ ...name, ...expected }, force);
      return [200, showPod(call, renderPod(row, node))];
    },
  }),

  route(`PUT ${POD}/status`, {
    summary: "Report one pod's status",
    roles: ["node"],
    query: z.strictObject({ uid: option.text }),
    body: oneDocument(statusWriteSchema),
    answers: THE_POD,
    async handle({ params: { node, ...name }, query, body: { value, where }, writes }) {
      const { metadata, status } = where.parse(statusWriteSchema, value);
      requireSameName(metadata, name);
      const expected = preconditionsOf(metadata ?? {});
      const target = { ...name, ...expected, uid: agreeing("uid", query.uid, expected.uid) };
      const row = await writes(node).writeStatus(target, readStatus(status, where.at("status")));
      return [200, renderPod(row, node)];
    },
  }),

  route(`POST ${POD}/renew`, {
    summary: "Extend a lease",
    roles: CLAIMERS,
    ...renewalRequest,
    answers: THE_POD,
    async handle(call) {
      const { node, ...name } = call.params;
      const { uid, ttlSeconds } = renewalOf(call.query, call.body);
      const row = await call.writes(node).renew({ ...name, uid }, ttlSeconds);
      return [200, showPod(call, renderPod(row, node))];
    },
  }),
];
