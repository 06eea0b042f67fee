// ConfigMaps and Secrets. No answer here has a Secret's values.

import { z } from "@hono/zod-openapi";
import { CONFIG_KINDS, type ConfigKind, type ConfigRecord } from "../../../core/config/schema";
import { isObject } from "../../../core/json";
import { mapPage } from "../../../core/page";
import { CONFIG_SCHEMAS, readConfig } from "../../../manifest/kubernetes/config";
import { cursorOfEntry } from "../../../placement/entry";
import { mergedPage } from "../../../placement/shards";
import { renderConfig } from "../../../protocol/config";
import { toList } from "../../../protocol/render";
import { CONFIG_PATHS } from "../../../protocol/routes";
import { configListSchema, type StoredConfig, storedConfigSchema } from "../../../protocol/schemas";
import { configShardOf, configsOf } from "../../rpc/stubs";
import { creationOptions, requireSameName } from "../admission";
import { oneDocument } from "../body";
import { entryQuery, option } from "../options";
import { type Call, type Route, route } from "../route";

const { dryRun } = creationOptions;
const more = option.flag.describe(
  "More changes follow, so workloads wait some seconds, and roll once for all",
);

function show({ identity }: Call, config: ConfigRecord): StoredConfig {
  return renderConfig(config, identity.role !== "viewer");
}

function routesOf(kind: ConfigKind): Route[] {
  const list = CONFIG_PATHS[kind];
  const one = `${list}/{namespace}/{name}` as const;
  const found = { 200: [`The ${kind}`, storedConfigSchema] } as const;
  return [
    route(`GET ${list}`, {
      summary: `List the ${kind}s`,
      roles: ["scheduler", "viewer"],
      query: entryQuery,
      answers: { 200: [`A page of ${kind}s`, configListSchema] },
      async handle(call) {
        const { after } = call.query;
        const page = await mergedPage<ConfigRecord>(call.query, cursorOfEntry, (shard, most) =>
          configShardOf(call.env, shard).listConfigs(kind, { after, limit: most }),
        );
        const shown = mapPage(page, (config) => show(call, config));
        return [200, toList(`${kind}List`, shown)];
      },
    }),

    route(`GET ${one}`, {
      summary: `Read a ${kind}`,
      roles: ["scheduler", "viewer"],
      answers: found,
      async handle(call) {
        const { params, env } = call;
        return [
          200,
          show(call, await configsOf(env, params.namespace).getConfig({ ...params, kind })),
        ];
      },
    }),

    route(`PUT ${one}`, {
      summary: `Set a ${kind}; the workloads that use it then roll`,
      grows: true,
      roles: ["scheduler"],
      query: z.strictObject({ dryRun, more }),
      body: oneDocument(CONFIG_SCHEMAS[kind]),
      answers: { ...found, 201: [`The ${kind}, created`, storedConfigSchema] },
      async handle(call) {
        const { params, query, body, env } = call;
        const { value, where } = body;
        if (!isObject(value) || (value.kind ?? kind) !== kind)
          throw where.invalid(`must be a ${kind}`);
        const wanted = readConfig(kind, value, where, params.namespace);
        requireSameName(wanted, params, kind);
        const shard = configsOf(env, params.namespace);
        const { config, outcome } = await shard.putConfig(wanted, query.dryRun);
        if (!query.dryRun && !query.more) await shard.announceConfigs(params.namespace);
        return [outcome === "created" ? 201 : 200, { ...show(call, config), status: { outcome } }];
      },
    }),

    route(`DELETE ${one}`, {
      summary: `Delete a ${kind}; pods that run keep its values`,
      roles: ["scheduler"],
      query: z.strictObject({ dryRun }),
      answers: found,
      async handle(call) {
        const { params, query, env } = call;
        const shard = configsOf(env, params.namespace);
        const config = await shard.deleteConfig({ ...params, kind }, query.dryRun);
        if (!query.dryRun) await shard.announceConfigs(params.namespace);
        return [200, show(call, config)];
      },
    }),
  ];
}

export const configRoutes = CONFIG_KINDS.flatMap(routesOf);
