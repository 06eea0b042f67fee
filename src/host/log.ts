import { timestamp } from "../core/text";
import { tell } from "./terminal";

export function log(level: "info" | "warning" | "error", message: string): void {
  tell(`${timestamp(Date.now())} ${level}: ${message}`);
}

/** Logs what is wrong when it starts to be, and not again on every round. */
export class Troubles {
  private known = new Set<string>();

  constructor(private readonly level: "warning" | "error" = "warning") {}

  set(messages: readonly string[]): void {
    for (const message of messages) if (!this.known.has(message)) log(this.level, message);
    this.known = new Set(messages);
  }
}

const LONGEST_BACKOFF_MS = 30_000;

/** With jitter, so that a fleet does not come back all at once. */
export function backoffMs(failures: number, baseMs: number): number {
  return (
    Math.min(baseMs * 2 ** failures, Math.max(baseMs, LONGEST_BACKOFF_MS)) *
    (0.5 + Math.random() / 2)
  );
}
