// The kinds of body that routes take. All are YAML or JSON, whatever the Content-Type says, since
// curl calls everything a form.

import { z } from "@hono/zod-openapi";
import { badRequest } from "../../core/errors";
import { type Document, Location } from "../../core/location";
import { containerVmSchema } from "../../manifest/container-vm";
import { podSchema } from "../../manifest/kubernetes/pod-schema";
import { portClaimSchema } from "../../manifest/kubernetes/port-claim";
import { parseDocuments } from "../../manifest/parse/documents";
import { readText } from "../../manifest/parse/text";

export interface BodyReader<Body> {
  schema: z.ZodType;
  optional?: boolean;
  /** In bytes, if not the usual limit. */
  most?: number;
  read(bytes: Uint8Array): Body;
}

export const MANIFESTS: BodyReader<Document[]> = {
  schema: z
    .union([
      podSchema,
      portClaimSchema,
      containerVmSchema,
      z.looseObject({}).describe("A workload, a list or a Compose file"),
    ])
    .meta({ id: "Manifests" }),
  read: (bytes) => requireSome(readDocuments(bytes)),
};

/** One document, which the route's own reader validates. */
export function oneDocument(
  schema: z.ZodType,
  most?: number,
): BodyReader<{ value: unknown; where: Location }> {
  return {
    schema,
    most,
    read(bytes) {
      const [first, ...rest] = requireSome(readDocuments(bytes, most));
      if (rest.length === 0) return { value: first.value, where: new Location(first) };
      throw badRequest(`the body has ${rest.length + 1} documents; this route takes one`);
    },
  };
}

export function parsed<T>(schema: z.ZodType<T>, most?: number): BodyReader<T> {
  const read = (bytes: Uint8Array): T => {
    const { value, where } = oneDocument(schema, most).read(bytes);
    return where.parse(schema, value);
  };
  return { schema, most, read };
}

export function optional<T>(schema: z.ZodType<T>): BodyReader<T | undefined> {
  const read = (bytes: Uint8Array): T | undefined => {
    const [first] = readDocuments(bytes);
    return first && new Location(first).parse(schema, first.value);
  };
  return { schema, optional: true, read };
}

/** Kubernetes takes a delete's preconditions in its body; dropping them unread would be unsafe. */
export const NO_BODY: Pick<BodyReader<void>, "read" | "most"> = {
  read(bytes) {
    if (readDocuments(bytes).every(({ value }) => JSON.stringify(value) === "{}")) return;
    throw badRequest("DELETE takes no body; pass uid, resourceVersion and force in the query");
  },
};

function requireSome([first, ...rest]: Document[]): [Document, ...Document[]] {
  if (first) return [first, ...rest];
  throw badRequest("the body is empty (with curl, send a file with --data-binary @FILE)");
}

function readDocuments(bytes: Uint8Array, most?: number): Document[] {
  return parseDocuments(readText(bytes), undefined, most);
}
