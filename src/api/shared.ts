// What the route definitions have in common.

import { type OpenAPIHono, z } from "@hono/zod-openapi";
import type { Context } from "hono";
import { invalid } from "../core/errors";
import { LIMITS } from "../core/limits";
import { LAST_PORT } from "../core/ports/claim";
import { statusSchema } from "../core/values";
import { containerVmSchema } from "../manifest/container-vm";
import { dnsLabel, dnsSubdomain } from "../manifest/fields";
import { nodeName } from "../manifest/kubernetes/node";
import { podSchema } from "../manifest/kubernetes/pod-schema";
import { portClaimSchema } from "../manifest/kubernetes/port-claim";
import { type Caller, type Env, ledgerOf } from "../objects/env";
import type { NodeLedger } from "../objects/ledger/node-ledger";
import type { Remote } from "../objects/rpc";
import type { List, successSchema } from "../wire/schemas";
import type { Identity } from "./tokens";

export type AppEnv = { Bindings: Env; Variables: { identity: Identity } };
export type App = OpenAPIHono<AppEnv>;

/** A node's ledger, called on behalf of whoever sent the request. */
export function ledger(
  c: Context<AppEnv>,
  node: string,
  repeatable = false,
): Remote<NodeLedger, [Caller]> {
  return ledgerOf(c.env, { ...c.var.identity, node }, repeatable);
}

interface JsonResponse<Schema> {
  description: string;
  content: { "application/json": { schema: Schema } };
}

export function json<Schema extends z.ZodType>(
  description: string,
  schema: Schema,
): JsonResponse<Schema> {
  return { description, content: { "application/json": { schema } } };
}

export const errors = {
  default: json("An error; nothing was changed, unless it is a 503", statusSchema),
};

/** Listed as YAML, which JSON is too: for a JSON type the router would insist on the header. */
export function yamlOrJson(schema: z.ZodType): {
  required: true;
  content: Record<string, { schema: z.ZodType }>;
} {
  return { required: true, content: { "application/yaml": { schema } } };
}

export const manifestsBody = yamlOrJson(
  z
    .union([
      podSchema,
      portClaimSchema,
      containerVmSchema,
      z.looseObject({}).describe("A workload, a list or a Compose file"),
    ])
    .meta({ id: "Manifests" }),
);

export const nodePath = z.object({ node: nodeName });
export const podPath = nodePath.extend({ namespace: dnsLabel, name: dnsSubdomain });

export const noOptions = z.strictObject({});

export const option = {
  flag: z
    .enum(["true", "false"], "must be true or false")
    .transform((value) => value === "true")
    .optional(),
  text: z
    .string("must be given once")
    .min(1, "must not be empty")
    .max(253, "is too long")
    .optional(),
  whole: (least: number, most: number): z.ZodOptional<z.ZodType<number, string>> => {
    const error = `must be a whole number from ${least} to ${most}`;
    return z
      .string(error)
      .regex(/^\d{1,16}$/, error)
      .transform(Number)
      .pipe(z.number().min(least, error).max(most, error))
      .optional();
  },
};

export const portOption = option.whole(1, LAST_PORT);

export const manifestOptions = {
  namespace: dnsLabel.optional().describe("For documents that name none"),
  profile: z
    .string()
    .transform((list) => list.split(","))
    .optional()
    .describe("Compose profiles, separated by commas"),
};

export const ttlOption = z
  .string()
  .regex(/^-?\d{1,20}(\.\d+)?$/, "must be a number of seconds")
  .transform(Number)
  .optional();

export function requireTtl(ttlSeconds: number | undefined): void {
  if (
    ttlSeconds === undefined ||
    (Number.isInteger(ttlSeconds) && ttlSeconds >= 1 && ttlSeconds <= LIMITS.leaseSeconds)
  )
    return;
  throw invalid(
    "ttlSeconds",
    `must be a whole number from 1 to ${LIMITS.leaseSeconds}, not ${ttlSeconds}`,
  );
}

export const deleteOptions = z.strictObject({
  uid: option.text,
  resourceVersion: option.text,
  force: option.flag,
});

/** `continue` is the last item's place in the order, so a page survives changes to earlier ones. */
export function paging<Cursor>(cursor: z.ZodType<Cursor>): {
  limit: z.ZodType<number, string | undefined>;
  continue: z.ZodOptional<z.ZodType<Cursor | undefined, string>>;
} {
  return {
    limit: option
      .whole(0, Number.MAX_SAFE_INTEGER)
      .transform((limit) => Math.min(limit || LIMITS.pageItems, LIMITS.pageItems)),
    continue: z
      .string()
      .transform((token, context) => {
        try {
          return token === ""
            ? undefined
            : cursor.parse(JSON.parse(atob(token.replaceAll("-", "+").replaceAll("_", "/"))));
        } catch {
          context.addIssue({ code: "custom", message: "is not a token from this list" });
          return z.NEVER;
        }
      })
      .optional(),
  };
}

export function toList<Item>(
  kind: string,
  items: Item[],
  page: { revision?: number; next?: unknown; lagSeconds?: number },
): List<Item> {
  const token = page.next === undefined ? undefined : btoa(JSON.stringify(page.next));
  const urlSafe = token?.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  return {
    apiVersion: "v1",
    kind,
    metadata: {
      resourceVersion: `${page.revision ?? ""}`,
      continue: urlSafe,
      lagSeconds: page.lagSeconds,
    },
    items,
  };
}

export function success(message: string): z.infer<typeof successSchema> {
  return { kind: "Status", status: "Success", message };
}
