import { DurableObject } from "cloudflare:workers";
import { badRequest, hasCause, type StatusError, withCause } from "../../core/errors";
import { straysOf } from "../../core/ledger/behind";
import { kubeletOf } from "../../core/ledger/hosting";
import type { Ledger } from "../../core/ledger/state";
import { nextTimer } from "../../core/ledger/timers";
import { TIMINGS } from "../../core/timings";
import { shardOf } from "../../placement/shards";
import { CLOCK, type Env, fleetOf, indexOf, runOf, workloadsOf } from "../env";
import type { Remembered } from "../index/node-table";
import { type Answer, answer, type Invocation, invoke } from "../rpc/call";
import { isUnderWay } from "../rpc/liveness";
import { Alarm } from "../storage/alarm";
import type { LedgerLabel } from "../storage/data-folder";
import { wipe } from "../storage/data-folder";
import { IdempotencyStore } from "../storage/idempotency";
import { News } from "./commit-waiter";
import { Publisher } from "./publisher";
import { LedgerReads } from "./reads";
import { SqlStore } from "./sql-store";
import { type Caller, StoredLedger } from "./stored-ledger";
import { requireGapless, Watchers } from "./watchers";
import { LedgerWrites } from "./writes";

/** A cordon should hold from its answer on, so these wait until the fleet view has them. */
const SHOWN_AT_ONCE: ReadonlySet<string> = new Set<keyof LedgerWrites>([
  "putNode",
  "patchNode",
  "deleteNode",
  "leaveCluster",
  "restore",
]);

/** The authority on one node. */
export class NodeLedger extends DurableObject<Env> {
  readonly #alarm = new Alarm(this.ctx.storage);
  readonly #store = new SqlStore(this.ctx.storage);
  readonly #watchers = new Watchers(this.ctx, this.#store);
  readonly #stored = new StoredLedger(this.#store, {
    ...CLOCK,
    run: runOf(this.env),
    onLoad: (ledger) => {
      // It was set with the commit that made it necessary.
      this.#alarm.at = ledger.meta.backlog ? 0 : nextTimer(ledger);
    },
    onCommit: (commit) => {
      this.#ringFor(commit.after);
      this.#outbox.noteCommit(commit);
      this.#watchers.noteCommit(commit);
      this.#news.noteCommit(commit);
    },
  });
  readonly #outbox: Publisher = new Publisher(this.#stored, {
    ...fleetOf(this.env),
    index: (shard) => indexOf(this.env, shard),
    workloads: (shard) => workloadsOf(this.env, shard, true),
    ringBy: (time) => this.#alarm.ringBy(time),
  });

  readonly #news = new News();
  readonly #answers = new IdempotencyStore(this.ctx.storage);
  #knownToBeNew = false;

  read(caller: Caller, invocation: Invocation, tryId?: string): Promise<Answer<unknown>> {
    return answer(tryId, async () => {
      const lost = this.#mayBeLost(caller) && (await this.#findIfLost(caller));
      if (lost) throw lostLedger(caller.node);
      const reads = new LedgerReads(this.#stored, caller);
      // It is how a rebuild reaches every ledger.
      if (invocation[0] === "getSummary") this.#alarm.renew();
      return invoke(reads, invocation);
    });
  }

  write(caller: Caller, invocation: Invocation, tryId?: string): Promise<Answer<unknown>> {
    return answer(tryId, async () => {
      const [method, args, id] = invocation;
      const lost =
        method !== "restore" && this.#mayBeLost(caller) && (await this.#findIfLost(caller));
      const forced = method === "deleteNode" && args[1] === true;
      if (lost && !forced) throw lostLedger(caller.node);
      const sent: Invocation = lost ? [method, [...args, lost]] : invocation;
      const write = (asked: Invocation): Promise<unknown> =>
        this.#afterQueue(() => {
          const writes = new LedgerWrites(this.#stored, caller);
          const before = this.#stored.ledger;
          return this.#answers.once(
            id,
            () => invoke(writes, asked),
            () => this.#stored.ledger !== before,
          );
        });
      const hosting = hostingTag(this.#stored.open(caller.node));
      const value = await (method === "guard"
        ? this.#news.awaitedBy((patient) =>
            write([method, [args[0], { ...Object(args[1]), patient }]]),
          )
        : write(sent));
      const { node, meta } = this.#stored.ledger;
      if (node && !meta.registered) await this.#outbox.register();
      // If the index is down, the alarm tells it later.
      if (SHOWN_AT_ONCE.has(method) || hostingTag(this.#stored.ledger) !== hosting)
        await this.#outbox.publish().catch(() => {});
      return value;
    });
  }

  ping(tryId: string): boolean {
    return isUnderWay(tryId);
  }

  closeWatches(tokenId: string, tryId?: string): Promise<Answer<void>> {
    return answer(tryId, () => this.#watchers.closeFor(tokenId));
  }

  label(): LedgerLabel | undefined {
    return this.#store.label();
  }

  wipe(): Promise<void> {
    return wipe(this.ctx);
  }

  /** A watch. RPC cannot carry a WebSocket, so the arguments come in the URL. */
  override async fetch(request: Request): Promise<Response> {
    const { caller, since, tryId }: { caller: Caller; since?: number; tryId?: string } = JSON.parse(
      new URL(request.url).searchParams.get("watch") ?? "",
    );
    const opened = await answer(tryId, async () => {
      if (this.#mayBeLost(caller) && (await this.#findIfLost(caller)))
        throw lostLedger(caller.node);
      const { revision } = this.#stored.openFor(caller);

      this.#stored.requireNode();
      requireGapless(since ?? revision, this.#store.horizon(), revision);
      if (request.headers.get("Upgrade") !== "websocket")
        throw badRequest("a watch is a WebSocket; to poll, use events?since=");
      return this.#watchers.add(caller, since ?? revision);
    });
    return opened.ok
      ? new Response(null, { status: 101, webSocket: opened.value })
      : Response.json(opened);
  }

  override webSocketMessage(): void {}

  override webSocketClose(socket: WebSocket): void {
    socket.close();
  }

  override async alarm(): Promise<void> {
    const ledger = this.#stored.takeTurn();
    this.#alarm.rang();
    this.#ringFor(ledger);
    await this.#outbox.flush();
  }

  #mayBeLost({ node }: Caller): boolean {
    return !this.#knownToBeNew && this.#stored.open(node).revision === 0;
  }

  /** A blank ledger is a new node or a lost one, and only the index can tell which. */
  async #findIfLost({ node }: Caller): Promise<Remembered | undefined> {
    const known = await indexOf(this.env, shardOf(node)).lookUp(node);
    this.#knownToBeNew = !known;
    // Another request may have written meanwhile, and so be what the index knows of.
    return this.#stored.ledger.revision === 0 ? known : undefined;
  }

  #ringFor(ledger: Ledger): void {
    this.#alarm.ringBy(ledger.meta.backlog ? Date.now() + TIMINGS.turnPause : nextTimer(ledger));
  }

  /** A write that would slip past a waiter has changed nothing, and is tried again once the backlog is gone. */
  async #afterQueue(write: () => unknown): Promise<unknown> {
    try {
      return write();
    } catch (error) {
      if (!hasCause(error, "QueueFirst")) throw error;
    }
    this.#ringFor(this.#stored.ledger);
    const deadline = Date.now() + TIMINGS.queueFirst;
    while (this.#stored.ledger.meta.backlog && Date.now() < deadline)
      await scheduler.wait(TIMINGS.turnPause);
    return write();
  }
}

/** What is applied next must find the node as the report or the adoption before it has left it. */
function hostingTag(ledger: Ledger): string {
  const { awaitsReport, absence } = ledger.meta;
  return `${kubeletOf(ledger)} ${awaitsReport} ${absence?.until} ${straysOf(ledger).length}`;
}

function lostLedger(node: string): StatusError {
  const message =
    `the ledger of node ${node} is gone or empty, though the fleet index knows the node, so it grants nothing; ` +
    `import a backup (portledger import FILE --node ${node}), or delete the node by force (portledger delete node ${node} --force)`;
  return withCause("ServiceUnavailable", "LedgerLost", message);
}
