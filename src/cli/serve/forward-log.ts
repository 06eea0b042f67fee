// workerd stops when it cannot write its log. So its output is read here as fast as it comes, and
// what the reader of our own cannot take is dropped and counted.

import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { plural } from "../../core/text";
import { printable } from "../terminal";

const MOST_BUFFERED_BYTES = 64 * 1024;
const LONGEST_LINE = 4096;
const LAST_LINES_MS = 500;

/** Returns a function to call at the end, which gives the last lines a moment to go out. */
export function forwardLog(...inputs: Readable[]): () => void {
  const output = process.stderr;
  // Node would otherwise wait for a terminal that is paused.
  for (const stream of [output, process.stdout]) Object(stream)._handle?.setBlocking?.(false);
  output.on("error", () => {});
  let dropped = 0;
  output.on("drain", () => {
    if (dropped === 0) return;
    const message = `dropped ${plural(dropped, "line")}, since the log was not being read`;
    const time = new Date().toISOString();
    output.write(
      `${JSON.stringify({ time, level: "warning", event: "dropped", count: dropped, message })}\n`,
    );
    dropped = 0;
  });
  for (const input of inputs) {
    createInterface({ input }).on("line", (line) => {
      if (dropped > 0 || output.writableLength > MOST_BUFFERED_BYTES) dropped++;
      else output.write(`${printable(line).slice(0, LONGEST_LINE)}\n`);
    });
  }
  return () => void setTimeout(() => process.exit(), LAST_LINES_MS).unref();
}
