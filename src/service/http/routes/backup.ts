// What `portledger export` and `import` call.

import { z } from "@hono/zod-openapi";
import { groupBy } from "../../../core/collections";
import { CONFIG_KINDS, type ConfigRecord } from "../../../core/config/schema";
import { requireWithin } from "../../../core/errors";
import { type DirectoryEntry, directoryEntrySchema } from "../../../core/fleet/schema";
import { tombstoneSchema } from "../../../core/ledger/tombstone";
import { LIMITS } from "../../../core/limits";
import type { Page, PageQuery } from "../../../core/page";
import type { PodName } from "../../../core/pod/record";
import { readPatchedNode } from "../../../manifest/kubernetes/node";
import { cursorOfEntry, type EntryCursor } from "../../../placement/entry";
import { mergedPage, shardOf, shardOfPod } from "../../../placement/shards";
import {
  nodePartSchema,
  type SavedWorkload,
  savedConfigSchema,
  savedWorkloadSchema,
} from "../../../protocol/backup";
import { toList } from "../../../protocol/render";
import { type List, tokenRecordSchema } from "../../../protocol/schemas";
import { completeIndex, namePage } from "../../repair";
import { configShardOf, directoryOf, tokensOf, workloadsOf } from "../../rpc/stubs";
import { bury } from "../../tombstones";
import { parsed } from "../body";
import { entryQuery, option, paged, podQuery } from "../options";
import { revoke } from "../revocations";
import { route } from "../route";

const NODES = "/v1/backup/nodes";
const ENTRIES = "/v1/backup/pods";

const WORKLOADS = "/v1/backup/workloads";
const anyList = z.looseObject({ kind: z.string(), items: z.array(z.unknown()) });

const IMPORT = {
  grows: true,
  roles: [],
  query: z.strictObject({ overwrite: option.flag, dryRun: option.flag }),
  answers: {
    200: [
      "How many pods were written",
      z.object({
        kind: z.literal("Imported"),
        pods: z.int(),
        warnings: z.array(z.string()).optional(),
      }),
    ],
  },
} as const;

async function directoryList<Item>(
  kind: string,
  query: PageQuery<EntryCursor>,
  nameOf: (item: Item) => PodName,
  read: (shard: number, query: PageQuery<EntryCursor>) => Promise<Page<Item>>,
): Promise<List<Item>> {
  const page = await mergedPage<Item>(
    query,
    (item) => cursorOfEntry(nameOf(item)),
    (shard, limit) => read(shard, { ...query, limit }),
  );
  return toList(kind, page);
}

export const backupRoutes = [
  route(`GET ${NODES}`, {
    summary: "List the names that have a ledger",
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
        { kind: "Imported", ...(await writes(name).restore({ ...part, node: record }, query)) },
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
      await directoryList<DirectoryEntry>(
        "EntryList",
        query,
        (entry) => entry,
        (shard, page) => directoryOf(env, shard).list(page),
      ),
    ],
  }),

  route(`POST ${ENTRIES}`, {
    ...IMPORT,
    summary: "Import entries of the pod directory",
    body: parsed(z.object({ entries: z.array(directoryEntrySchema) }), LIMITS.reviewBytes),
    async handle({ query: { overwrite = false, dryRun = false }, body, env }) {
      requireWithin("entries in one request", body.entries.length, LIMITS.podsPerRequest);
      let pods = 0;
      for (const [shard, entries] of groupBy(body.entries, shardOfPod))
        pods += await directoryOf(env, shard).restore(entries, overwrite, dryRun);
      return [200, { kind: "Imported", pods }];
    },
  }),

  route("GET /v1/backup/tombstones", {
    summary: "Export what keeps the tokens of deleted nodes revoked",
    roles: [],
    query: paged(z.tuple([z.string()]), {}),
    answers: { 200: ["A page of tombstones", anyList] },
    handle: async ({ query, env }) => [
      200,
      toList("TombstoneList", await tokensOf(env).listTombstones(query)),
    ],
  }),

  route("POST /v1/backup/tombstones", {
    ...IMPORT,
    summary: "Import tombstones",
    body: parsed(z.object({ tombstones: z.array(tombstoneSchema) }), LIMITS.reviewBytes),
    async handle({ query, body, env, writes }) {
      const nothing = { host: [], releases: [], horizon: 0, pods: [], events: [] };
      for (const { name, revision, tokenEpoch } of query.dryRun
        ? []
        : await bury(env, body.tombstones))
        await writes(name).restore({ ...nothing, revision, marks: { tokenEpoch } }, {});
      return [200, { kind: "Imported", pods: 0 }];
    },
  }),

  route("POST /v1/backup/tokens", {
    ...IMPORT,
    summary: "Import the list of tokens, with its revocations",
    body: parsed(
      z.object({ tokens: z.array(tokenRecordSchema).max(LIMITS.tokens) }),
      LIMITS.reviewBytes,
    ),
    async handle({ query, body: { tokens }, env }) {
      if (!query.dryRun) {
        await tokensOf(env).restoreTokens(tokens);
        for (const { id, revokedAt } of tokens) if (revokedAt) await revoke(env, id);
      }
      return [200, { kind: "Imported", pods: 0 }];
    },
  }),

  ...CONFIG_KINDS.map((kind) =>
    route(`GET /v1/backup/${kind.toLowerCase()}s`, {
      summary: `Export the ${kind}s, with their values`,
      roles: [],
      query: entryQuery,
      answers: { 200: [`A page of ${kind}s`, anyList] },
      handle: async ({ query, env }) => [
        200,
        await directoryList<ConfigRecord>(
          "SavedConfigList",
          query,
          (config) => config,
          (shard, page) => configShardOf(env, shard).listConfigs(kind, page),
        ),
      ],
    }),
  ),

  route("POST /v1/backup/configs", {
    ...IMPORT,
    summary: "Import ConfigMaps and Secrets",
    body: parsed(z.object({ configs: z.array(savedConfigSchema) }), LIMITS.reviewBytes),
    async handle({ query: { overwrite = false, dryRun = false }, body, env }) {
      for (const [shard, saved] of groupBy(body.configs, ({ namespace }) => shardOf(namespace)))
        await configShardOf(env, shard).restoreConfigs(saved, overwrite, dryRun);
      return [200, { kind: "Imported", pods: 0 }];
    },
  }),

  route(`GET ${WORKLOADS}`, {
    summary: "Export the workloads",
    roles: [],
    query: entryQuery,
    answers: { 200: ["A page of workloads, with their earlier templates", anyList] },
    handle: async ({ query, env }) => [
      200,
      await directoryList<SavedWorkload>(
        "SavedWorkloadList",
        query,
        ({ workload }) => workload,
        (shard, page) => workloadsOf(env, shard).backUpWorkloads(page),
      ),
    ],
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
      const warnings: string[] = [];
      for (const [shard, saved] of groupBy(body.workloads, ({ workload }) => shardOfPod(workload)))
        warnings.push(
          ...(await workloadsOf(env, shard).restoreWorkloads(saved, overwrite, dryRun)),
        );
      return [200, { kind: "Imported", pods: 0, warnings }];
    },
  }),
];
