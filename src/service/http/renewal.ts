import { z } from "@hono/zod-openapi";
import { StatusError } from "../../core/errors";
import { optional } from "./body";
import { agreeing, option, requireTtl, ttlOption } from "./options";

const renewalSchema = z.strictObject({
  uid: z.string().min(1).optional(),
  ttlSeconds: z.number().optional(),
});

type Renewal = z.output<typeof renewalSchema>;

export const renewalRequest = {
  query: z.strictObject({ uid: option.text, ttlSeconds: ttlOption }),
  body: optional(renewalSchema),
};

/** `uid` and `ttlSeconds` may come in the query or in the body. */
export function renewalOf(query: Renewal, body: Renewal = {}): Renewal & { uid: string } {
  const uid = agreeing("uid", query.uid, body.uid);
  const ttlSeconds = agreeing("ttlSeconds", query.ttlSeconds, body.ttlSeconds);
  if (uid === undefined) {
    const message = "is required, so that a late renewal cannot extend a successor's lease";
    throw new StatusError("BadRequest", `uid ${message}`, [
      { reason: "FieldValueRequired", field: "uid", message },
    ]);
  }
  return { uid, ttlSeconds: ttlSeconds === undefined ? undefined : requireTtl(ttlSeconds) };
}
