import { z } from "@hono/zod-openapi";
import { StatusError } from "../core/errors";
import { Location } from "../core/location";
import { agreeing, optionalDocuments } from "./body";
import { option, requireTtl, ttlOption, yamlOrJson } from "./shared";

const renewalSchema = z.strictObject({
  uid: z.string().min(1).optional(),
  ttlSeconds: z.number().optional(),
});

type Renewal = z.output<typeof renewalSchema>;

export const renewalRequest = {
  query: z.strictObject({ uid: option.text, ttlSeconds: ttlOption }),
  body: { ...yamlOrJson(renewalSchema), required: false },
};

/** `uid` and `ttlSeconds` may come in the query or in the body. */
export async function readRenewal(
  request: Request,
  query: Renewal,
): Promise<Renewal & { uid: string }> {
  const [document] = await optionalDocuments(request);
  const body = document ? new Location(document).parse(renewalSchema, document.value) : {};
  const uid = agreeing("uid", query.uid, body.uid);
  const ttlSeconds = agreeing("ttlSeconds", query.ttlSeconds, body.ttlSeconds);
  if (uid === undefined) {
    const message = "is required, so that a late renewal cannot extend a successor's lease";
    throw new StatusError("BadRequest", `uid ${message}`, [
      { reason: "FieldValueRequired", field: "uid", message },
    ]);
  }
  requireTtl(ttlSeconds);
  return { uid, ttlSeconds };
}
