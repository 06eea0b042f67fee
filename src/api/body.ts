import { requireWithin, StatusError } from "../core/errors";
import { LIMITS } from "../core/limits";
import { type Document, Location } from "../core/location";
import { parseDocuments } from "../manifest/parse/documents";
import { decodeText } from "../manifest/parse/text";

/** YAML or JSON, whatever the Content-Type says: curl calls everything a form. */
export async function optionalDocuments(
  request: Request,
  most: number = LIMITS.bodyBytes,
): Promise<Document[]> {
  return parseDocuments(decodeText(await readBytes(request, most)), undefined, most);
}

export async function readDocuments(
  request: Request,
  most?: number,
): Promise<[Document, ...Document[]]> {
  const [first, ...rest] = await optionalDocuments(request, most);
  if (!first)
    throw new StatusError(
      "BadRequest",
      "the body is empty (with curl, send a file with --data-binary @FILE)",
    );
  return [first, ...rest];
}

export async function readOne(
  request: Request,
  most?: number,
): Promise<{ value: unknown; where: Location }> {
  const [document, ...rest] = await readDocuments(request, most);
  if (rest.length > 0)
    throw new StatusError(
      "BadRequest",
      `the body has ${rest.length + 1} documents; this route takes one`,
    );
  return { value: document.value, where: new Location(document) };
}

async function readBytes(request: Request, most: number): Promise<Uint8Array> {
  const declared = request.headers.get("Content-Length");
  if (declared !== null && Number(declared) <= most)
    return new Uint8Array(await request.arrayBuffer());
  // An oversized body is read on and dropped, up to a point: a client whose connection closes
  // while it is still sending never sees the answer.
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of Number(declared) <= DRAINED_BYTES ? (request.body ?? []) : []) {
    size += chunk.length;
    if (size <= most) chunks.push(chunk);
    if (size > DRAINED_BYTES) break;
  }
  requireWithin("bytes in the request body", Math.max(size, Number(declared)), most);
  return new Uint8Array(await new Blob(chunks).arrayBuffer());
}

const DRAINED_BYTES = 16 * LIMITS.bodyBytes;

/** Kubernetes takes a delete's preconditions in its body; dropping them unread would be unsafe. */
export async function refuseBody(request: Request): Promise<void> {
  const documents = await optionalDocuments(request);
  if (documents.every(({ value }) => JSON.stringify(value) === "{}")) return;
  throw new StatusError(
    "BadRequest",
    "DELETE takes no body; pass uid, resourceVersion and force in the query",
  );
}

/** For a value that may come in the query or in the body. */
export function agreeing<T>(
  name: string,
  inQuery: T | undefined,
  inBody: T | undefined,
): T | undefined {
  if (inQuery === undefined || inBody === undefined || inQuery === inBody) return inQuery ?? inBody;
  throw new StatusError("BadRequest", `the query and the body give different values for ${name}`);
}
