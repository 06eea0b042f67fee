// What paths and queries hold.

import { z } from "@hono/zod-openapi";
import { base64url } from "jose";
import { badRequest, invalid } from "../../core/errors";
import { LIMITS } from "../../core/limits";
import type { PageQuery } from "../../core/page";
import { LAST_PORT, type PortSearch, PROTOCOLS } from "../../core/ports/claim";
import { dnsLabel, dnsSubdomain } from "../../manifest/fields";
import { nodeName } from "../../manifest/kubernetes/node";

export const sourceName = z
  .string()
  .regex(
    /^[A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?$/,
    "must be up to 63 letters, digits, and inner dots, hyphens or underscores",
  );

/** What may stand in a path, by its name in braces. */
export const PATH_PARTS = {
  node: nodeName,
  namespace: dnsLabel,
  name: dnsSubdomain,
  source: sourceName,
  reporter: sourceName,
  id: z.string().max(253),
};

/** For callers that add their own. */
export const ANY_OPTIONS = z.looseObject({});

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

export const portSearch = {
  port: portOption,
  lastPort: portOption.describe("Makes `port` the first of a range"),
  protocol: z.string().toUpperCase().pipe(z.enum(PROTOCOLS, "must be TCP, UDP or SCTP")).optional(),
};

export function requireInOrder({ port = 1, lastPort = LAST_PORT }: PortSearch): void {
  if (lastPort < port) throw badRequest('"lastPort" must not be below "port"');
}

export const revisionOption = option.whole(0, Number.MAX_SAFE_INTEGER);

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
  .transform((text) => requireTtl(Number(text)))
  .optional()
  .describe("The length of the lease");

/** A lease of a wrong length is a 422, whether it comes in the query or in the body. */
export function requireTtl(seconds: number): number {
  if (Number.isInteger(seconds) && seconds >= 1 && seconds <= LIMITS.leaseSeconds) return seconds;
  throw invalid(
    "ttlSeconds",
    `must be a whole number from 1 to ${LIMITS.leaseSeconds}, not ${seconds}`,
  );
}

export const deleteOptions = z.strictObject({
  uid: option.text.describe("Only if it has this uid"),
  resourceVersion: option.text.describe("Only if it has not changed since"),
  force: option.flag.describe("Free its ports even if they may be in use"),
});

/** The options of a list whose items are ordered by `cursor`, as a query for a page of it. */
export function paged<After, Shape extends z.ZodRawShape>(
  cursor: z.ZodType<After>,
  filters: Shape,
): z.ZodType<PageQuery<After> & z.output<z.ZodObject<Shape>>> {
  const after = z.string().transform((token, context) => {
    try {
      return token
        ? cursor.parse(JSON.parse(new TextDecoder().decode(base64url.decode(token))))
        : undefined;
    } catch {
      context.addIssue({ code: "custom", message: "is not a token from this list" });
      return z.NEVER;
    }
  });
  const limit = option.whole(0, Number.MAX_SAFE_INTEGER);
  return z.strictObject({ ...filters, limit, continue: after.optional() }).transform((query) => {
    const { continue: after, limit, ...rest } = query as { continue?: After; limit?: number };
    const page = { after, limit: Math.min(limit || LIMITS.pageItems, LIMITS.pageItems) };
    return { ...(rest as z.output<z.ZodObject<Shape>>), ...page };
  });
}

export const podQuery = paged(z.tuple([z.string(), z.string(), z.int()]), {
  live: option.flag.describe("Leave out refused and finished pods"),
});
export const partial = option.flag.describe(
  "Go on past a shard that fails, and name it in metadata.unanswered",
);
export const entryQuery = paged(z.tuple([z.string(), z.string()]), { partial });

/** For a value that may come in the query or in the body. */
export function agreeing<T>(
  name: string,
  inQuery: T | undefined,
  inBody: T | undefined,
): T | undefined {
  if (inQuery === undefined || inBody === undefined || inQuery === inBody) return inQuery ?? inBody;
  throw badRequest(`the query and the body give different values for ${name}`);
}
