import { conflict, withCause } from "../../core/errors";
import { allocationOf } from "../../core/fleet/endpoints";
import { own } from "../../core/json";
import { admit } from "../../core/ledger/admit";
import {
  type AllocationOrder,
  type AllocationOutcome,
  allocate,
} from "../../core/ledger/allocation";
import { assumingListeners } from "../../core/ledger/assumed-listeners";
import { warningsOfHold } from "../../core/ledger/behind";
import {
  type BindingRef,
  type BindOutcome,
  type Bound,
  bind,
  resolve,
} from "../../core/ledger/binding";
import type { Draft, PodRow, Release } from "../../core/ledger/draft";
import { type GuardTerms, guard } from "../../core/ledger/guard";
import type { AdmitOptions } from "../../core/ledger/intent";
import {
  assumeSettings,
  deleteNode,
  leaveCluster,
  type NodeSubmission,
  nameTaken,
  putNode,
  revokeTokens,
} from "../../core/ledger/node-commands";
import { poolWarnings } from "../../core/ledger/node-status";
import {
  deletePod,
  findPod,
  type Preconditions,
  renewLease,
  requirePuttable,
  type Target,
  writeStatus,
} from "../../core/ledger/pod-commands";
import { applyReplicaOrder, type NodeReply, type ReplicaOrder } from "../../core/ledger/replicas";
import { forgetReporter, type Report, report } from "../../core/ledger/report";
import { type NodePart, type Restored, restore } from "../../core/ledger/restore";
import type { NodeSettings } from "../../core/node";
import { without } from "../../core/pick-fields";
import type { Listener } from "../../core/pod/holder";
import { requireMayChange, requireMayUse } from "../../core/pod/origin";
import type { Attempt, PodRecord, StatusUpdate, Submission } from "../../core/pod/schema";
import type { Labels } from "../../core/selectors";
import type { Allocation, Result } from "../../core/values";
import { readPatchedNode } from "../../manifest/kubernetes/node";
import type { Receipt } from "../../protocol/schemas";
import type { Remembered } from "../index/node-table";
import { type NodeView, viewOf } from "./reads";
import type { Caller, StoredLedger } from "./stored-ledger";

export interface Admitted {
  results: Result[];
  changed: boolean;
  /** False for a dry run, and for a sync that says nothing new. */
  recorded: boolean;
  /** About the node, for a request that has no pod to carry them. */
  warnings: string[];
  /** How often the most repeated of its refusals has been seen. */
  repeats: number;
}

/** What a request is judged on, in place of what the ledger has. */
export interface Assumed {
  /** Only in a dry run. */
  settings?: NodeSettings;
  listeners?: Listener[];
}

export type PutOptions = AdmitOptions & Preconditions & { create?: boolean };

/** The requests that may change a ledger. Each decides in one synchronous step. */
export class LedgerWrites {
  constructor(
    private readonly stored: StoredLedger,
    private readonly caller: Caller,
  ) {
    stored.openFor(caller);
  }

  admit(
    pods: Submission[],
    options: AdmitOptions,
    { settings, listeners }: Assumed = {},
  ): Admitted {
    const { answer, changed, events } = this.stored.run((draft) => {
      if (settings && options.dryRun) assumeSettings(draft, settings);
      return assumingListeners(draft, listeners, () => admit(draft, pods, options));
    }, options.dryRun);
    const repeats = events.reduce((most, { count }) => Math.max(most, count), 0);
    const warnings = answer.length === 0 ? warningsOfHold(this.stored.ledger) : [];
    return { results: answer, changed, recorded: events.length > 0, warnings, repeats };
  }

  putPod(pod: Submission, options: PutOptions): Admitted & { created: boolean; row?: PodRow } {
    const { uid, resourceVersion, source, create = false } = options;
    const name = { namespace: pod.namespace, name: pod.name };
    const target = { ...name, source, uid, resourceVersion };
    const existed = this.stored.run((draft) => requirePuttable(draft, target, create)).answer;
    const admitted = this.admit([pod], options);
    const [result] = admitted.results;
    const stored = result?.admitted ? this.find({ ...name, uid: result.uid }) : undefined;
    return { ...admitted, created: !existed, row: stored && this.stored.store.pods.row(stored) };
  }

  deletePod(target: Target, force: boolean): PodRow {
    return this.change(target, (draft, pod) => deletePod(draft, pod, force, !target.uid));
  }

  writeStatus(target: Target, status: StatusUpdate): PodRow {
    const row = this.change(target, (draft, pod) => writeStatus(draft, pod, status));
    return row.record.state === "Ended"
      ? { ...row, status: status.json }
      : this.stored.store.pods.row(row.record);
  }

  renew(target: Target, ttlSeconds: number | undefined): PodRow {
    return this.change(target, (draft, pod) => renewLease(draft, pod, ttlSeconds));
  }

  putNode(submitted: NodeSubmission, isCordon = false): NodeView & { created: boolean } {
    const created = !this.stored.ledger.node;
    this.stored.run((draft) => putNode(draft, submitted, isCordon));
    return { ...viewOf(this.stored), created };
  }

  /** Merged here, so that patches to different fields never undo each other. */
  patchNode(patch: string): NodeView & { created: boolean } {
    const manifest = this.stored.ledger.node?.manifest ?? "{}";
    const { metadata, spec, ...rest } = JSON.parse(patch);
    const others = {
      ...rest,
      ...without({ ...metadata }, "uid resourceVersion"),
      ...without({ ...spec }, "unschedulable drain"),
    };
    return this.putNode(
      readPatchedNode(this.caller.node, manifest, patch),
      Object.keys(others).length === 0,
    );
  }

  /** `lost` stands in for a ledger that is gone. */
  deleteNode(expected: Preconditions, force: boolean, lost?: Remembered): NodeView {
    const record = lost ? { ...lost.record, settings: {} } : this.stored.requireNode();
    this.stored.run((draft) => {
      if (lost) draft.ledger = { ...draft.ledger, revision: lost.revision, node: record };
      if (lost) draft.setMeta({ tokenIssued: true });
      deleteNode(draft, expected, force);
    });
    return { name: this.caller.node, record, status: {} };
  }

  report(reporter: string, said: Report): Receipt {
    const byNode = this.caller.role === "node";
    const { answer: applied } = this.stored.run((draft) =>
      report(draft, reporter, { ...said, byNode }),
    );
    if (said.cluster && said.pods) this.stored.hasHeardCluster = true;
    const { ledger } = this.stored;
    return {
      kind: "ReportReceipt",
      applied,
      revision: ledger.revision,
      resourceVersion: own(ledger.meta.views ?? {}, reporter),
      warnings: [...warningsOfHold(ledger), ...poolWarnings(ledger)],
    };
  }

  forgetReporter(reporter: string): NodeView {
    this.stored.requireNode();
    this.stored.run((draft) => forgetReporter(draft, reporter));
    return viewOf(this.stored);
  }

  /** Placement goes by a view that may lag, so it must not bring a deleted node back. */
  bind(attempt: Attempt, pods: Submission[], placed: boolean): Bound {
    if (placed) this.stored.requireNode();
    const novel = this.stored.ledger.node
      ? []
      : [`node ${this.caller.node} was not known, and exists from now on`];
    const warned = pods.map((pod) => ({ ...pod, warnings: [...pod.warnings, ...novel] }));
    return this.stored.run((draft) => bind(draft, attempt, warned, placed)).answer;
  }

  resolve(pods: BindingRef[]): BindOutcome[] {
    const pending = (pod: BindingRef): Release | undefined => this.stored.store.pendingRelease(pod);
    return this.stored.run((draft) => pods.map((pod) => resolve(draft, pod, pending))).answer;
  }

  applyReplicaOrder(order: ReplicaOrder): NodeReply {
    return this.stored.run((draft) => applyReplicaOrder(draft, order)).answer;
  }

  allocate(order: AllocationOrder): AllocationOutcome<Allocation> {
    const { stored } = this;
    const { answer } = stored.run((draft) => allocate(draft, order));
    return "pod" in answer
      ? { pod: allocationOf(stored.ledger, stored.store.pods.row(answer.pod)) }
      : answer;
  }

  guard(pods: readonly Submission[], terms: GuardTerms): Result | undefined {
    const { stored, caller } = this;
    const isReported = stored.hasHeardCluster && stored.ledger.host.some(({ cluster }) => cluster);
    if (terms.ifReported && !isReported)
      throw withCause("Conflict", "NodeUnreported", `node ${caller.node} has yet to be reported`);
    return stored.run((draft) => guard(draft, pods, terms), terms.dryRun).answer;
  }

  /** Returns whether the node has gone. */
  leaveCluster(): boolean {
    if (this.stored.ledger.node) this.stored.run(leaveCluster);
    return !this.stored.ledger.node;
  }

  /** Only an invitation that names a node may take one that exists, and so its pods' Secrets. */
  join(labels: Labels, isNamed: boolean): void {
    if (this.stored.ledger.node && !isNamed) throw nameTaken(this.caller.node);
    this.patchNode(JSON.stringify({ metadata: { labels } }));
    this.stored.run((draft) => draft.setMeta({ joined: true }));
  }

  leave(): void {
    this.stored.requireNode();
    if (!this.stored.ledger.meta.joined)
      throw conflict(
        `node ${this.caller.node} has not joined, so only an administrator deletes it`,
      );
    this.deleteNode({}, true);
  }

  restore(part: NodePart, { overwrite = false, dryRun = false }): Restored {
    if (!dryRun) this.stored.hasHeardCluster = false;
    return this.stored.run((draft) => restore(draft, part, overwrite), dryRun).answer;
  }

  /** Returns the epoch for the token. */
  issueToken(): number {
    const { tokenIssued, tokenEpoch = 0 } = this.stored.ledger.meta;
    if (!tokenIssued) this.stored.run((draft) => draft.setMeta({ tokenIssued: true }));
    return tokenEpoch;
  }

  /** Returns whether the node exists. Its tokens may, even if it does not. */
  revokeTokens(): boolean {
    this.stored.run(revokeTokens);
    return this.stored.ledger.node !== undefined;
  }

  private find(target: Target): PodRecord {
    this.stored.requireNode();
    return this.stored.run((draft) => findPod(draft, target)).answer;
  }

  private change(target: Target, command: (draft: Draft, pod: PodRecord) => PodRecord): PodRow {
    const pod = this.find(target);
    requireMayUse(this.caller.role, "source", pod.source);
    requireMayChange(this.caller.role, pod);
    const row = this.stored.store.pods.row(pod);
    return { ...row, record: this.stored.run((draft) => command(draft, pod)).answer };
  }
}
