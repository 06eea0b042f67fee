// Two calls of the container runtime's image service (CRI v1). They take only strings, which is not
// worth a gRPC library on every host.

import { connect as connectHttp2, type IncomingHttpHeaders } from "node:http2";
import { connect } from "node:net";
import { unescape as unescapeText } from "node:querystring";
import type { Login } from "./logins";

const TIMEOUT_MS = 30 * 60_000;
/** A flag for compression, and the length. */
const FRAME_BYTES = 5;

export async function hasImage(socket: string, image: string): Promise<boolean> {
  return (await call(socket, "ImageStatus", field(1, field(1, image)))).length > 0;
}

export async function pullImage(socket: string, image: string, login: Login): Promise<void> {
  const auth = Buffer.concat([field(1, login.username), field(2, login.password)]);
  await call(socket, "PullImage", Buffer.concat([field(1, field(1, image)), field(2, auth)]));
}

/** A length-delimited field of Protocol Buffers. */
function field(number: number, content: string | Buffer): Buffer {
  const bytes = Buffer.from(content);
  const head = [(number << 3) | 2];
  let rest = bytes.length;
  for (; rest > 0x7f; rest >>= 7) head.push((rest & 0x7f) | 0x80);
  return Buffer.concat([Buffer.from([...head, rest]), bytes]);
}

function call(socket: string, method: string, message: Buffer): Promise<Buffer> {
  const session = connectHttp2("http://localhost", { createConnection: () => connect(socket) });
  const frame = Buffer.alloc(FRAME_BYTES);
  frame.writeUInt32BE(message.length, 1);
  return new Promise<Buffer>((resolve, reject) => {
    const headers = {
      ":method": "POST",
      ":path": `/runtime.v1.ImageService/${method}`,
      "content-type": "application/grpc",
      te: "trailers",
    };
    const stream = session
      .on("error", reject)
      .request(headers, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    const chunks: Buffer[] = [];
    const status: IncomingHttpHeaders = {};
    // A failure may come without a body, and then in the headers.
    for (const event of ["response", "trailers"])
      stream.on(event, (each) => Object.assign(status, each));
    stream.on("data", (chunk) => chunks.push(chunk)).on("error", reject);
    stream.on("close", () => {
      if (status["grpc-status"] === "0") resolve(Buffer.concat(chunks).subarray(FRAME_BYTES));
      else
        reject(
          new Error(unescapeText(`${status["grpc-message"] ?? "the runtime gave no answer"}`)),
        );
    });
    stream.end(Buffer.concat([frame, message]));
  }).finally(() => session.destroy());
}
