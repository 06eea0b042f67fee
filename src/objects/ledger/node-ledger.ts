import { DurableObject } from "cloudflare:workers";
import { StatusError } from "../../core/errors";
import type { Publication } from "../../core/fleet/summary";
import { type Bound, bind, type Fate, resolve, type Sought } from "../../core/ledger/binding";
import type { Draft, NodeRecord, PodRow, Release } from "../../core/ledger/draft";
import { type ClusterPod, guard } from "../../core/ledger/guard";
import { heldPorts, type PortCursor } from "../../core/ledger/held-ports";
import {
  deleteNode,
  type NodeSubmission,
  putNode,
  revokeTokens,
} from "../../core/ledger/node-commands";
import type { NodeStatus } from "../../core/ledger/node-status";
import { nodeStatusOf, poolWarnings } from "../../core/ledger/node-status";
import {
  deletePod,
  type Preconditions,
  renewLease,
  type Target,
  writeStatus,
} from "../../core/ledger/pod-commands";
import { forgetReporter, type Report, report } from "../../core/ledger/report";
import { type NodePart, restore } from "../../core/ledger/restore";
import { livePods } from "../../core/ledger/state";
import type { AdmitOptions } from "../../core/ledger/submission";
import type { StatusUpdate } from "../../core/pod/observed";
import { type Attempt, isServed } from "../../core/pod/record";
import type { Explanation } from "../../core/pod/result";
import type { Submission } from "../../core/pod/submission";
import type { HeldPort, LedgerEvent } from "../../core/values";
import { readPatchedNode } from "../../manifest/kubernetes/node";
import { renderKubeletManifest } from "../../wire/render";
import type { Receipt } from "../../wire/schemas";
import { type Answer, answer, answerLater } from "../answer";
import type { Caller, Env } from "../env";
import { Outbox } from "./outbox";
import { type Admitted, PodRequests, type Put, type PutOptions } from "./pod-requests";
import type { PodCursor, PodQuery } from "./pod-table";
import type { Page } from "./schema";
import { StoredLedger } from "./stored-ledger";
import { requireGapless, Watchers } from "./watchers";

export interface Listed<Item, Cursor> extends Page<Item, Cursor> {
  revision: number;
}

export interface NodeView {
  name: string;
  record: NodeRecord;
  status: NodeStatus;
  created: boolean;
}

type Written<T> = Answer<T> | Promise<Answer<T>>;

function unregistered(): never {
  const message =
    "the fleet index is unavailable, and this node is new; the request has taken effect, but is not yet listed";
  throw new StatusError("ServiceUnavailable", message);
}

/** The authority on one node. Each method decides in one synchronous step. */
export class NodeLedger extends DurableObject<Env> {
  private readonly watchers = new Watchers(this.ctx);
  private readonly stored = new StoredLedger(this.ctx.storage, (commit) => {
    this.outbox.noteCommit(commit);
    this.watchers.tell(commit.events, commit.after);
  });
  private readonly pods = new PodRequests(this.stored);
  private readonly outbox: Outbox = new Outbox(this.env, this.stored);

  admit(caller: Caller, pods: Submission[], options: AdmitOptions): Written<Admitted> {
    return this.#write(() => this.pods.admit(caller, pods, options));
  }

  putPod(caller: Caller, pod: Submission, options: PutOptions): Written<Put> {
    return this.#write(() => this.pods.put(caller, pod, options));
  }

  getPod(caller: Caller, target: Target): Answer<PodRow> {
    return answer(() => this.stored.store.pods.row(this.pods.find(caller, target)));
  }

  deletePod(caller: Caller, target: Target, force: boolean): Answer<PodRow> {
    return answer(() =>
      this.pods.change(caller, target, (draft, pod) => deletePod(draft, pod, force)),
    );
  }

  writeStatus(caller: Caller, target: Target, status: StatusUpdate): Answer<PodRow> {
    return answer(() => ({
      ...this.pods.change(caller, target, (draft, pod) => writeStatus(draft, pod, status)),
      status: status.json,
    }));
  }

  renew(caller: Caller, target: Target, ttlSeconds: number | undefined): Answer<PodRow> {
    return answer(() =>
      this.pods.change(caller, target, (draft, pod) => renewLease(draft, pod, ttlSeconds)),
    );
  }

  listPods(caller: Caller, query: PodQuery): Answer<Listed<PodRow, PodCursor>> {
    return answer(() => {
      const { revision } = this.stored.existing(caller).ledger;
      return { ...this.stored.store.pods.page(query), revision };
    });
  }

  listPorts(
    caller: Caller,
    query: { port?: number; after?: PortCursor; limit: number },
  ): Answer<Listed<HeldPort, PortCursor>> {
    return answer(() => {
      const { ledger } = this.stored.existing(caller);
      return { ...heldPorts(ledger, query), revision: ledger.revision };
    });
  }

  listEvents(
    caller: Caller,
    query: { since: number; port?: number; limit: number },
  ): Answer<Listed<LedgerEvent, number>> {
    return answer(() => {
      const { revision } = this.stored.existing(caller).ledger;
      return { ...this.stored.store.events.page(query.since, query.port, query.limit), revision };
    });
  }

  getNode(caller: Caller): Answer<NodeView> {
    return answer(() => this.#view(caller, false));
  }

  putNode(caller: Caller, submitted: NodeSubmission): Written<NodeView> {
    return this.#writeNode(() => this.#putNode(caller, () => submitted));
  }

  /** Merged here, so that patches to different fields never undo each other. */
  patchNode(caller: Caller, patch: string): Written<NodeView> {
    return this.#writeNode(() =>
      this.#putNode(caller, (current) =>
        readPatchedNode(caller.node, current?.manifest ?? "{}", patch),
      ),
    );
  }

  deleteNode(caller: Caller, expected: Preconditions, force: boolean): Written<NodeView> {
    return this.#writeNode(() => {
      const snapshot = this.stored.existing(caller);
      this.stored.commit(snapshot, (draft) => deleteNode(draft, snapshot.node, expected, force));
      return { name: caller.node, record: snapshot.node, status: {}, created: false };
    });
  }

  report(caller: Caller, reporter: string, said: Report): Written<Receipt> {
    return this.#write(() => {
      const { answer: applied } = this.stored.commit(this.stored.caller(caller), (draft) =>
        report(draft, reporter, said, (name) => this.stored.past(name)),
      );
      const { ledger } = this.stored.caller(caller);
      return {
        kind: "ReportReceipt",
        applied,
        revision: ledger.revision,
        warnings: poolWarnings(ledger),
      };
    });
  }

  forgetReporter(caller: Caller, reporter: string): Answer<NodeView> {
    return answer(() => {
      this.stored.commit(this.stored.existing(caller), (draft) => forgetReporter(draft, reporter));
      return this.#view(caller, false);
    });
  }

  /** Placement goes by a view that may lag, so it must not bring a deleted node back. */
  bind(caller: Caller, attempt: Attempt, pods: Submission[], placed: boolean): Written<Bound> {
    return this.#write(() => {
      const snapshot = placed ? this.stored.existing(caller) : this.stored.caller(caller);
      const novel = snapshot.node
        ? []
        : [`node ${caller.node} was not known, and exists from now on`];
      const warned = pods.map((pod) => ({ ...pod, warnings: [...pod.warnings, ...novel] }));
      return this.stored.commit(snapshot, (draft) => bind(draft, attempt, warned)).answer;
    });
  }

  resolve(caller: Caller, pods: Sought[]): Written<Fate[]> {
    return this.#write(() => {
      const snapshot = this.stored.caller(caller);
      const untold = (pod: Sought): Release | undefined =>
        snapshot.hasTables ? this.stored.store.outbox.find(pod) : undefined;
      return this.stored.commit(snapshot, (draft) => pods.map((pod) => resolve(draft, pod, untold)))
        .answer;
    });
  }

  guard(caller: Caller, pods: ClusterPod[], dryRun: boolean): Written<Explanation | undefined> {
    return this.#write(
      () =>
        this.stored.commit(this.stored.caller(caller), (draft) => guard(draft, pods), dryRun)
          .answer,
    );
  }

  getPublication(caller: Caller): Answer<Publication> {
    return answer(() => {
      this.stored.caller(caller);
      return this.outbox.publication();
    });
  }

  /** All that a backup needs, with one page of the pods. */
  getBackup(
    caller: Caller,
    query: PodQuery,
  ): Answer<Omit<NodePart, "events"> & { next?: PodCursor }> {
    return answer(() => {
      const { ledger, node, counters } = this.stored.caller(caller);
      const { items: pods, next } = node
        ? this.stored.store.pods.page(query)
        : { items: [], next: undefined };
      const { revision, meta: marks, host, occupancy } = ledger;
      return {
        revision,
        node,
        marks,
        host,
        releases: occupancy.releases,
        horizon: counters.horizon,
        pods,
        next,
      };
    });
  }

  restore(caller: Caller, part: NodePart, { overwrite = false, dryRun = false }): Written<number> {
    return this.#writeNode(() => {
      const snapshot = this.stored.caller(caller);
      const command = (draft: Draft): number =>
        restore(draft, snapshot.node, part, overwrite, (name) => this.stored.past(name));
      return this.stored.commit(snapshot, command, dryRun).answer;
    });
  }

  getKubeletManifest(caller: Caller): Answer<string> {
    return answer(() => {
      const { ledger } = this.stored.existing(caller);
      if (!ledger.meta.hasServed || ledger.meta.restoring)
        throw new StatusError("NotFound", `node ${caller.node} has had no pod for its kubelet yet`);
      const served = livePods(ledger).filter(isServed);
      return renderKubeletManifest(
        served.map((pod) => this.stored.store.pods.row(pod)),
        caller.node,
      );
    });
  }

  getTokenEpoch(caller: Caller): Answer<number> {
    return answer(() => this.stored.caller(caller).ledger.meta.tokenEpoch ?? 0);
  }

  /** Returns whether the node exists. Its tokens may, even if it does not. */
  revokeTokens(caller: Caller): Answer<boolean> {
    return answer(() => {
      const snapshot = this.stored.caller(caller);
      this.stored.commit(snapshot, revokeTokens);
      return snapshot.node !== undefined;
    });
  }

  /** A watch. RPC cannot carry a WebSocket, so the arguments come in the URL. */
  override fetch(request: Request): Response {
    const [caller, since]: [Caller, number | null] = JSON.parse(
      new URL(request.url).searchParams.get("watch") ?? "",
    );
    const opened = answer(() => {
      const snapshot = this.stored.existing(caller);
      const from = since ?? snapshot.ledger.revision;
      requireGapless(from, snapshot);
      if (request.headers.get("Upgrade") !== "websocket")
        throw new StatusError("BadRequest", "a watch is a WebSocket; to poll, use events?since=");
      return this.watchers.add(caller, from, this.stored.store.events);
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
    this.stored.onAlarm();
    await this.outbox.flush();
  }

  // RPC reaches every method of the class, unless it is private to the runtime.

  /** The decision is made and stored before anything is awaited. */
  #write<T>(work: () => T): Written<T> {
    const answered = answer(work);
    if (!answered.ok) return answered;
    const { node, ledger } = this.stored.open();
    if (!node || ledger.meta.registered) return answered;
    return answerLater(() => this.outbox.register().then(() => answered.value, unregistered));
  }

  /** A cordon should hold from its answer on. If the index is down, the alarm tells it later. */
  async #writeNode<T>(work: () => T): Promise<Answer<T>> {
    const answered = await this.#write(work);
    if (answered.ok) await this.outbox.publish().catch(() => {});
    return answered;
  }

  #putNode(caller: Caller, read: (current: NodeRecord | undefined) => NodeSubmission): NodeView {
    const snapshot = this.stored.caller(caller);
    this.stored.commit(snapshot, (draft) => putNode(draft, snapshot.node, read(snapshot.node)));
    return this.#view(caller, !snapshot.node);
  }

  #view(caller: Caller, created: boolean): NodeView {
    const { node: record, ledger } = this.stored.existing(caller);
    return { name: caller.node, record, status: nodeStatusOf(ledger), created };
  }
}
