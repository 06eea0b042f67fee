// Pods that their author has not tied to a node: creating, binding and placing them.

import { z } from "@hono/zod-openapi";
import { StatusError } from "../../core/errors";
import { oldestFirst } from "../../core/pod/demand";
import { isFinished, keyOf, type PodName } from "../../core/pod/record";
import { toDecision } from "../../core/pod/result";
import type { Submission } from "../../core/pod/submission";
import { withNames } from "../../core/pod/submission";
import type { Decision, Result } from "../../core/values";
import { decisionSchema, statusSchema } from "../../core/values";
import { toSubmissions } from "../../hosts/submissions";
import { bindingSchema } from "../../manifest/kubernetes/binding";
import { preconditionsOf } from "../../manifest/kubernetes/pod";
import type { Manifests } from "../../manifest/read";
import { warningsOf } from "../../manifest/read";
import { directoryOf, type Env, fleetOf } from "../../objects/env";
import { logRefusals } from "../../objects/log";
import type { Created, Directory } from "../../scheduling/directory";
import { type DirectoryEntry, isStopping, refusedResult, rowOf } from "../../scheduling/entry";
import { place } from "../../scheduling/placement";
import { inGroups, shardOf, zip } from "../../scheduling/shards";
import { podListSchema, storedPodSchema } from "../../wire/schemas";
import { admitOptions, readBody } from "../admission";
import { readOne, refuseBody } from "../body";
import { readRenewal, renewalRequest } from "../renewal";
import { entryPage } from "../sharded";
import {
  type App,
  deleteOptions,
  errors,
  json,
  ledger,
  manifestOptions,
  manifestsBody,
  noOptions,
  paging,
  podPath,
  requireTtl,
  toList,
  ttlOption,
  yamlOrJson,
} from "../shared";
import { showPod } from "../views";
import { requireSameName } from "./pods";

const POD = "/v1/pods/{namespace}/{name}";

const params = podPath.omit({ node: true });
const creation = {
  query: z.strictObject({ dryRun: admitOptions.dryRun, ttlSeconds: ttlOption, ...manifestOptions }),
  body: manifestsBody,
};
const thePod = { 200: json("The pod", storedPodSchema), ...errors };

export function addSchedulingRoutes(app: App): void {
  addCreateAndList(app);
  addOnePod(app);
  addBinding(app);
  addPlacement(app);
}

function shardFor(env: Env, pod: PodName): ReturnType<typeof directoryOf> {
  return directoryOf(env, shardOf(keyOf(pod)));
}

function unboundPods({ workloads }: Manifests): Submission[] {
  for (const { replication, phase, where } of workloads) {
    if (replication === "everyNode")
      throw where.at("kind").invalid("runs on every node; post it to each, as apply -l does");
    if (isFinished(phase))
      throw where.at("status", "phase").invalid("says that the pod has ended, so it needs no node");
  }
  return toSubmissions(workloads);
}

/** A generated name that happens to be taken is generated again. */
async function create(
  env: Env,
  pods: readonly Submission[],
  terms: Parameters<Directory["create"]>[1],
): Promise<Created[]> {
  const named = withNames(
    pods,
    () => crypto.randomUUID(),
    () => false,
  );
  const created = await inGroups(
    named,
    (pod) => shardOf(keyOf(pod)),
    (shard, group) => directoryOf(env, shard).create(group, terms),
  );
  return Promise.all(
    zip(pods, created).map(async ([pod, each]) =>
      pod.generateName && each.outcome === "taken"
        ? ((await create(env, [pod], terms))[0] ?? each)
        : each,
    ),
  );
}

function takenMessage(entry: DirectoryEntry): string {
  if (isStopping(entry))
    return `pod ${keyOf(entry)} is still stopping on ${entry.node}; try again once it has`;
  return `pod ${keyOf(entry)} already exists${entry.node ? ` on ${entry.node}` : ""}, with another spec or metadata; delete it first`;
}

function addCreateAndList(app: App): void {
  const answer = z.union([storedPodSchema, podListSchema]);
  app.openapi(
    {
      method: "post",
      path: "/v1/pods",
      summary: "Create pods that wait for a binding",
      request: creation,
      responses: {
        200: json("They exist already", answer),
        201: json("The pod, or a list of several", answer),
        ...errors,
      },
    },
    async (c) => {
      const options = c.req.valid("query");
      requireTtl(options.ttlSeconds);
      const pods = unboundPods(await readBody(c.req.raw, options));
      const attempt = async (dryRun: boolean | undefined): Promise<Created[]> => {
        const created = await create(c.env, pods, { ttlSeconds: options.ttlSeconds, dryRun });
        const taken = created.find(({ outcome }) => outcome === "taken");
        if (taken) throw new StatusError("Conflict", takenMessage(taken.entry));
        return created;
      };
      // They fall to several shards, and an error should leave none of them behind.
      if (pods.length > 1) await attempt(true);
      const created = await attempt(options.dryRun);
      const items = created.map(({ entry }) => showPod(c, rowOf(entry), entry.grant?.node));
      const body = items.length === 1 && items[0] ? items[0] : toList("PodList", items, {});
      return c.json(body, created.some(({ outcome }) => outcome === "created") ? 201 : 200);
    },
  );

  app.openapi(
    {
      method: "get",
      path: "/v1/pods",
      summary: "List the pods that are unassigned, or were bound or placed",
      request: { query: z.strictObject(paging(z.tuple([z.string(), z.string()]))) },
      responses: { 200: json("A page of pods", podListSchema), ...errors },
    },
    async (c) => {
      const { limit, continue: after = ["", ""] } = c.req.valid("query");
      const page = await entryPage(c.env, after, limit);
      return c.json(
        toList(
          "PodList",
          page.items.map((entry) => showPod(c, rowOf(entry), entry.grant?.node)),
          page,
        ),
        200,
      );
    },
  );
}

function addOnePod(app: App): void {
  app.openapi(
    {
      method: "get",
      path: POD,
      summary: "Read a pod, wherever it is",
      request: { params, query: noOptions },
      responses: thePod,
    },
    async (c) => {
      const name = c.req.valid("param");
      const entry = await shardFor(c.env, name).getEntry(name);
      const row = entry.node
        ? await ledger(c, entry.node).getPod({ ...name, uid: entry.uid })
        : rowOf(entry);
      return c.json(showPod(c, row, entry.node), 200);
    },
  );

  app.openapi(
    {
      method: "delete",
      path: POD,
      summary: "Delete a pod, wherever it is",
      request: { params, query: deleteOptions },
      responses: thePod,
    },
    async (c) => {
      const name = c.req.valid("param");
      const { force = false, ...expected } = c.req.valid("query");
      await refuseBody(c.req.raw);
      const row = await shardFor(c.env, name).deletePod({ ...name, ...expected }, force);
      return c.json(showPod(c, row, row.node), 200);
    },
  );

  app.openapi(
    {
      method: "post",
      path: `${POD}/renew`,
      summary: "Extend a lease, wherever it is",
      request: { params, ...renewalRequest },
      responses: thePod,
    },
    async (c) => {
      const name = c.req.valid("param");
      const { uid, ttlSeconds } = await readRenewal(c.req.raw, c.req.valid("query"));
      const { node } = await shardFor(c.env, name).getEntry(name);
      if (!node)
        throw new StatusError(
          "Conflict",
          `pod ${keyOf(name)} has no node, and so no lease to renew`,
        );
      return c.json(
        showPod(c, await ledger(c, node).renew({ ...name, uid }, ttlSeconds), node),
        200,
      );
    },
  );
}

function decisionOf(results: Result[], warnings: string[] = []): [Decision, 201 | 409] {
  const decision = toDecision(results, warnings);
  return [decision, decision.admitted ? 201 : 409];
}

function addBinding(app: App): void {
  app.openapi(
    {
      method: "post",
      path: `${POD}/binding`,
      summary: "Bind a pod to a node",
      request: { params, query: noOptions, body: yamlOrJson(bindingSchema) },
      responses: {
        201: json("Bound", decisionSchema),
        409: json(
          "Refused by the node, bound already, or a precondition failed",
          z.union([decisionSchema, statusSchema]),
        ),
        ...errors,
      },
    },
    async (c) => {
      const name = c.req.valid("param");
      const { value, where } = await readOne(c.req.raw);
      const { metadata, target } = where.parse(bindingSchema, value);
      requireSameName(
        { namespace: metadata?.namespace || name.namespace, name: metadata?.name || name.name },
        name,
      );
      const assignment = { ...name, ...preconditionsOf(metadata ?? {}), node: target.name };
      const results = await shardFor(c.env, name).bind(assignment);
      logRefusals(results);
      return c.json(...decisionOf(results));
    },
  );
}

function addPlacement(app: App): void {
  app.openapi(
    {
      method: "post",
      path: "/v1/placements",
      summary: "Create pods, pick their nodes and bind them",
      request: creation,
      responses: {
        201: json("All have a node", decisionSchema),
        409: json("Some found none", decisionSchema),
        ...errors,
      },
    },
    async (c) => {
      const { dryRun, ttlSeconds, ...options } = c.req.valid("query");
      requireTtl(ttlSeconds);
      const manifests = await readBody(c.req.raw, options);
      const pods = unboundPods(manifests);
      const created = await create(c.env, pods, { placed: true, ttlSeconds, dryRun });
      const older = oldestFirst(Date.now());
      const entries = zip(pods, created)
        .filter(([, { outcome }]) => outcome !== "taken")
        .sort(([a], [b]) => older(a, b))
        .map(([, { entry }]) => entry);
      const placed = new Map(zip(entries, await place(fleetOf(c.env), entries, dryRun)));
      const results = zip(pods, created).map(
        ([pod, { entry }]) =>
          placed.get(entry) ??
          refusedResult(pod, { reason: "AlreadyExists", message: takenMessage(entry) }),
      );
      if (!dryRun) logRefusals(results);
      return c.json(...decisionOf(results, warningsOf(manifests)));
    },
  );
}
