// What `portledger export` and `import` call.

import { z } from "@hono/zod-openapi";
import { groupBy } from "../../core/collections";
import { requireWithin } from "../../core/errors";
import { LIMITS } from "../../core/limits";
import { readPatchedNode } from "../../manifest/kubernetes/node";
import { directoryOf, fleetOf, workloadsOf } from "../../objects/env";
import { completeIndex, namePage } from "../../objects/repair";
import { cursorOfEntry } from "../../scheduling/entry";
import { entryPage } from "../../scheduling/pods";
import { mergedPage, shardOfPod } from "../../scheduling/shards";
import type { SavedWorkload } from "../../scheduling/workloads/workloads";
import { entrySchema, nodePartSchema, savedWorkloadSchema } from "../../wire/backup";
import { toList } from "../../wire/render";
import { parsed } from "../body";
import { entryQuery, option, paged, podQuery } from "../options";
import { route } from "../route";

const NODES = "/v1/backup/nodes";
const ENTRIES = "/v1/backup/pods";

const WORKLOADS = "/v1/backup/workloads";
const anyList = z.looseObject({ kind: z.string(), items: z.array(z.unknown()) });

const IMPORT = {
  roles: [],
  query: z.strictObject({ overwrite: option.flag, dryRun: option.flag }),
  answers: {
    200: ["How many pods were written", z.object({ kind: z.literal("Imported"), pods: z.int() })],
  },
} as const;

export const backupRoutes = [
  route(`GET ${NODES}`, {
    summary: "List every name that was ever registered",
    roles: [],
    query: paged(z.tuple([z.string()]), {}),
    answers: {
      200: [
        "A page of names; the first also has the ledgers that are unreadable and unlisted",
        anyList,
      ],
    },
    async handle({ env, query }) {
      const unreadable = query.after ? [] : await completeIndex(env);
      return [200, { ...toList("NameList", await namePage(env, query)), unreadable }];
    },
  }),

  route(`GET ${NODES}/{node}`, {
    summary: "Export a node, with a page of its pods",
    roles: [],
    query: podQuery,
    answers: { 200: ["The pods as items, and the rest as ground", anyList] },
    async handle({ params, query, reads }) {
      const { ground, ...page } = await reads(params.node).getBackup(query);
      const node = ground.node && { ...ground.node, settings: undefined };
      return [200, { ...toList("NodeBackup", page), ground: { ...ground, node } }];
    },
  }),

  route(`POST ${NODES}/{node}`, {
    ...IMPORT,
    summary: "Import a part of a node",
    body: parsed(nodePartSchema, LIMITS.reviewBytes),
    async handle({ params: { node: name }, query, body: { node, ...part }, writes }) {
      const record = node && {
        ...node,
        settings: readPatchedNode(name, node.manifest, "{}").settings,
      };
      return [
        200,
        { kind: "Imported", pods: await writes(name).restore({ ...part, node: record }, query) },
      ];
    },
  }),

  route(`GET ${ENTRIES}`, {
    summary: "Export the pod directory",
    roles: [],
    query: entryQuery,
    answers: { 200: ["A page of entries", anyList] },
    handle: async ({ query, env }) => [
      200,
      toList("EntryList", await entryPage(fleetOf(env), query)),
    ],
  }),

  route(`POST ${ENTRIES}`, {
    ...IMPORT,
    summary: "Import entries of the pod directory",
    body: parsed(z.object({ entries: z.array(entrySchema) }), LIMITS.reviewBytes),
    async handle({ query: { overwrite = false, dryRun = false }, body, env }) {
      requireWithin("entries in one request", body.entries.length, LIMITS.podsPerRequest);
      let pods = 0;
      for (const [shard, entries] of groupBy(body.entries, shardOfPod))
        pods += await directoryOf(env, shard).restore(entries, overwrite, dryRun);
      return [200, { kind: "Imported", pods }];
    },
  }),

  route(`GET ${WORKLOADS}`, {
    summary: "Export the workloads",
    roles: [],
    query: entryQuery,
    answers: { 200: ["A page of workloads, with their earlier templates", anyList] },
    async handle({ query: { after, limit }, env }) {
      const page = await mergedPage<SavedWorkload>(
        limit,
        ({ workload }) => cursorOfEntry(workload),
        (shard, most) => workloadsOf(env, shard, true).backUp({ after, limit: most }),
      );
      return [200, toList("SavedWorkloadList", page)];
    },
  }),

  route(`POST ${WORKLOADS}`, {
    ...IMPORT,
    summary: "Import workloads",
    body: parsed(z.object({ workloads: z.array(savedWorkloadSchema) }), LIMITS.reviewBytes),
    async handle({ query: { overwrite = false, dryRun = false }, body, env }) {
      requireWithin(
        "nodes of workloads in one request",
        body.workloads.reduce((sum, { nodes }) => sum + nodes.length, 0),
        LIMITS.claimsPerRequest,
      );
      for (const [shard, saved] of groupBy(body.workloads, ({ workload }) => shardOfPod(workload)))
        await workloadsOf(env, shard, true).restore(saved, overwrite, dryRun);
      return [200, { kind: "Imported", pods: 0 }];
    },
  }),
];
