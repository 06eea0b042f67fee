import { z } from "@hono/zod-openapi";
import { StatusError } from "../../core/errors";
import { keyOf, type PodName } from "../../core/pod/record";
import { decisionSchema, statusSchema } from "../../core/values";
import { toSubmissions } from "../../hosts/submissions";
import { preconditionsOf } from "../../manifest/kubernetes/pod";
import { readStatus, statusWriteSchema } from "../../manifest/kubernetes/status";
import { warningsOf } from "../../manifest/read";
import { podListSchema, storedPodSchema } from "../../wire/schemas";
import { admitOptions, answerTo, decisions, neverAtomicAndWaiting, readBody } from "../admission";
import { agreeing, readOne, refuseBody } from "../body";
import { readRenewal, renewalRequest } from "../renewal";
import {
  type App,
  deleteOptions,
  errors,
  json,
  ledger,
  manifestsBody,
  nodePath,
  noOptions,
  option,
  paging,
  podPath,
  requireTtl,
  toList,
  yamlOrJson,
} from "../shared";
import { showPod } from "../views";

const PODS = "/v1/nodes/{node}/pods";
const POD = "/v1/nodes/{node}/pods/{namespace}/{name}";

const thePod = { 200: json("The pod", storedPodSchema), ...errors };

export function addPodRoutes(app: App): void {
  addAdmit(app);
  addReads(app);
  addPut(app);
  addLifecycle(app);
}

function addAdmit(app: App): void {
  app.openapi(
    {
      method: "post",
      path: PODS,
      summary: "Admit pods to a node",
      request: {
        params: nodePath,
        query: z.strictObject(admitOptions).superRefine(neverAtomicAndWaiting),
        body: manifestsBody,
      },
      responses: decisions,
    },
    async (c) => {
      const { node } = c.req.valid("param");
      const options = c.req.valid("query");
      requireTtl(options.ttlSeconds);
      const manifests = await readBody(c.req.raw, options);
      const pods = toSubmissions(manifests.workloads);
      const admitted = await ledger(c, node, options.dryRun).admit(pods, options);
      return c.json(...answerTo(c, admitted, warningsOf(manifests)));
    },
  );
}

function addReads(app: App): void {
  app.openapi(
    {
      method: "get",
      path: PODS,
      summary: "List a node's pods, refused and finished ones too",
      request: {
        params: nodePath,
        query: z.strictObject({
          live: option.flag,
          ...paging(z.tuple([z.string(), z.string(), z.int()])),
        }),
      },
      responses: { 200: json("A page of pods", podListSchema), ...errors },
    },
    async (c) => {
      const { node } = c.req.valid("param");
      const query = c.req.valid("query");
      const page = await ledger(c, node).listPods({ ...query, after: query.continue });
      return c.json(
        toList(
          "PodList",
          page.items.map((row) => showPod(c, row, node)),
          page,
        ),
        200,
      );
    },
  );

  app.openapi(
    {
      method: "get",
      path: POD,
      summary: "Read a pod",
      request: { params: podPath, query: noOptions },
      responses: thePod,
    },
    async (c) => {
      const { node, ...name } = c.req.valid("param");
      return c.json(showPod(c, await ledger(c, node).getPod(name), node), 200);
    },
  );
}

function addPut(app: App): void {
  const { source, ttlSeconds, onReject, adopt } = admitOptions;
  app.openapi(
    {
      method: "put",
      path: POD,
      summary: "Replace a pod; if the new version is refused, the old one stays",
      request: {
        params: podPath,
        query: z.strictObject({ create: option.flag, source, ttlSeconds, onReject, adopt }),
        body: manifestsBody,
      },
      responses: {
        ...thePod,
        201: json("The pod, created", storedPodSchema),
        202: json("It waits", decisionSchema),
        409: json("Refused, or a precondition failed", z.union([decisionSchema, statusSchema])),
      },
    },
    async (c) => {
      const { node, ...name } = c.req.valid("param");
      const { create = false, ...query } = c.req.valid("query");
      requireTtl(query.ttlSeconds);
      const { workloads, warnings } = await readBody(c.req.raw, { namespace: name.namespace });
      const [pod, ...others] = toSubmissions(workloads);
      if (!pod || others.length > 0)
        throw new StatusError("BadRequest", "PUT takes exactly one pod");
      requireSameName(
        { namespace: pod.namespace, name: pod.generateName ? `${pod.name}*` : pod.name },
        name,
      );
      const options = {
        ...query,
        create,
        replace: true,
        uid: workloads[0]?.uid,
        resourceVersion: workloads[0]?.resourceVersion,
      };
      const done = await ledger(c, node).putPod(pod, options);
      if (done.row) return c.json(showPod(c, done.row, node), done.created ? 201 : 200);
      const [decision, code] = answerTo(c, done, warnings);
      return code === 202 ? c.json(decision, 202) : c.json(decision, 409);
    },
  );
}

function addLifecycle(app: App): void {
  app.openapi(
    {
      method: "delete",
      path: POD,
      summary: "Delete a pod; it keeps its ports while its host still has it",
      request: { params: podPath, query: deleteOptions },
      responses: thePod,
    },
    async (c) => {
      const { node, ...name } = c.req.valid("param");
      const { force = false, ...expected } = c.req.valid("query");
      await refuseBody(c.req.raw);
      const row = await ledger(c, node).deletePod({ ...name, ...expected }, force);
      return c.json(showPod(c, row, node), 200);
    },
  );

  app.openapi(
    {
      method: "put",
      path: `${POD}/status`,
      summary: "Report one pod's status",
      request: {
        params: podPath,
        query: z.strictObject({ uid: option.text }),
        body: yamlOrJson(statusWriteSchema),
      },
      responses: thePod,
    },
    async (c) => {
      const { node, ...name } = c.req.valid("param");
      const { value, where } = await readOne(c.req.raw);
      const { metadata, status } = where.parse(statusWriteSchema, value);
      requireSameName(
        { namespace: metadata?.namespace || name.namespace, name: metadata?.name || name.name },
        name,
      );
      const expected = preconditionsOf(metadata ?? {});
      const target = {
        ...name,
        ...expected,
        uid: agreeing("uid", c.req.valid("query").uid, expected.uid),
      };
      const update = readStatus(status, where.at("status"));
      return c.json(showPod(c, await ledger(c, node).writeStatus(target, update), node), 200);
    },
  );

  app.openapi(
    {
      method: "post",
      path: `${POD}/renew`,
      summary: "Extend a lease",
      request: { params: podPath, ...renewalRequest },
      responses: thePod,
    },
    async (c) => {
      const { node, ...name } = c.req.valid("param");
      const { uid, ttlSeconds } = await readRenewal(c.req.raw, c.req.valid("query"));
      const row = await ledger(c, node).renew({ ...name, uid }, ttlSeconds);
      return c.json(showPod(c, row, node), 200);
    },
  );
}

export function requireSameName(inBody: PodName, inUrl: PodName): void {
  if (keyOf(inBody) === keyOf(inUrl)) return;
  throw new StatusError(
    "BadRequest",
    `the body is about pod ${keyOf(inBody)}, but the URL names ${keyOf(inUrl)}`,
  );
}
