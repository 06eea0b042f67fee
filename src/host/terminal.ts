import { styleText } from "node:util";
import { printable } from "../core/text";

type Style = "red" | "yellow" | "green" | "bold" | "dim";

export function paint(
  style: Style,
  text: string,
  stream: NodeJS.WriteStream = process.stdout,
): string {
  const colours = stream.isTTY && !process.env.NO_COLOR && process.env.TERM !== "dumb";
  return colours ? styleText(style, text, { validateStream: false }) : text;
}

export function print(line = ""): void {
  process.stdout.write(`${line}\n`);
}

/** JSON lets through some characters that a terminal obeys. Escaped, they are the same JSON. */
export function toJson(value: unknown, indent?: number): string {
  return JSON.stringify(value, null, indent).replace(/[^\n]+/g, printable);
}

export function printJson(value: unknown): void {
  print(toJson(value, 2));
}

export function tell(message: string): void {
  process.stderr.write(`${printable(message)}\n`);
}

export function complain(label: "error" | "warning" | "refused", message: string): void {
  const prefix = paint(label === "warning" ? "yellow" : "red", `${label}:`, process.stderr);
  process.stderr.write(`${prefix} ${printable(message)}\n`);
}

/** Pass the same `widths` again, and further rows line up with these. */
export function printTable(rows: readonly (readonly string[])[], widths: number[] = []): void {
  const cells = rows.map((row) => row.map(printable));
  for (const row of cells)
    for (const [column, cell] of row.entries())
      widths[column] = Math.max(widths[column] ?? 0, cell.length);
  const padded = cells.map((row) => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)));
  for (const row of padded) print(row.join("   ").trimEnd());
}

/** A line on a terminal that counts up, and is gone at the end. Logs get none of it. */
export function progress(what: string, total: number): { step: () => void; clear: () => void } {
  let done = 0;
  const shown = process.stderr.isTTY && total > 1;
  const write = (text: string): void => void (shown && process.stderr.write(`\r\x1b[K${text}`));
  return {
    step: () => write(++done < total ? `${what} ${done}/${total}\r` : ""),
    clear: () => write(""),
  };
}

export function say(output: string, answer: unknown, text: string): void {
  if (output === "json") printJson(answer ?? {});
  else print(printable(text));
}

export function shellQuote(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}
