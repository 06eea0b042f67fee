// Takes a request's body in, within the limits on its size and time, and on all bodies in memory.

import { badRequest, StatusError, tooLarge } from "../../core/errors";
import { LIMITS } from "../../core/limits";
import { TIMINGS } from "../../core/timings";
import type { Passage } from "../load/lanes";

const DRAINED_BYTES = 16 * LIMITS.bodyBytes;
const DRAIN_MS = 1_000;
/** Room for a body of unknown length is taken in steps. */
const STEP_BYTES = 32 * 1024;

type Chunks = AsyncIterable<Uint8Array>;

export async function receive(
  request: Request,
  most: number = LIMITS.bodyBytes,
  passage: Passage,
): Promise<Uint8Array> {
  const declared = Number(request.headers.get("Content-Length"));
  if (!declared && !request.body) return new Uint8Array();
  // What is left of it is drained below.
  const unsized = declared ? undefined : request.body?.values({ preventCancel: true });
  try {
    if (declared > most) throw tooLarge("bytes in the request body", declared, most);
    if (unsized) return await inTime(gather(unsized, most, passage), TIMINGS.body);
    await passage.reserve(declared);
    return await inTime(request.bytes(), TIMINGS.body);
  } catch (error) {
    if (!(error instanceof StatusError)) throw badRequest("the body was cut short");
    const isUnread = error.reason !== "RequestTimeout" && declared <= DRAINED_BYTES;
    const patienceMs = error.reason === "TooManyRequests" ? DRAIN_MS : TIMINGS.body;
    if (isUnread && request.body) await inTime(drain(request.body), patienceMs).catch(() => {});
    throw error;
  }
}

async function gather(chunks: Chunks, most: number, passage: Passage): Promise<Uint8Array> {
  const parts: Uint8Array[] = [];
  let [size, room] = [0, 0];
  for await (const chunk of chunks) {
    size += chunk.length;
    if (size > most) throw tooLarge("bytes in the request body, at least", most + 1, most);
    if (size > room) {
      // Whoever holds a part must get the rest, so a large one takes all that it may need.
      const more = size > STEP_BYTES ? most - room : STEP_BYTES;
      await passage.reserve(more);
      room += more;
    }
    parts.push(chunk);
  }
  return new Blob(parts).bytes();
}

function inTime<T>(work: Promise<T>, ms: number): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => {
      reject(new StatusError("RequestTimeout", `the body did not arrive within ${ms / 1000} s`));
    }, ms);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** A client whose connection closes while it is still sending never sees the answer. */
async function drain(body: ReadableStream): Promise<void> {
  // Into one buffer, or the refused bodies would pile up until the next collection.
  const reader = body.getReader({ mode: "byob" });
  let buffer = new ArrayBuffer(STEP_BYTES);
  for (let size = 0; size <= DRAINED_BYTES; ) {
    const { value, done } = await reader.readAtLeast(STEP_BYTES, new Uint8Array(buffer));
    if (done) return;
    size += value.length;
    buffer = value.buffer;
  }
}
