// A route is one definition: its path, who may call it, its options, its body and its answers.

import { type OpenAPIHono, type RouteConfig, z } from "@hono/zod-openapi";
import type { Context } from "hono";
import { withBudget } from "../../core/budget";
import { StatusError } from "../../core/errors";
import { requireMayUse } from "../../core/pod/origin";
import { quote } from "../../core/text";
import { statusSchema } from "../../core/values";
import type { Remote } from "../../placement/fleet";
import type { PartsOf, RouteName } from "../../protocol/routes";
import type { Env } from "../env";
import type { LedgerReads } from "../ledger/reads";
import type { LedgerWrites } from "../ledger/writes";
import { Passage, priorityOf } from "../load/lanes";
import { isSheddingNews } from "../load/shed";
import { indexOf, OPTIONAL, readsOf, writesOf } from "../rpc/stubs";
import { diskFull, isDiskFull } from "../storage/disk";
import { type Access, authorize } from "./auth";
import { type BodyReader, NO_BODY } from "./body";
import { requireOwnNamespace } from "./confinement";
import { onError } from "./errors";
import { PATH_PARTS } from "./options";
import { receive } from "./receive";
import type { Identity } from "./tokens";

export type App = OpenAPIHono<{ Bindings: Env }>;

/** By status code. A schema stands for JSON. */
type Answers = Record<number, readonly [description: string, schema?: z.ZodType]>;

type Reply<A extends Answers> =
  | Response
  | { [Code in keyof A]: readonly [Code, z.output<NonNullable<A[Code & number][1]>>] }[keyof A];

interface Definition<Params, Query, Body, A extends Answers> extends Access {
  summary: string;
  /** By default it takes none. */
  query?: z.ZodType<Query>;
  /** A name in the request that not every role may use. */
  uses?: (params: Params, query: Query) => [what: "source" | "reporter", name: string];
  body?: BodyReader<Body>;
  /** It stores new pods, so it must leave the last of a full disk to those that run. */
  grows?: boolean;
  answers: A;
  /** For a caller that must not get errors as they are. */
  rewordError?: (error: StatusError, request: Request) => Response | undefined;
  handle(call: Call<Params, Query, Body>): Reply<A> | Promise<Reply<A>>;
}

export interface Call<Params = unknown, Query = unknown, Body = unknown> {
  params: Params;
  query: Query;
  body: Body;
  env: Env;
  identity: Identity;
  request: Request;
  setHeader: (name: string, value: string) => void;
  /** Waits for room for so many pods. Call it before anything is changed. */
  weigh: (pods: number) => Promise<void>;
  /** A node's ledger, called on behalf of whoever sent the request. */
  reads: (node: string) => Remote<LedgerReads>;
  writes: (node: string) => Remote<LedgerWrites>;
}

export type Route = (app: App) => void;

const NO_OPTIONS = z.strictObject({});

/** `name` is such as `GET /v1/nodes/{node}`. */
export function route<Name extends RouteName, Query, Body, const A extends Answers>(
  name: Name,
  definition: Definition<Record<PartsOf<Name>, string>, Query, Body, A>,
): Route {
  const { uses, rewordError, handle } = definition;
  const [method = "", path = ""] = name.split(" ");
  const pattern = path.replace(/\{(\w+)\}/g, ":$1");
  const parts = Object.entries(PATH_PARTS).filter(([part]) => path.includes(`{${part}}`));
  const pathSchema = z.object(Object.fromEntries(parts));
  const reader = definition.body ?? (method === "DELETE" ? NO_BODY : undefined);
  const priority = priorityOf(name);
  const serve = async (c: Context<{ Bindings: Env }>): Promise<Response> => {
    const { env } = c;
    const identity = await authorize(c, `${method} ${pattern}`, definition);
    const params = readOptions(pathSchema, c.req.param()) as Record<PartsOf<Name>, string>;
    requireOwnNamespace(identity, c.req.param("namespace"));
    requireOwnNamespace(identity, c.req.query("namespace"));
    const given = Object.entries(c.req.queries()).map(([key, all]) => [
      key,
      all.length > 1 ? all : all[0],
    ]);
    const query = readOptions(definition.query, Object.fromEntries(given));
    if (uses) requireMayUse(identity.role, ...uses(params, query));
    const request = c.req.raw;
    const passage = new Passage(priority, `${identity.tokenId} ${c.req.param("node")}`, request);
    try {
      const bytes = reader && (await receive(request, reader.most, passage));
      // A health check does no work.
      if (definition.roles !== "anyone" || bytes) await passage.start(bytes?.length);
      const body = (bytes && reader?.read(bytes)) as Body;
      const isDryRun = /^(true|All)$/.test(c.req.query("dryRun") ?? "");
      if (definition.grows && !isDryRun && (await isDiskFull(env.PORTLEDGER_DATA)))
        throw diskFull();
      const call: Call<typeof params, Query, Body> = {
        ...{ params, query, body, env, identity, request },
        setHeader: (name, value) => c.header(name, value),
        weigh: (pods) => passage.weigh(pods),
        reads: (node) => readsOf(env, { ...identity, node }),
        writes: (node) => writesOf(env, { ...identity, node }),
      };
      const reply = await withBudget(() => handle(call));
      return reply instanceof Response ? reply : c.json(reply[1] as object, reply[0] as 200);
    } finally {
      passage.end();
      if (isSheddingNews())
        await indexOf(env, 0, OPTIONAL)
          .noteShedding()
          .catch(() => {});
    }
  };
  return (app) => {
    app.openAPIRegistry.registerPath(describe(method, path, pathSchema, definition));
    app.on(method, pattern, (c) => serve(c).catch((error) => onError(error, c, rewordError)));
  };
}

function readOptions<T>(schema: z.ZodType<T> | undefined, given: unknown): T {
  const { data, error } = (schema ?? NO_OPTIONS).safeParse(given);
  if (!error) return data as T;
  const causes = error.issues.slice(0, 10).map((issue) => {
    const unknown = issue.code === "unrecognized_keys" ? issue.keys[0] : undefined;
    const field = (unknown ?? issue.path.join(".")).slice(0, 80);
    const message = unknown === undefined ? issue.message : "is not an option of this route";
    return { reason: "FieldValueInvalid", field, message };
  });
  const text = causes.map(({ field, message }) => `${quote(field)} ${message}`).join("; ");
  throw new StatusError("BadRequest", text, causes);
}

function describe<P, Q, B, A extends Answers>(
  method: string,
  path: string,
  params: z.ZodObject,
  { summary, roles, query, body, answers }: Definition<P, Q, B, A>,
): RouteConfig {
  const errors = ["An error; nothing was changed, unless it is a 503", statusSchema] as const;
  const responses = Object.entries<Answers[number]>({ ...answers, default: errors }).map(
    ([code, [description, schema]]) => [
      code,
      { description, content: schema && { "application/json": { schema } } },
    ],
  );
  return {
    method: method.toLowerCase() as "get",
    path,
    summary,
    security: roles === "anyone" ? [] : undefined,
    request: {
      params,
      query: query as z.ZodObject,
      // As YAML, which JSON is too.
      body: body && {
        required: !body.optional,
        content: { "application/yaml": { schema: body.schema } },
      },
    },
    responses: Object.fromEntries(responses),
  };
}
