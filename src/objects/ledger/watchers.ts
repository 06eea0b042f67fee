import { StatusError } from "../../core/errors";
import { LIMITS } from "../../core/limits";
import type { Page } from "../../core/page";
import type { LedgerEvent } from "../../core/values";
import { type Caller, type Commit, isRevoked, type LedgerStore } from "./stored-ledger";

export const WATCH_PROTOCOL = "portledger";

const POLICY_VIOLATION = 1008;
const GOING_AWAY = 1001;

/** Hibernating WebSockets: an idle watch keeps no object awake. */
export class Watchers {
  constructor(private readonly state: DurableObjectState) {}

  /** Backlog and subscription in one synchronous step, so no event falls between them. */
  add(caller: Caller, since: number, store: LedgerStore): WebSocket {
    const { 0: client, 1: server } = new WebSocketPair();
    this.state.acceptWebSocket(server);
    server.serializeAttachment(caller);
    for (let after: number | undefined = since; after !== undefined; ) {
      const page: Page<LedgerEvent, number> = store.events.page({ after, limit: LIMITS.pageItems });
      for (const event of page.items) server.send(JSON.stringify(event));
      after = page.next;
    }
    return client;
  }

  /** The platform holds these messages back until the commit is durable. */
  tell({ events, after }: Commit): void {
    for (const socket of this.state.getWebSockets()) {
      const { epoch, expiresAt = Number.POSITIVE_INFINITY }: Caller =
        socket.deserializeAttachment();
      try {
        if (!after.node) socket.close(GOING_AWAY, "the node was deleted");
        else if (isRevoked(epoch, after) || expiresAt <= Date.now())
          socket.close(POLICY_VIOLATION, "the token is no longer valid");
        else for (const event of events) socket.send(JSON.stringify(event));
      } catch {
        // It is closing. The commit stands, and the watcher resumes from its last revision.
      }
    }
  }
}

export function requireGapless(since: number, horizon: number, revision: number): void {
  if (since >= horizon && since <= revision) return;
  const message = `cannot watch from revision ${since}: this node can from ${horizon} to ${revision}; list its events, and watch from there`;
  throw new StatusError("Expired", message);
}
