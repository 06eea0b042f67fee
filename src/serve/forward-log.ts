// workerd stops when it cannot write its log. So its output is read here as fast as it comes, and
// what the reader of our own cannot take is dropped and counted.

import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { plural, printable } from "../core/text";
import { handleOf } from "./handle";

const MOST_BUFFERED_BYTES = 64 * 1024;
const LONGEST_LINE = 4096;
const LAST_LINES_MS = 500;

export interface ForwardedLog {
  follow(inputs: readonly Readable[]): void;
  /** A line of our own, in the form of the Worker's. */
  note(level: string, event: string, message: string, fields?: object): void;
  lastLine(): string;
  /** Gives the last lines a moment to go out. */
  end(): void;
}

export function forwardLog(): ForwardedLog {
  const output = process.stderr;
  // Node would otherwise wait for a terminal that is paused.
  for (const stream of [output, process.stdout]) handleOf(stream)?.setBlocking?.(false);
  output.on("error", () => {});
  let dropped = 0;
  const note: ForwardedLog["note"] = (level, event, message, fields) => {
    output.write(
      `${JSON.stringify({ time: new Date().toISOString(), level, event, ...fields, message })}\n`,
    );
  };
  output.on("drain", () => {
    if (dropped > 0)
      note(
        "warning",
        "dropped",
        `dropped ${plural(dropped, "line")}, since the log was not being read`,
        { count: dropped },
      );
    dropped = 0;
  });
  let last = "";
  const forward = (line: string): void => {
    last = printable(line).slice(0, LONGEST_LINE) || last;
    if (dropped > 0 || output.writableLength > MOST_BUFFERED_BYTES) dropped++;
    else if (line) output.write(`${last}\n`);
  };
  return {
    follow(inputs) {
      for (const input of inputs) createInterface({ input }).on("line", forward);
    },
    note,
    lastLine: () => last,
    end: () => void setTimeout(() => process.exit(), LAST_LINES_MS).unref(),
  };
}
