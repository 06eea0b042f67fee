import { z } from "@hono/zod-openapi";
import pMap from "p-map";
import { badRequest, type StatusError } from "../../../core/errors";
import { canonicalJson } from "../../../core/json";
import { describeBehind } from "../../../core/ledger/behind";
import type { Document } from "../../../core/location";
import { mapPage } from "../../../core/page";
import { without } from "../../../core/pick-fields";
import type { PodName } from "../../../core/pod/record";
import type { Submission } from "../../../core/pod/schema";
import { versionInName } from "../../../core/pod/template";
import { orNothing } from "../../../manifest/kubernetes/annotated-ports";
import {
  patienceOf,
  readPolicy,
  requireKeepable,
  withUnjudged,
} from "../../../manifest/kubernetes/policy";
import { toSubmissions } from "../../../manifest/submissions";
import { cursorOfEntry } from "../../../placement/entry";
import type { Remote } from "../../../placement/fleet";
import { mergedPage, shardOfPod } from "../../../placement/shards";
import { readFleet } from "../../../placement/survey";
import { renderPod, toList } from "../../../protocol/render";
import {
  podListSchema,
  revisionListSchema,
  type StoredPod,
  storedWorkloadSchema,
  workloadListSchema,
} from "../../../protocol/schemas";
import { runsVersion, templateOf } from "../../../workloads/config";
import type { WorkloadSpec, WorkloadView } from "../../../workloads/record";
import { renderWorkload, toWorkloadSpec } from "../../../workloads/spec";
import type { Workloads } from "../../../workloads/workloads";
import type { Env } from "../../env";
import { fleetOf, workloadsOf } from "../../rpc/stubs";
import { creationOptions, readBody, requireSameName } from "../admission";
import { FLEET_READERS } from "../auth";
import { MANIFESTS } from "../body";
import { resolveFor, warningsOfConfig } from "../bundles";
import { inOwnNamespace } from "../confinement";
import { agreeing, entryQuery, option, paged } from "../options";
import { route } from "../route";
import { showPod, showRevision, showWorkload } from "../views";

const WORKLOAD = "/v1/workloads/{namespace}/{name}";
const THE_WORKLOAD = { 200: ["The workload", storedWorkloadSchema] } as const;
const changeOptions = z.strictObject({
  dryRun: creationOptions.dryRun,
  uid: option.text,
  resourceVersion: option.text,
});

function shardFor(env: Env, name: PodName): Remote<Workloads> {
  return workloadsOf(env, shardOfPod(name));
}

/** With the `fault` that keeps it from being taken, unless it is stored like that already. */
function readWorkloadSpec(
  body: Document[],
  name: PodName,
): { wanted: WorkloadSpec; fault?: StatusError } {
  const {
    templates: [first, ...others],
    documents: [written = {}],
  } = readBody(body, { namespace: name.namespace });
  if (!first || others.length > 0) throw badRequest("PUT takes exactly one workload");
  const workload = withUnjudged(first);
  const policy = readPolicy(workload, written.spec);
  requireSameName(
    { ...workload, name: workload.generateName ? `${workload.name}*` : workload.name },
    name,
    "workload",
  );
  const [pod] = toSubmissions([{ ...workload, replicas: 1 }]) as [Submission];
  const wanted = toWorkloadSpec(workload, pod, written, {
    policy,
    patienceMs: patienceOf(workload),
  });
  let fault: StatusError | undefined;
  orNothing(
    () => requireKeepable(workload, written.spec),
    (error) => {
      fault = error;
    },
  );
  return { wanted, fault };
}

/** A stored workload can always be scaled, whatever would be said of it if it were new. */
async function requireOnlyScaled(
  env: Env,
  wanted: WorkloadSpec,
  fault: StatusError,
): Promise<void> {
  const known = await shardFor(env, wanted)
    .getWorkload({ namespace: wanted.namespace, name: wanted.name })
    .catch(() => undefined);
  const apartFromCount = (manifest: string): string =>
    canonicalJson(without(JSON.parse(manifest).spec, "replicas"));
  if (
    !known ||
    templateOf(known.workload.versions[0]) !== wanted.version.id ||
    apartFromCount(known.workload.manifest) !== apartFromCount(wanted.manifest)
  )
    throw fault;
}

const MOST_NODES_TOLD = 5;
const [NODES_PER_PAGE, PODS_PER_NODE] = [25, 250];

/** A warning for each node that stays Behind once this workload has adopted its replicas. */
async function nodesBehind(env: Env, { workload }: WorkloadView): Promise<string[]> {
  const [current] = workload.versions;
  const { nodes } = await readFleet(fleetOf(env));
  return nodes
    .flatMap(({ name, strays = [] }) => {
      const left = strays.filter(
        (stray) => !runsVersion(stray, versionInName(workload, stray), current),
      );
      return left.length > 0 ? describeBehind(name, left) : [];
    })
    .slice(0, MOST_NODES_TOLD);
}

export const workloadRoutes = [
  route("GET /v1/workloads", {
    summary: "List the workloads",
    roles: FLEET_READERS,
    query: entryQuery,
    answers: { 200: ["A page of workloads", workloadListSchema] },
    async handle(call) {
      const { after } = call.query;
      const page = await mergedPage<WorkloadView>(
        call.query,
        ({ workload }) => cursorOfEntry(workload),
        (shard, most) => workloadsOf(call.env, shard).listWorkloads({ after, limit: most }),
      );
      return [
        200,
        toList(
          "WorkloadList",
          mapPage(
            inOwnNamespace(call.identity, page, ({ workload }) => workload.namespace),
            (shown) => showWorkload(call, shown),
          ),
        ),
      ];
    },
  }),

  route(`GET ${WORKLOAD}`, {
    summary: "Read a workload, with its status",
    roles: FLEET_READERS,
    answers: THE_WORKLOAD,
    handle: async (call) => [
      200,
      showWorkload(call, await shardFor(call.env, call.params).getWorkload(call.params)),
    ],
  }),

  route(`PUT ${WORKLOAD}`, {
    summary: "Keep a Deployment, ReplicaSet, ReplicationController or DaemonSet up",
    grows: true,
    roles: ["scheduler"],
    query: changeOptions.extend({ assumeConfig: creationOptions.assumeConfig }),
    body: MANIFESTS,
    answers: { ...THE_WORKLOAD, 201: ["The workload, created", storedWorkloadSchema] },
    async handle({ params, query, body, env }) {
      const { wanted, fault } = readWorkloadSpec(body, params);
      if (fault) await requireOnlyScaled(env, wanted, fault);
      const uid = agreeing("uid", query.uid, wanted.uid);
      const resourceVersion = agreeing(
        "resourceVersion",
        query.resourceVersion,
        wanted.resourceVersion,
      );
      const { pod } = wanted.version;
      const isAssumed = query.dryRun && query.assumeConfig;
      const resolved = pod.config && !isAssumed ? await resolveFor(env, pod) : undefined;
      const shown = await shardFor(env, params).putWorkload(
        { ...wanted, uid, resourceVersion, resolved },
        query.dryRun,
      );
      const { status, ...stored } = renderWorkload(shown);
      const warnings = [
        ...(status.warnings ?? []),
        ...(resolved ? warningsOfConfig(resolved) : []),
        ...(await nodesBehind(env, shown)),
      ];
      const told = { ...status, warnings: warnings.length > 0 ? warnings : undefined };
      return [shown.created ? 201 : 200, { ...stored, status: told }];
    },
  }),

  route(`DELETE ${WORKLOAD}`, {
    summary: "Delete a workload; its replicas are then stopped",
    roles: ["scheduler"],
    query: changeOptions,
    answers: THE_WORKLOAD,
    handle: async ({ params, query: { dryRun, ...expected }, env }) => [
      200,
      renderWorkload(
        await shardFor(env, params).deleteWorkload({ ...params, ...expected }, dryRun),
      ),
    ],
  }),

  route(`POST ${WORKLOAD}/undo`, {
    summary: "Go back to the last version that served",
    roles: ["scheduler"],
    query: changeOptions.extend({ toRevision: option.whole(1, 2 ** 40) }),
    answers: THE_WORKLOAD,
    handle: async ({ params, query: { dryRun, toRevision, ...expected }, env }) => [
      200,
      renderWorkload(
        await shardFor(env, params).undoWorkload({ ...params, ...expected }, dryRun, toRevision),
      ),
    ],
  }),

  route(`GET ${WORKLOAD}/pods`, {
    summary: "List a workload's pods, by node",
    roles: FLEET_READERS,
    query: paged(z.tuple([z.string()]), {}),
    answers: { 200: ["Those of 25 nodes, and at most 250 of each", podListSchema] },
    async handle(call) {
      const { after: [after] = [""], limit } = call.query;
      const hosts = (await shardFor(call.env, call.params).listHosts(call.params)).filter(
        (node) => node > after,
      );
      const nodes = hosts.slice(0, Math.min(limit, NODES_PER_PAGE));
      const unanswered: string[] = [];
      const podsOn = async (node: string): Promise<StoredPod[]> => {
        const rows = await call
          .reads(node)
          .listReplicas(call.params, Math.min(limit, PODS_PER_NODE))
          .catch((error: Error) => void unanswered.push(error.message));
        return (rows ?? []).map((row) => showPod(call, renderPod(row, node)));
      };
      const items = (await pMap(nodes, podsOn, { concurrency: 8 })).flat();
      const next = hosts.length > nodes.length ? nodes.slice(-1) : undefined;
      return [
        200,
        toList("PodList", { items, next, unanswered: unanswered[0] ? unanswered : undefined }),
      ];
    },
  }),

  route(`GET ${WORKLOAD}/revisions`, {
    summary: "List a workload's versions, the current one first",
    roles: FLEET_READERS,
    answers: { 200: ["The versions", revisionListSchema] },
    async handle(call) {
      const history = await shardFor(call.env, call.params).listRevisions(call.params);
      const items = history.map((each) => showRevision(call, each));
      return [200, toList("RevisionList", { items })];
    },
  }),
];
