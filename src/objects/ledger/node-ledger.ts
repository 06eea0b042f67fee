import { DurableObject } from "cloudflare:workers";
import type { HeldPort, LedgerEvent, Result } from "../../core/answers";
import { admit } from "../../core/ledger/admit";
import type { Draft, NodeRecord } from "../../core/ledger/draft";
import { heldPorts, type PortCursor } from "../../core/ledger/held-ports";
import {
  deleteNode,
  type NodeSubmission,
  nodeWarnings,
  putNode,
} from "../../core/ledger/node-commands";
import {
  deletePod,
  findPod,
  type Preconditions,
  renewLease,
  requirePuttable,
  type Target,
  writeStatus,
} from "../../core/ledger/pod-commands";
import type { PodRow } from "../../core/ledger/render";
import { versionsOf } from "../../core/ledger/state";
import type { AdmitOptions, StatusUpdate, Submission } from "../../core/ledger/submission";
import { keyOf, type PodRecord } from "../../core/pod";
import { readPatchedNode } from "../../manifest/kubernetes/node";
import { type Answer, answer } from "../answer";
import { Keeper } from "./keeper";
import type { PodCursor } from "./pod-table";
import type { Page } from "./schema";

export interface Admitted {
  results: Result[];
  changed: boolean;
  /** How often the most repeated of its refusals has been seen. */
  repeats: number;
}

export interface Listed<Item, Cursor> extends Page<Item, Cursor> {
  revision: number;
}

export interface NodeView {
  record: NodeRecord;
  warnings: string[];
  created: boolean;
}

/** The authority on one node. Each method is one synchronous step; `node` is the object's name. */
export class NodeLedger extends DurableObject {
  private readonly keeper = new Keeper(this.ctx.storage);

  admit(node: string, pods: Submission[], options: AdmitOptions): Answer<Admitted> {
    return answer(() => this.#admit(node, pods, options));
  }

  putPod(
    node: string,
    pod: Submission,
    options: AdmitOptions & Preconditions & { create: boolean },
  ): Answer<Admitted & { created: boolean; row?: PodRow }> {
    return answer(() => {
      const { ledger } = this.keeper.open(node);
      const past = this.keeper.past(pod);
      const { uid, resourceVersion, create } = options;
      requirePuttable(
        ledger,
        { namespace: pod.namespace, name: pod.name, uid, resourceVersion },
        past,
        create,
      );
      const admitted = this.#admit(node, [pod], options);
      const created = !past && versionsOf(ledger, pod).length === 0;
      const stored = admitted.results[0]?.admitted
        ? this.#find(node, { namespace: pod.namespace, name: pod.name })
        : undefined;
      return { ...admitted, created, row: stored && this.keeper.store.pods.row(stored) };
    });
  }

  getPod(node: string, target: Target): Answer<PodRow> {
    return answer(() => this.keeper.store.pods.row(this.#find(node, target)));
  }

  deletePod(node: string, target: Target, force: boolean): Answer<PodRow> {
    return answer(() => this.#change(node, target, (draft, pod) => deletePod(draft, pod, force)));
  }

  writeStatus(node: string, target: Target, status: StatusUpdate): Answer<PodRow> {
    return answer(() => ({
      ...this.#change(node, target, (draft, pod) => writeStatus(draft, pod, status)),
      status: status.json,
    }));
  }

  renew(node: string, target: Target, ttlSeconds: number | undefined): Answer<PodRow> {
    return answer(() =>
      this.#change(node, target, (draft, pod) => renewLease(draft, pod, ttlSeconds)),
    );
  }

  listPods(
    node: string,
    after: PodCursor | undefined,
    limit: number,
  ): Answer<Listed<PodRow, PodCursor>> {
    return answer(() => {
      const { revision } = this.keeper.existing(node).ledger;
      return { ...this.keeper.store.pods.page(after, limit), revision };
    });
  }

  listPorts(
    node: string,
    query: { port?: number; after?: PortCursor; limit: number },
  ): Answer<Listed<HeldPort, PortCursor>> {
    return answer(() => {
      const { ledger } = this.keeper.existing(node);
      return { ...heldPorts(ledger, query), revision: ledger.revision };
    });
  }

  listEvents(
    node: string,
    query: { since: number; port?: number; limit: number },
  ): Answer<Listed<LedgerEvent, number>> {
    return answer(() => {
      const { revision } = this.keeper.existing(node).ledger;
      return { ...this.keeper.store.events.page(query.since, query.port, query.limit), revision };
    });
  }

  getNode(node: string): Answer<NodeView> {
    return answer(() => this.#view(node, false));
  }

  putNode(node: string, submitted: NodeSubmission): Answer<NodeView> {
    return answer(() => this.#putNode(node, () => submitted));
  }

  /** Merged here, so that patches to different fields never undo each other. */
  patchNode(node: string, patch: string): Answer<NodeView> {
    return answer(() =>
      this.#putNode(node, (current) => readPatchedNode(node, current?.manifest ?? "{}", patch)),
    );
  }

  deleteNode(node: string, expected: Preconditions, force: boolean): Answer<NodeView> {
    return answer(() => {
      const snapshot = this.keeper.existing(node);
      this.keeper.commit(snapshot, (draft) => deleteNode(draft, snapshot.node, expected, force));
      return { record: snapshot.node, warnings: [], created: false };
    });
  }

  override alarm(): void {
    this.keeper.onAlarm();
  }

  // RPC reaches every method of the class, unless it is private to the runtime.

  #admit(node: string, pods: Submission[], options: AdmitOptions): Admitted {
    const snapshot = this.keeper.open(node);
    const past = pods.flatMap((pod) => (pod.finished && this.keeper.past(pod)) || []);
    const pastByName = new Map(past.map((pod) => [keyOf(pod), pod]));
    const done = this.keeper.commit(
      snapshot,
      (draft) => admit(draft, pods, options, pastByName),
      options.dryRun,
    );
    const repeats = done.events.reduce((most, { count }) => Math.max(most, count), 0);
    return { results: done.answer, changed: done.changed, repeats };
  }

  #find(node: string, target: Target): PodRecord {
    return findPod(this.keeper.existing(node).ledger, target, this.keeper.past(target));
  }

  #change(
    node: string,
    target: Target,
    command: (draft: Draft, pod: PodRecord) => PodRecord,
  ): PodRow {
    const snapshot = this.keeper.existing(node);
    const pod = findPod(snapshot.ledger, target, this.keeper.past(target));
    const row = this.keeper.store.pods.row(pod);
    return { ...row, record: this.keeper.commit(snapshot, (draft) => command(draft, pod)).answer };
  }

  #putNode(node: string, read: (current: NodeRecord | undefined) => NodeSubmission): NodeView {
    const snapshot = this.keeper.open(node);
    this.keeper.commit(snapshot, (draft) => putNode(draft, snapshot.node, read(snapshot.node)));
    return this.#view(node, !snapshot.node);
  }

  #view(node: string, created: boolean): NodeView {
    const { node: record, ledger } = this.keeper.existing(node);
    return { record, warnings: nodeWarnings(ledger), created };
  }
}
