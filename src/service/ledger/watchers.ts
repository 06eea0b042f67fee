import { StatusError } from "../../core/errors";
import { changesFeed } from "../../core/ledger/feed";
import type { Target } from "../../core/ledger/pod-commands";
import { LIMITS } from "../../core/limits";
import { TIMINGS } from "../../core/timings";
import type { LogQuery } from "../../protocol/agent";
import { tellAgent } from "./log-relay";
import { type Caller, type Commit, isRevoked, type LedgerStore } from "./stored-ledger";

export const WATCH_PROTOCOL = "portledger";
const GOING_AWAY = 1001;
const POLICY_VIOLATION = 1008;
const TRY_AGAIN_LATER = 1013;

/** So many messages go out at once, to all watchers together. Then other work gets the thread. */
const MESSAGES_PER_TURN = 1_000;
const PAUSE_MS = 10;

export type Stream =
  | { kind: "watch"; since?: number }
  | { kind: "agent" }
  | { kind: "log"; target: Target; query: LogQuery };

/** An agent is sent no events, and only told when to call. */
type Watcher = Caller & { openedAt?: number; isAgent?: boolean; published?: number };

/**
 * Hibernating WebSockets: an idle watch keeps no object awake. A watcher that cannot be sent a
 * commit at once is `behind`, and is fed from storage as fast as it reads.
 */
export class Watchers {
  /** With the last revision that each was sent, and when. In the order of their turns. */
  private readonly behind = new Map<WebSocket, { after: number; at: number }>();
  private feeding = false;
  private lastPing = 0;
  private memo: Pick<Watcher, "published"> | undefined;

  constructor(
    private readonly state: DurableObjectState,
    private readonly store: LedgerStore,
  ) {}

  add(caller: Caller, since: number | "agent"): WebSocket {
    this.requireRoom(caller.node);
    const { 0: client, 1: server } = new WebSocketPair();
    this.state.acceptWebSocket(server);
    // It lets a client notice a connection that has died without a word, and wakes nothing.
    this.state.setWebSocketAutoResponse(new WebSocketRequestResponsePair("ping", "pong"));
    const isAgent = since === "agent";
    server.serializeAttachment({ ...caller, openedAt: Date.now(), isAgent } satisfies Watcher);
    if (isAgent) return client;
    this.behind.set(server, { after: since, at: Date.now() });
    this.feed(server);
    this.feedLater();
    return client;
  }

  /** The platform holds these messages back until the commit is durable. */
  noteCommit(commit: Commit): void {
    const { before, after, events } = commit;
    let allowance = MESSAGES_PER_TURN;
    let messages: string[] | undefined;
    for (const socket of this.open()) {
      const {
        epoch,
        namespace,
        isAgent,
        expiresAt = Number.POSITIVE_INFINITY,
      }: Watcher = socket.deserializeAttachment();
      if (!after.node) this.close(socket, GOING_AWAY, "the node was deleted");
      else if (isRevoked(epoch, after) || expiresAt <= Date.now())
        this.close(socket, POLICY_VIOLATION, "the token is no longer valid");
      else if (isAgent) nudge(socket, commit);
      else if (this.behind.has(socket) || events.length === 0) continue;
      else if (events.length > allowance || isStalled(socket) || namespace)
        this.behind.set(socket, { after: before.revision, at: Date.now() });
      else {
        messages ??= events.map((event) => JSON.stringify(event));
        allowance -= messages.length;
        for (const message of messages) socket.send(message);
      }
    }
    this.feedLater();
  }

  /** The newest, since an older one may be dead. */
  agent(): WebSocket | undefined {
    return agentsAmong(this.open()).sort((a, b) => (b.openedAt ?? 0) - (a.openedAt ?? 0))[0]
      ?.socket;
  }

  /** An agent sends "ping" only while its last report still holds. */
  vouchedAt(sockets = this.open()): number {
    const times = agentsAmong(sockets).map(({ socket, expiresAt = Number.POSITIVE_INFINITY }) =>
      Math.min(Number(this.state.getWebSocketAutoResponseTimestamp(socket)), expiresAt),
    );
    this.lastPing = Math.max(this.lastPing, ...times);
    return this.lastPing;
  }

  /** An agent's socket keeps it for free while the ledger sleeps, so an idle alarm sends no summary. */
  get published(): number | undefined {
    this.memo ??= { published: agentsAmong(this.open())[0]?.published };
    return this.memo.published;
  }

  set published(published: number | undefined) {
    if (this.memo && this.memo.published === published) return;
    this.memo = { published };
    for (const { socket, ...watcher } of agentsAmong(this.open()))
      socket.serializeAttachment({ ...watcher, published });
  }

  closeFor(tokenId: string): void {
    for (const socket of this.open())
      if ((socket.deserializeAttachment() as Watcher).tokenId === tokenId)
        this.close(socket, POLICY_VIOLATION, "the token is no longer valid");
  }

  private feedLater(): void {
    if (this.feeding || this.behind.size === 0) return;
    this.feeding = true;
    setTimeout(() => {
      this.feeding = false;
      for (const socket of [...this.behind.keys()]) if (this.feed(socket) > 0) break;
      this.feedLater();
    }, PAUSE_MS);
  }

  /** Returns how many events it has sent. Reading and catching up are one step, so none is missed. */
  private feed(socket: WebSocket): number {
    const place = this.behind.get(socket);
    if (!place) return 0;
    const stalled = isStalled(socket);
    const late = stalled && Date.now() - place.at > TIMINGS.watchStall;
    if (late || place.after < this.store.horizon() || !isOpen(socket)) {
      this.close(socket, TRY_AGAIN_LATER, "the watch fell behind; resume from the last revision");
      return 0;
    }
    if (stalled) return 0;
    const { items, next } = this.store.events.page(
      { after: place.after, limit: MESSAGES_PER_TURN },
      LIMITS.watchBacklogBytes,
    );
    const { namespace }: Watcher = socket.deserializeAttachment();
    for (const event of items)
      if (!namespace || (event.involvedObject.namespace ?? namespace) === namespace)
        socket.send(JSON.stringify(event));
    this.behind.delete(socket);
    if (next !== undefined) this.behind.set(socket, { after: next, at: Date.now() });
    return items.length;
  }

  private requireRoom(node: string): void {
    const open = this.open();
    if (open.length < LIMITS.watchesPerNode) return;
    const isOld = (socket: WebSocket): boolean =>
      Date.now() - (socket.deserializeAttachment().openedAt ?? 0) > TIMINGS.watchAge;
    const old = open.find(isOld);
    if (!old) {
      const message = `node ${node} has ${open.length} watches; the limit is ${LIMITS.watchesPerNode}`;
      throw new StatusError("TooManyRequests", message);
    }
    this.close(
      old,
      TRY_AGAIN_LATER,
      "the watch made room for another; resume from the last revision",
    );
  }

  private open(): WebSocket[] {
    return this.state.getWebSockets().filter(isOpen);
  }

  private close(socket: WebSocket, code: number, reason: string): void {
    this.behind.delete(socket);
    if (isOpen(socket)) socket.close(code, reason);
  }
}

function agentsAmong(sockets: readonly WebSocket[]): (Watcher & { socket: WebSocket })[] {
  return sockets
    .map((socket) => ({ socket, ...(socket.deserializeAttachment() as Watcher) }))
    .filter(({ isAgent }) => isAgent);
}

function nudge(agent: WebSocket, commit: Commit): void {
  const { before, after, events } = commit;
  const isForgotten = after.host.length < before.host.length;
  if (isForgotten || events.some(({ reason }) => reason === "Imported" || reason === "Silent"))
    tellAgent(agent, { type: "report" });
  else if (changesFeed(commit.changes)) tellAgent(agent, { type: "changed" });
}

function isOpen(socket: WebSocket): boolean {
  return socket.readyState === WebSocket.READY_STATE_OPEN;
}

/** workerd has `bufferedAmount`, though its types do not. */
function isStalled({ bufferedAmount = 0 }: WebSocket & { bufferedAmount?: number }): boolean {
  return bufferedAmount > LIMITS.watchBacklogBytes;
}

export function requireGapless(since: number, horizon: number, revision: number): void {
  if (since >= horizon && since <= revision) return;
  const message = `cannot watch from revision ${since}: this node can from ${horizon} to ${revision}; list its events, and watch from there`;
  throw new StatusError("Expired", message);
}
