// Sends each node that is due, at once, and one call at a time for a node.

import { ApiError, isBadNode } from "../client/errors";
import { sleep } from "../client/time";
import { reasonOf } from "../host/errors";
import { log, Troubles } from "../host/log";

const AT_ONCE = 16;
/** While the service is away, one node is tried this often. */
const PROBE_MS = 500;
const BAD_NODE_MS = 5_000;

export class WorkQueue {
  /** Changes go before heartbeats. */
  private readonly due = { urgent: new Set<string>(), routine: new Set<string>() };
  private readonly underWay = new Map<string, Promise<void>>();
  private readonly troubles = new Troubles("error");
  private failing = false;
  /** Since the last call that it took. Until the first, there is one. */
  trouble: { error: unknown; since: number } | undefined = {
    error: "it has not answered yet",
    since: 0,
  };

  constructor(
    private readonly send: (node: string) => Promise<void>,
    private readonly onRecovery: () => void,
    private readonly stopped: AbortSignal,
  ) {}

  add(node: string, priority: "urgent" | "routine" = "urgent"): void {
    this.due[priority].add(node);
    // After the caller is done, since a report of half a list would free ports.
    queueMicrotask(() => this.pump());
  }

  private pump(): void {
    for (const queue of [this.due.urgent, this.due.routine]) {
      for (const node of queue) {
        if (this.stopped.aborted || this.underWay.size >= (this.failing ? 1 : AT_ONCE)) return;
        if (this.underWay.has(node)) continue;
        this.due.urgent.delete(node);
        this.due.routine.delete(node);
        const done = (): void => {
          this.underWay.delete(node);
          this.pump();
        };
        this.underWay.set(node, this.attempt(node).finally(done));
      }
    }
  }

  private async attempt(node: string): Promise<void> {
    try {
      await this.send(node);
      this.trouble = undefined;
      if (!this.failing) return;
      log("info", "the service answers again");
      this.troubles.set([]);
      this.failing = false;
      this.onRecovery();
    } catch (error) {
      if (this.stopped.aborted) return;
      if (isAboutOneNode(error)) {
        log("error", `node ${node}: ${reasonOf(error)}`);
        if (isBadNode(error)) setTimeout(() => this.add(node), BAD_NODE_MS).unref();
        return;
      }
      this.troubles.set([`the service: ${reasonOf(error).slice(0, 300)}`]);
      this.failing = true;
      this.trouble = { error, since: this.trouble?.since ?? Date.now() };
      await sleep(PROBE_MS, this.stopped);
      this.due.urgent.add(node);
    }
  }
}

/** It must not hold up the other nodes. */
export function isAboutOneNode(error: unknown): boolean {
  return (
    isBadNode(error) ||
    (error instanceof ApiError && [400, 404, 413, 422].includes(error.status.code))
  );
}
