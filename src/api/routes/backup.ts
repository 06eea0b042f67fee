// What `portledger export` and `import` call.
import { z } from "@hono/zod-openapi";
import type { NodePart } from "../../core/ledger/restore";
import { LIMITS } from "../../core/limits";
import type { Location } from "../../core/location";
import { keyOf } from "../../core/pod/record";
import { readPatchedNode } from "../../manifest/kubernetes/node";
import { directoryOf, indexOf } from "../../objects/env";
import type { DirectoryEntry } from "../../scheduling/entry";
import { ALL_SHARDS, groupBy, shardOf } from "../../scheduling/shards";
import { entrySchema, nodePartSchema } from "../../wire/backup";
import { readOne } from "../body";
import { entryPage } from "../sharded";
import {
  type App,
  errors,
  json,
  ledger,
  nodePath,
  noOptions,
  option,
  paging,
  toList,
  yamlOrJson,
} from "../shared";

const listOf = (item: z.ZodType): z.ZodType =>
  z.looseObject({ kind: z.string(), items: z.array(item) });
const anyObject = z.looseObject({});
const importOptions = z.strictObject({ overwrite: option.flag, dryRun: option.flag });
const imported = {
  200: json("How many pods were written", z.object({ kind: z.literal("Imported"), pods: z.int() })),
  ...errors,
};
const entriesSchema = z.object({ entries: z.array(entrySchema) });

export function addBackupRoutes(app: App): void {
  addNodes(app);
  addDirectory(app);
}

function addNodes(app: App): void {
  app.openapi(
    {
      method: "get",
      path: "/v1/backup/nodes",
      summary: "List every name that was ever registered",
      request: { query: noOptions },
      responses: { 200: json("The names", listOf(z.string())), ...errors },
    },
    async (c) => {
      const names = await Promise.all(ALL_SHARDS.map((shard) => indexOf(c.env, shard).listNames()));
      return c.json(toList("NameList", names.flat().sort(), {}), 200);
    },
  );

  const path = "/v1/backup/nodes/{node}";
  app.openapi(
    {
      method: "get",
      path,
      summary: "Export a node, with a page of its pods",
      request: {
        params: nodePath,
        query: z.strictObject({
          live: option.flag,
          ...paging(z.tuple([z.string(), z.string(), z.int()])),
        }),
      },
      responses: {
        200: json("The pods as items, and the rest as ground", listOf(anyObject)),
        ...errors,
      },
    },
    async (c) => {
      const { continue: after, ...query } = c.req.valid("query");
      const { pods, next, node, ...rest } = await ledger(c, c.req.valid("param").node).getBackup({
        ...query,
        after,
      });
      const ground = { ...rest, node: node && { ...node, settings: undefined } };
      return c.json(
        { ...toList("NodeBackup", pods, { revision: rest.revision, next }), ground },
        200,
      );
    },
  );

  app.openapi(
    {
      method: "post",
      path,
      summary: "Import a part of a node",
      request: { params: nodePath, query: importOptions, body: yamlOrJson(nodePartSchema) },
      responses: imported,
    },
    async (c) => {
      const { node } = c.req.valid("param");
      const { value, where } = await readOne(c.req.raw, LIMITS.reviewBytes);
      const pods = await ledger(c, node).restore(
        readNodePart(node, value, where),
        c.req.valid("query"),
      );
      return c.json({ kind: "Imported" as const, pods }, 200);
    },
  );
}

function addDirectory(app: App): void {
  const path = "/v1/backup/pods";
  app.openapi(
    {
      method: "get",
      path,
      summary: "Export the pod directory",
      request: { query: z.strictObject(paging(z.tuple([z.string(), z.string()]))) },
      responses: { 200: json("A page of entries", listOf(anyObject)), ...errors },
    },
    async (c) => {
      const { limit, continue: after = ["", ""] } = c.req.valid("query");
      const page = await entryPage(c.env, after, limit);
      return c.json(toList("EntryList", page.items, page), 200);
    },
  );

  app.openapi(
    {
      method: "post",
      path,
      summary: "Import entries of the pod directory",
      request: { query: importOptions, body: yamlOrJson(entriesSchema) },
      responses: imported,
    },
    async (c) => {
      const { overwrite = false, dryRun = false } = c.req.valid("query");
      const { value, where } = await readOne(c.req.raw, LIMITS.reviewBytes);
      const groups = groupBy<DirectoryEntry, number>(
        where.parse(entriesSchema, value).entries,
        (entry) => shardOf(keyOf(entry)),
      );
      let pods = 0;
      for (const [shard, entries] of groups)
        pods += await directoryOf(c.env, shard).restore(entries, overwrite, dryRun);
      return c.json({ kind: "Imported" as const, pods }, 200);
    },
  );
}

function readNodePart(nodeName: string, value: unknown, where: Location): NodePart {
  const { node, ...part } = where.parse(nodePartSchema, value);
  return {
    ...part,
    node: node && { ...node, settings: readPatchedNode(nodeName, node.manifest, "{}").settings },
  };
}
