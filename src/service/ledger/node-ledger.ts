import { badRequest, hasCause, type StatusError, withCause } from "../../core/errors";
import { straysOf } from "../../core/ledger/behind";
import type { GuardTerms } from "../../core/ledger/guard";
import { kubeletOf } from "../../core/ledger/hosting";
import { findLogged, type Preconditions } from "../../core/ledger/pod-commands";
import type { Ledger } from "../../core/ledger/state";
import { nextTimer } from "../../core/ledger/timers";
import type { NodeSettings } from "../../core/node";
import type { Submission } from "../../core/pod/schema";
import { TIMINGS } from "../../core/timings";
import { shardOf } from "../../placement/shards";
import { CLOCK, runOf } from "../env";
import type { Remembered } from "../index/node-table";
import { answer, expose } from "../rpc/expose";
import type { Answer, Header } from "../rpc/message";
import { LEDGER_READS, LEDGER_WRITES, type LedgerHeader, type LedgerStub } from "../rpc/methods";
import {
  configsOf,
  directoryOf,
  fleetOf,
  IN_BACKGROUND,
  indexOf,
  OPTIONAL,
  workloadsOf,
} from "../rpc/stubs";
import { Alarm } from "../storage/alarm";
import { noteErased } from "../storage/data-folder";
import { IdempotencyStore } from "../storage/idempotency";
import { opener, StoredObject } from "../stored-object";
import { bury } from "../tombstones";
import { BundleFetcher } from "./bundle-fetcher";
import { Burial } from "./burial";
import { CommitWaiter } from "./commit-waiter";
import { LogRelay } from "./log-relay";
import { Publisher } from "./publisher";
import { LedgerReads } from "./reads";
import { type LedgerLabel, SqlStore } from "./sql-store";
import { type Commit, isRevoked, StoredLedger } from "./stored-ledger";
import { requireGapless, type Stream, Watchers } from "./watchers";
import { LedgerWrites } from "./writes";

type WrittenHere = "getSummary" | "guard" | "deleteNode" | "restore" | "closeWatches";
type Reply<Name extends WrittenHere> = ReturnType<LedgerStub[Name]>;

/** The authority on one node. */
export class NodeLedger extends StoredObject implements Pick<LedgerStub, WrittenHere> {
  readonly #alarm = new Alarm(this.ctx.storage);
  readonly #store = new SqlStore(this.ctx.storage);
  readonly #watchers = new Watchers(this.ctx, this.#store);
  readonly #logs = new LogRelay();
  readonly #commits = new CommitWaiter();
  readonly #answers = new IdempotencyStore(this.ctx.storage);
  readonly #stored = new StoredLedger(this.#store, {
    ...CLOCK,
    run: runOf(this.env),
    vouchedAt: () => this.#watchers.vouchedAt(),
    onLoad: (ledger) => {
      // It was set with the commit that made it necessary.
      this.#alarm.at = ledger.meta.backlog ? 0 : nextTimer(ledger);
      this.#burial.note(ledger);
    },
    onCommit: (commit) => {
      if (!commit.before.node) noteErased(this.ctx.id, false);
      this.#burial.note(commit.after);
      this.#ringFor(commit.after);
      for (const each of [this.#publisher, this.#watchers, this.#commits, this.#bundles])
        each.noteCommit(commit);
      this.#logs.endWhere(({ caller }) => isRevoked(caller.epoch, commit.after));
    },
  });
  readonly #publisher: Publisher = new Publisher(this.#stored, {
    ...fleetOf(this.env),
    index: (shard) => indexOf(this.env, shard),
    directory: (shard) => directoryOf(this.env, shard, IN_BACKGROUND),
    workloads: (shard) => workloadsOf(this.env, shard, IN_BACKGROUND),
    memo: this.#watchers,
    ringBy: (time) => this.#alarm.ringBy(time),
  });
  readonly #bundles: BundleFetcher = new BundleFetcher(this.#stored, {
    ...CLOCK,
    resolve: (namespace, references) =>
      configsOf(this.env, namespace, OPTIONAL).resolveConfig(namespace, references),
    ringBy: (time) => this.#alarm.ringBy(time),
  });
  readonly #burial: Burial = new Burial(this.#stored, {
    ...CLOCK,
    bury: (tombstone) => bury(this.env, [tombstone]),
    isErased: () => this.#store.isBlank,
    owesAnswers: () => this.#answers.hasRecent(),
    erase: () => {
      noteErased(this.ctx.id, true);
      return this.#store.erase();
    },
    ringBy: (time) => this.#alarm.ringBy(time),
  });
  /** An import may bring a tombstone, so the answer holds no longer than a copy of the revoked tokens. */
  readonly #requireNew = opener(async () => {
    const { name = "" } = this.#stored.ledger.stated;
    if (await this.#findIfLost(name)) throw lostLedger(name);
  }, TIMINGS.revocations);

  static {
    expose(NodeLedger, LEDGER_READS, async (ledger, run, header: LedgerHeader) => {
      await ledger.#open(header);
      return run(new LedgerReads(ledger.#stored, header.caller));
    });
    expose(NodeLedger, LEDGER_WRITES, async (ledger, run, header: LedgerHeader) => {
      await ledger.#open(header);
      return ledger.#write(header, run);
    });
  }

  /** It is how a rebuild reaches every ledger, and so renews an alarm that was lost. */
  getSummary(header: LedgerHeader, settings?: NodeSettings): Reply<"getSummary"> {
    return answer(header, async () => {
      await this.#open(header);
      this.#alarm.renew();
      return new LedgerReads(this.#stored, header.caller).getSummary(settings);
    });
  }

  /**
   * A scheduler binds a pod within milliseconds of its predecessor's end, which may be before
   * kube-sync has reported that. So a refusal that a release could lift is tried again at each one.
   */
  guard(header: LedgerHeader, pods: readonly Submission[], terms: GuardTerms): Reply<"guard"> {
    return answer(header, async () => {
      await this.#open(header);
      const deadline = Date.now() + TIMINGS.releaseWait;
      for (let patient = true; ; patient = await this.#commits.until(releasesPorts, deadline)) {
        try {
          return await this.#write(header, (writes) => writes.guard(pods, { ...terms, patient }));
        } catch (error) {
          if (!hasCause(error, "ReleaseExpected")) throw error;
        }
      }
    });
  }

  /** By force, a lost ledger is deleted too. */
  deleteNode(header: LedgerHeader, expected: Preconditions, force: boolean): Reply<"deleteNode"> {
    return answer(header, async () => {
      if (!force) await this.#open(header);
      const lost = force ? await this.#findIfLost(header.caller.node) : undefined;
      const view = await this.#write(header, (writes) => writes.deleteNode(expected, force, lost));
      if (lost) await this.#publisher.publish().catch(() => {});
      return view;
    });
  }

  /** It is the way back for a lost ledger. */
  restore(header: LedgerHeader, ...args: Parameters<LedgerWrites["restore"]>): Reply<"restore"> {
    return answer(header, async () => {
      await this.#findIfLost(header.caller.node).catch(() => {});
      const restored = await this.#write(header, (writes) => writes.restore(...args));
      await this.#publisher.publish().catch(() => {});
      return restored;
    });
  }

  closeWatches(header: Header, tokenId: string): Promise<Answer<void>> {
    return answer(header, () => {
      this.#watchers.closeFor(tokenId);
      this.#logs.endWhere(({ caller }) => caller.tokenId === tokenId);
    });
  }

  label(): LedgerLabel | undefined {
    return this.#store.label();
  }

  /** Opens a stream. */
  override async fetch(request: Request): Promise<Response> {
    const { stream, ...header }: LedgerHeader & { stream: Stream } = JSON.parse(
      new URL(request.url).searchParams.get("call") ?? "{}",
    );
    const opened = await answer(header, async () => {
      const { caller } = header;
      await this.#open(header);
      const { revision } = this.#stored.openFor(caller);
      this.#stored.requireNode();
      if (stream.kind === "log") {
        const { uid } = this.#stored.run((draft) => findLogged(draft, stream.target)).answer;
        return new Response(
          await this.#logs.open(this.#watchers.agent(), caller, uid, stream.query),
        );
      }
      const since = stream.kind === "watch" ? (stream.since ?? revision) : "agent";
      if (since !== "agent") requireGapless(since, this.#store.horizon(), revision);
      if (request.headers.get("Upgrade") !== "websocket")
        throw badRequest("a watch is a WebSocket; to poll, use events?since=");
      return new Response(null, { status: 101, webSocket: this.#watchers.add(caller, since) });
    });
    return opened.ok ? opened.value : Response.json(opened);
  }

  override webSocketMessage(socket: WebSocket, message: string | ArrayBuffer): void {
    if (typeof message === "string") this.#logs.hear(socket, message);
  }

  override webSocketClose(socket: WebSocket): void {
    this.webSocketError(socket);
    socket.close();
  }

  override webSocketError(socket: WebSocket): void {
    this.#logs.endWhere(({ agent }) => agent === socket);
    if (this.#watchers.vouchedAt([socket]) > 0) this.#stored.keepPings();
  }

  override async alarm(): Promise<void> {
    const ledger = this.#stored.takeTurn();
    this.#alarm.rang();
    this.#ringFor(ledger);
    await Promise.all([this.#publisher.flush(), this.#bundles.fetch()]);
    await this.#burial.run();
  }

  /** The name comes with the call, since repair opens a ledger by its file, and so without one. */
  async #open({ caller }: LedgerHeader): Promise<void> {
    if (this.#isBlank(caller.node)) await this.#requireNew();
  }

  #isBlank(node: string): boolean {
    return this.#stored.open(node).revision === 0 || this.#store.isBlank;
  }

  /** Only the index can tell a lost ledger from a new one, and from one whose node was deleted. */
  async #findIfLost(node: string): Promise<Remembered | undefined> {
    if (!this.#isBlank(node)) return undefined;
    const known = await indexOf(this.env, shardOf(node)).lookUp(node);
    // Another request may have written meanwhile, and so be what the index knows of.
    if (!known || !this.#isBlank(node)) return undefined;
    if ("record" in known) return known;
    this.#stored.inherit(known);
    return undefined;
  }

  async #write<T>(header: LedgerHeader, run: (writes: LedgerWrites) => T): Promise<T> {
    const decide = (): T => {
      const writes = new LedgerWrites(this.#stored, header.caller);
      const opened = this.#stored.ledger;
      const hasWritten = (): boolean => this.#stored.ledger !== opened;
      return this.#answers.once(header.idempotencyKey, () => run(writes), hasWritten);
    };
    const before = this.#stored.open(header.caller.node);
    let value: T;
    try {
      value = decide();
    } catch (error) {
      // It would have slipped past a waiter, and has changed nothing.
      if (!hasCause(error, "QueueFirst")) throw error;
      this.#ringFor(this.#stored.ledger);
      if (this.#stored.ledger.meta.backlog)
        await this.#commits.until(endsBacklog, Date.now() + TIMINGS.queueFirst);
      value = decide();
    }
    const after = this.#stored.ledger;
    if (after.node && !after.meta.registered) await this.#publisher.register();
    if (this.#bundles.isDue) await this.#bundles.fetch();
    // A cordon should hold from its answer on. If the index is down, the alarm tells it later.
    if (after.node !== before.node || hostingTag(after) !== hostingTag(before))
      await this.#publisher.publish().catch(() => {});
    return value;
  }

  #ringFor(ledger: Ledger): void {
    this.#alarm.ringBy(ledger.meta.backlog ? Date.now() + TIMINGS.turnPause : nextTimer(ledger));
  }
}

function releasesPorts({ changes }: Commit): boolean {
  return changes.some(({ kind }) => kind === "podRemoved" || kind === "nodeRemoved");
}

function endsBacklog({ after }: Commit): boolean {
  return !after.meta.backlog;
}

/** What is applied next must find the node as the report or the adoption before it has left it. */
function hostingTag(ledger: Ledger): string {
  const { awaitsReport, absence } = ledger.meta;
  const { fed } = ledger.occupancy.node;
  return `${kubeletOf(ledger)} ${fed} ${awaitsReport} ${absence?.until} ${straysOf(ledger).length}`;
}

function lostLedger(node: string): StatusError {
  const message =
    `the ledger of node ${node} is gone or empty, though the fleet index knows the node, so it grants nothing; ` +
    `import a backup (portledger import FILE --node ${node}), or delete the node by force (portledger delete node ${node} --force)`;
  return withCause("ServiceUnavailable", "LedgerLost", message);
}
