import { DurableObject } from "cloudflare:workers";
import { StatusError } from "../../core/errors";
import type { Publication } from "../../core/fleet/summary";
import { type Bound, bind, type Fate, resolve, type Sought } from "../../core/ledger/binding";
import type { Draft, NodeRecord, Release } from "../../core/ledger/draft";
import { type ClusterPod, guard } from "../../core/ledger/guard";
import { heldPorts, type PortCursor } from "../../core/ledger/held-ports";
import {
  deleteNode,
  type NodeSubmission,
  poolWarnings,
  putNode,
  revokeTokens,
} from "../../core/ledger/node-commands";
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
import type { AdmitOptions, StatusUpdate, Submission } from "../../core/ledger/submission";
import { type Attempt, isServed } from "../../core/pod/record";
import type { Explanation } from "../../core/rules/judge";
import { readPatchedNode } from "../../manifest/kubernetes/node";
import {
  type NodeStatus,
  nodeStatusOf,
  type PodRow,
  renderKubeletManifest,
} from "../../wire/render";
import type { HeldPort, LedgerEvent, Receipt } from "../../wire/schemas";
import { type Answer, answer, answerLater } from "../answer";
import type { Env, Visit } from "../env";
import { Outbox } from "./outbox";
import { type Admitted, PodRequests, type Put, type PutOptions } from "./pod-requests";
import type { PodCursor, PodQuery } from "./pod-table";
import type { Page } from "./schema";
import { Keeper } from "./stored-ledger";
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
  private readonly keeper = new Keeper(this.ctx.storage, (commit) => {
    this.outbox.noteCommit(commit);
    this.watchers.tell(commit.events, commit.after);
  });
  private readonly pods = new PodRequests(this.keeper);
  private readonly outbox: Outbox = new Outbox(this.env, this.keeper);

  admit(visit: Visit, pods: Submission[], options: AdmitOptions): Written<Admitted> {
    return this.#write(() => this.pods.admit(visit, pods, options));
  }

  putPod(visit: Visit, pod: Submission, options: PutOptions): Written<Put> {
    return this.#write(() => this.pods.put(visit, pod, options));
  }

  getPod(visit: Visit, target: Target): Answer<PodRow> {
    return answer(() => this.keeper.store.pods.row(this.pods.find(visit, target)));
  }

  deletePod(visit: Visit, target: Target, force: boolean): Answer<PodRow> {
    return answer(() =>
      this.pods.change(visit, target, (draft, pod) => deletePod(draft, pod, force)),
    );
  }

  writeStatus(visit: Visit, target: Target, status: StatusUpdate): Answer<PodRow> {
    return answer(() => ({
      ...this.pods.change(visit, target, (draft, pod) => writeStatus(draft, pod, status)),
      status: status.json,
    }));
  }

  renew(visit: Visit, target: Target, ttlSeconds: number | undefined): Answer<PodRow> {
    return answer(() =>
      this.pods.change(visit, target, (draft, pod) => renewLease(draft, pod, ttlSeconds)),
    );
  }

  listPods(visit: Visit, query: PodQuery): Answer<Listed<PodRow, PodCursor>> {
    return answer(() => {
      const { revision } = this.keeper.existing(visit).ledger;
      return { ...this.keeper.store.pods.page(query), revision };
    });
  }

  listPorts(
    visit: Visit,
    query: { port?: number; after?: PortCursor; limit: number },
  ): Answer<Listed<HeldPort, PortCursor>> {
    return answer(() => {
      const { ledger } = this.keeper.existing(visit);
      return { ...heldPorts(ledger, query), revision: ledger.revision };
    });
  }

  listEvents(
    visit: Visit,
    query: { since: number; port?: number; limit: number },
  ): Answer<Listed<LedgerEvent, number>> {
    return answer(() => {
      const { revision } = this.keeper.existing(visit).ledger;
      return { ...this.keeper.store.events.page(query.since, query.port, query.limit), revision };
    });
  }

  getNode(visit: Visit): Answer<NodeView> {
    return answer(() => this.#view(visit, false));
  }

  putNode(visit: Visit, submitted: NodeSubmission): Written<NodeView> {
    return this.#writeNode(() => this.#putNode(visit, () => submitted));
  }

  /** Merged here, so that patches to different fields never undo each other. */
  patchNode(visit: Visit, patch: string): Written<NodeView> {
    return this.#writeNode(() =>
      this.#putNode(visit, (current) =>
        readPatchedNode(visit.node, current?.manifest ?? "{}", patch),
      ),
    );
  }

  deleteNode(visit: Visit, expected: Preconditions, force: boolean): Written<NodeView> {
    return this.#writeNode(() => {
      const snapshot = this.keeper.existing(visit);
      this.keeper.commit(snapshot, (draft) => deleteNode(draft, snapshot.node, expected, force));
      return { name: visit.node, record: snapshot.node, status: {}, created: false };
    });
  }

  report(visit: Visit, reporter: string, said: Report): Written<Receipt> {
    return this.#write(() => {
      const { answer: applied } = this.keeper.commit(this.keeper.visit(visit), (draft) =>
        report(draft, reporter, said, (name) => this.keeper.past(name)),
      );
      const { ledger } = this.keeper.visit(visit);
      return {
        kind: "ReportReceipt",
        applied,
        revision: ledger.revision,
        warnings: poolWarnings(ledger),
      };
    });
  }

  forgetReporter(visit: Visit, reporter: string): Answer<NodeView> {
    return answer(() => {
      this.keeper.commit(this.keeper.existing(visit), (draft) => forgetReporter(draft, reporter));
      return this.#view(visit, false);
    });
  }

  /** Placement goes by a view that may lag, so it must not bring a deleted node back. */
  bind(visit: Visit, attempt: Attempt, pods: Submission[], placed: boolean): Written<Bound> {
    return this.#write(() => {
      const snapshot = placed ? this.keeper.existing(visit) : this.keeper.visit(visit);
      const novel = snapshot.node
        ? []
        : [`node ${visit.node} was not known, and exists from now on`];
      const warned = pods.map((pod) => ({ ...pod, warnings: [...pod.warnings, ...novel] }));
      return this.keeper.commit(snapshot, (draft) => bind(draft, attempt, warned)).answer;
    });
  }

  resolve(visit: Visit, pods: Sought[]): Written<Fate[]> {
    return this.#write(() => {
      const snapshot = this.keeper.visit(visit);
      const untold = (pod: Sought): Release | undefined =>
        snapshot.hasTables ? this.keeper.store.outbox.find(pod) : undefined;
      return this.keeper.commit(snapshot, (draft) => pods.map((pod) => resolve(draft, pod, untold)))
        .answer;
    });
  }

  guard(visit: Visit, pods: ClusterPod[], dryRun: boolean): Written<Explanation | undefined> {
    return this.#write(
      () =>
        this.keeper.commit(this.keeper.visit(visit), (draft) => guard(draft, pods), dryRun).answer,
    );
  }

  getPublication(visit: Visit): Answer<Publication> {
    return answer(() => {
      this.keeper.visit(visit);
      return this.outbox.publication();
    });
  }

  /** All that a backup needs, with one page of the pods. */
  getBackup(
    visit: Visit,
    query: PodQuery,
  ): Answer<Omit<NodePart, "events"> & { next?: PodCursor }> {
    return answer(() => {
      const { ledger, node, counters } = this.keeper.visit(visit);
      const { items: pods, next } = node
        ? this.keeper.store.pods.page(query)
        : { items: [], next: undefined };
      const { revision, marks, host, occupancy } = ledger;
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

  restore(visit: Visit, part: NodePart, { overwrite = false, dryRun = false }): Written<number> {
    return this.#writeNode(() => {
      const snapshot = this.keeper.visit(visit);
      const command = (draft: Draft): number =>
        restore(draft, snapshot.node, part, overwrite, (name) => this.keeper.past(name));
      return this.keeper.commit(snapshot, command, dryRun).answer;
    });
  }

  getKubeletManifest(visit: Visit): Answer<string> {
    return answer(() => {
      const { ledger } = this.keeper.existing(visit);
      if (!ledger.marks.hasServed || ledger.marks.restoring)
        throw new StatusError("NotFound", `node ${visit.node} has had no pod for its kubelet yet`);
      const served = livePods(ledger).filter(isServed);
      return renderKubeletManifest(
        served.map((pod) => this.keeper.store.pods.row(pod)),
        visit.node,
      );
    });
  }

  getTokenEpoch(visit: Visit): Answer<number> {
    return answer(() => this.keeper.visit(visit).ledger.marks.tokenEpoch ?? 0);
  }

  /** Returns whether the node exists. Its tokens may, even if it does not. */
  revokeTokens(visit: Visit): Answer<boolean> {
    return answer(() => {
      const snapshot = this.keeper.visit(visit);
      this.keeper.commit(snapshot, revokeTokens);
      return snapshot.node !== undefined;
    });
  }

  /** A watch. RPC cannot carry a WebSocket, so the arguments come in the URL. */
  override fetch(request: Request): Response {
    const [visit, since]: [Visit, number | null] = JSON.parse(
      new URL(request.url).searchParams.get("watch") ?? "",
    );
    const opened = answer(() => {
      const snapshot = this.keeper.existing(visit);
      const from = since ?? snapshot.ledger.revision;
      requireGapless(from, snapshot);
      if (request.headers.get("Upgrade") !== "websocket")
        throw new StatusError("BadRequest", "a watch is a WebSocket; to poll, use events?since=");
      return this.watchers.add(visit, from, this.keeper.store.events);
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
    this.keeper.onAlarm();
    await this.outbox.flush();
  }

  // RPC reaches every method of the class, unless it is private to the runtime.

  /** The decision is made and stored before anything is awaited. */
  #write<T>(work: () => T): Written<T> {
    const answered = answer(work);
    if (!answered.ok) return answered;
    const { node, ledger } = this.keeper.open();
    if (!node || ledger.marks.registered) return answered;
    return answerLater(() => this.outbox.register().then(() => answered.value, unregistered));
  }

  /** A cordon should hold from its answer on. If the index is down, the alarm tells it later. */
  async #writeNode<T>(work: () => T): Promise<Answer<T>> {
    const answered = await this.#write(work);
    if (answered.ok) await this.outbox.publish().catch(() => {});
    return answered;
  }

  #putNode(visit: Visit, read: (current: NodeRecord | undefined) => NodeSubmission): NodeView {
    const snapshot = this.keeper.visit(visit);
    this.keeper.commit(snapshot, (draft) => putNode(draft, snapshot.node, read(snapshot.node)));
    return this.#view(visit, !snapshot.node);
  }

  #view(visit: Visit, created: boolean): NodeView {
    const { node: record, ledger } = this.keeper.existing(visit);
    return { name: visit.node, record, status: nodeStatusOf(ledger), created };
  }
}
