// The kinds of body that routes take. All are YAML or JSON, whatever the Content-Type says, since
// curl calls everything a form.

import { z } from "@hono/zod-openapi";
import type { Context } from "hono";
import { bodyLimit } from "hono/body-limit";
import { badRequest, StatusError, tooLarge } from "../../core/errors";
import { LIMITS } from "../../core/limits";
import { type Document, Location } from "../../core/location";
import { TIMINGS } from "../../core/timings";
import { containerVmSchema } from "../../manifest/container-vm";
import { podSchema } from "../../manifest/kubernetes/pod-schema";
import { portClaimSchema } from "../../manifest/kubernetes/port-claim";
import { parseDocuments } from "../../manifest/parse/documents";
import { readText } from "../../manifest/parse/text";

/** workerd has `from`, though its types do not. */
const Streams = ReadableStream as unknown as {
  from(chunks: AsyncIterable<unknown>): ReadableStream;
};

export interface BodyReader<Body> {
  schema: z.ZodType;
  optional?: boolean;
  read(c: Context): Promise<Body>;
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
  read: (c) => readDocuments(c).then(requireSome),
};

/** One document, which the route's own reader validates. */
export function oneDocument(
  schema: z.ZodType,
  most?: number,
): BodyReader<{ value: unknown; where: Location }> {
  return {
    schema,
    async read(c) {
      const [first, ...rest] = requireSome(await readDocuments(c, most));
      if (rest.length === 0) return { value: first.value, where: new Location(first) };
      throw badRequest(`the body has ${rest.length + 1} documents; this route takes one`);
    },
  };
}

export function parsed<T>(schema: z.ZodType<T>, most?: number): BodyReader<T> {
  const { read } = oneDocument(schema, most);
  return { schema, read: (c) => read(c).then(({ value, where }) => where.parse(schema, value)) };
}

export function optional<T>(schema: z.ZodType<T>): BodyReader<T | undefined> {
  const read = async (c: Context): Promise<T | undefined> => {
    const [first] = await readDocuments(c);
    return first && new Location(first).parse(schema, first.value);
  };
  return { schema, optional: true, read };
}

/** Kubernetes takes a delete's preconditions in its body; dropping them unread would be unsafe. */
export const NO_BODY: Pick<BodyReader<void>, "read"> = {
  async read(c) {
    if ((await readDocuments(c)).every(({ value }) => JSON.stringify(value) === "{}")) return;
    throw badRequest("DELETE takes no body; pass uid, resourceVersion and force in the query");
  },
};

function requireSome([first, ...rest]: Document[]): [Document, ...Document[]] {
  if (first) return [first, ...rest];
  throw badRequest("the body is empty (with curl, send a file with --data-binary @FILE)");
}

const DRAINED_BYTES = 16 * LIMITS.bodyBytes;

async function readDocuments(c: Context, most: number = LIMITS.bodyBytes): Promise<Document[]> {
  let timer: number | null = null;
  const deadline = new Promise<never>((_, reject) => {
    const late = (): void =>
      reject(
        new StatusError(
          "RequestTimeout",
          `the body did not arrive within ${TIMINGS.body / 1000} s`,
        ),
      );
    timer = setTimeout(late, TIMINGS.body);
  });
  const bytes = await Promise.race([readBytes(c, most), deadline])
    .catch((error) => {
      throw error instanceof StatusError ? error : badRequest("the body was cut short");
    })
    .finally(() => clearTimeout(timer));
  return parseDocuments(readText(bytes), undefined, most);
}

async function readBytes(c: Context, most: number): Promise<Uint8Array> {
  const { raw } = c.req;
  const declared = Number(raw.headers.get("Content-Length"));
  // The limiter would keep the stream to itself when it gives up.
  const chunks = declared ? undefined : raw.body?.values();
  if (chunks) c.req.raw = new Request(raw, { body: Streams.from(chunks) });
  const onError = async (): Promise<never> => {
    if (declared <= DRAINED_BYTES) await drain(chunks ?? raw.body ?? []);
    throw tooLarge(
      `bytes in the request body${declared ? "" : ", at least"}`,
      declared || most + 1,
      most,
    );
  };
  await bodyLimit({ maxSize: most, onError })(c, async () => {});
  return new Uint8Array(await c.req.raw.arrayBuffer());
}

/** A client whose connection closes while it is still sending never sees the answer. */
async function drain(chunks: AsyncIterable<Uint8Array> | []): Promise<void> {
  let size = 0;
  for await (const { length } of chunks) {
    size += length;
    if (size > DRAINED_BYTES) return;
  }
}
