import { digest } from "../digest";
import { canonicalJson } from "../json";
import type { Occupancy } from "../occupancy";
import { crashLoopOf } from "../pod/crash-loop";
import { healthOf, isTrouble } from "../pod/health";
import { type SourcedName, scopedName } from "../pod/origin";
import { claimsOf, holdsPorts, type PodName } from "../pod/record";
import type { Attempt, PodRecord, Rejection } from "../pod/schema";
import { describeClaim, rangeOf } from "../ports/claim";
import { noteReleases, type PortRelease } from "../ports/releases";
import { byteLength, timestamp } from "../text";
import type { Claim, LedgerEvent } from "../values";
import { fileListeners, type Host, listenersOf, withReported } from "./host";
import type { LedgerMeta, NodeRecord } from "./schema";
import { buildLedger, file, type Ledger, withSettings } from "./state";

/** What the core may not fetch for itself. */
export interface CommandContext {
  now: number;
  newUid: () => string;
  /** The refused and ended pods of a name, which only storage has. */
  past: (name: PodName) => PodRecord[];
  pastOfSource: (source: string) => PodRecord[];
  stored: (pod: PodRecord) => PodRow;
  /** The uids of the pods that have ended or were released, as far as the events go back. */
  releasedUids: () => ReadonlySet<string>;
}

/** The parts of a pod that only storage keeps, as JSON. Absent means unchanged. */
export interface PodBody {
  manifest?: string;
  status?: string | null;
}

/**
 * Tells the pod directory that a pod which it bound holds nothing any more. With `replicas`, the name is
 * a workload's instead, and its replicas here have changed.
 */
export interface Release extends PodName {
  uid: string;
  attempt: Attempt;
  rejection?: Rejection;
  replicas?: { wanted: boolean };
}

export type Change =
  | { kind: "pod"; before?: PodRecord; after: PodRecord; body: PodBody }
  | { kind: "podRemoved"; before: PodRecord; last: PodRecord }
  | { kind: "event"; event: LedgerEvent; foldKey?: string }
  | { kind: "node"; node: NodeRecord }
  | { kind: "nodeRemoved" }
  | { kind: "history"; events: LedgerEvent[]; horizon: number }
  | { kind: "release"; release: Release }
  | { kind: "bundle"; id: string; bundle: string }
  | { kind: "host" | "meta" };

export interface Notice {
  type?: LedgerEvent["type"];
  reason: string;
  message: string;
  ports?: Claim[];
  /** Events with one key fold into one. */
  foldKey?: string;
}

/**
 * A command's work in progress: the ledger as it would be, and the changes that storage must make
 * for that. The ledger it began with is never touched, so dropping a draft undoes everything.
 * Each change takes one revision, which the event about it shares.
 */
export class Draft {
  ledger: Ledger;
  readonly now: number;
  readonly changes: Change[] = [];
  /** Ports given up since the queue was last served. */
  freed: Claim[] = [];
  /** The node as it was when no waiter fitted: at the start, or when the queue was last served. */
  servedAt: Occupancy;
  /** The workload whose controller gets this command's answer, and needs no message too. */
  answered: string | undefined;
  private released: PortRelease[] = [];
  private notedAt: number;

  constructor(
    readonly base: Ledger,
    readonly context: CommandContext,
  ) {
    this.ledger = base;
    this.now = context.now;
    this.notedAt = base.revision;
    this.servedAt = base.occupancy;
  }

  /** As they were stored before this command. */
  pastOf(pod: SourcedName): PodRecord[] {
    return this.context.past(pod).filter((each) => scopedName(each) === scopedName(pod));
  }

  /** Of a pod that is stored, or that this command has added. */
  bodyOf(pod: PodRecord): { manifest: string; status?: string | null } {
    const added = this.changes.findLast(
      (change) => change.kind === "pod" && !change.before && change.after.serial === pod.serial,
    );
    return added?.kind === "pod" ? { manifest: "{}", ...added.body } : this.context.stored(pod);
  }

  add(pod: Omit<PodRecord, "serial" | "revision">, body: PodBody): PodRecord {
    const revision = this.revise();
    const after = {
      ...pod,
      ...aboutStatus(body),
      ...aboutHealth(pod, body, this.now),
      serial: revision,
      revision,
    };
    this.ledger = file(this.ledger, after, 1);
    this.changes.push({ kind: "pod", after, body });
    return after;
  }

  update(before: PodRecord, fields: Partial<PodRecord>, body: PodBody = {}): PodRecord {
    const told = { ...aboutStatus(body), ...aboutHealth(before, body, this.now) };
    const after = { ...before, ...fields, ...told, revision: this.revise() };
    this.ledger = file(file(this.ledger, before, -1), after, 1);
    if (!holdsPorts(after)) this.free(before);
    this.changes.push({ kind: "pod", before, after, body });
    return after;
  }

  /** For bookkeeping that nobody sees, and that therefore breaks no precondition. */
  amend(
    before: PodRecord,
    fields: Pick<PodRecord, "rivals" | "synced" | "fetchedAt" | "droppedAt" | "offers">,
  ): PodRecord {
    const after = { ...before, ...fields };
    this.ledger = file(file(this.ledger, before, -1), after, 1);
    this.changes.push({ kind: "pod", before, after, body: {} });
    return after;
  }

  /** Returns the pod as it was last seen. */
  remove(before: PodRecord): PodRecord {
    const revision = this.revise();
    this.ledger = file(this.ledger, before, -1);
    this.free(before);
    const deletedAt = before.deletedAt ?? this.now;
    const cleared = { expiresAt: undefined, presentIn: undefined, ending: undefined };
    const last = { ...before, ...cleared, state: "Ended" as const, revision, deletedAt };
    this.changes.push({ kind: "podRemoved", before, last });
    return last;
  }

  /** The pod as this command has left it. */
  latest(pod: PodRecord): PodRecord {
    for (const change of this.changes.toReversed()) {
      if (change.kind === "pod" && change.after.serial === pod.serial) return change.after;
      if (change.kind === "podRemoved" && change.before.serial === pod.serial) return change.last;
    }
    return pod;
  }

  setNode(written: Omit<NodeRecord, "revision">): void {
    const node = { ...written, revision: this.revise() };
    this.ledger = withSettings({ ...this.ledger, node }, node.settings);
    this.changes.push({ kind: "node", node });
  }

  /** The revision carries on, so that no precondition from before can match again. */
  removeNode(): void {
    const { stated, meta } = this.ledger;
    const lasting = { tokenEpoch: meta.tokenEpoch, fences: meta.fences, run: meta.run };

    const revision = this.revise();
    this.ledger = buildLedger({ revision, stated: { name: stated.name }, meta: lasting });
    this.changes.push({ kind: "nodeRemoved" });
  }

  setHost(host: Host): void {
    this.revise();
    const { occupancy, stated, host: before } = this.ledger;
    const held = fileListeners(fileListeners(occupancy.held, before, "without"), host, "with");
    const merged = withReported(stated, host);
    // The queue takes a new object to mean that every waiter deserves another look.
    const same =
      merged.address === occupancy.node.address &&
      merged.fed === occupancy.node.fed &&
      canonicalJson(merged.allocatable) === canonicalJson(occupancy.node.allocatable);
    const [was, is] = [before, host].map((all) => all.find((each) => each.cluster)?.cluster);
    this.ledger = { ...this.ledger, host, occupancy: { ...occupancy, held } };
    if (!same || canonicalJson(was) !== canonicalJson(is))
      this.ledger = withSettings(this.ledger, stated);
    const open = new Set(listenersOf(host).map(({ socket }) => describeClaim(socket)));
    for (const { socket } of listenersOf(before)) {
      if (!open.has(describeClaim(socket))) this.freed.push(socket);
    }
    this.changes.push({ kind: "host" });
  }

  setMeta(meta: LedgerMeta): void {
    this.ledger = { ...this.ledger, meta: { ...this.ledger.meta, ...meta } };
    this.changes.push({ kind: "meta" });
  }

  count(decision: string): void {
    const { decisions = {} } = this.ledger.meta;
    // The names of extended resources are users' text, and without number.
    const key = /^OutOf.*[/\d]/.test(decision) ? "OutOfextended" : decision;
    this.setMeta({ decisions: { ...decisions, [key]: (decisions[key] ?? 0) + 1 } });
  }

  /** Records an event about a pod or, without one, about the node. */
  note(about: (PodName & { uid?: string }) | undefined, notice: Notice): void {
    const { type = "Normal", reason, message, ports = [], foldKey } = notice;
    const revision = this.notedAt < this.ledger.revision ? this.ledger.revision : this.revise();
    this.notedAt = revision;
    const time = timestamp(this.now);
    const involvedObject: LedgerEvent["involvedObject"] = about
      ? { kind: "Pod", namespace: about.namespace, name: about.name, uid: about.uid }
      : { kind: "Node", name: this.ledger.occupancy.node.name ?? "" };
    const event = { revision, type, reason, message, involvedObject, ports };
    const first = { ...event, count: 1, firstTimestamp: time, lastTimestamp: time };
    this.changes.push({ kind: "event", event: first, foldKey });
  }

  /** Shows picks what has been released so far. Filing them one by one would cost far more. */
  fileReleases(): void {
    if (this.released.length === 0) return;
    const { occupancy } = this.ledger;
    const releases = noteReleases(occupancy.releases, this.released.splice(0));
    this.ledger = { ...this.ledger, occupancy: { ...occupancy, releases } };
  }

  /** Returns a function that takes the draft back to this point. */
  savepoint(): () => void {
    const { ledger, notedAt } = this;
    const released = [...this.released];
    const [changes, freed] = [this.changes.length, this.freed.length];
    return () => {
      this.ledger = ledger;
      this.notedAt = notedAt;
      this.released = [...released];
      this.changes.length = changes;
      this.freed.length = freed;
    };
  }

  private revise(): number {
    this.ledger = { ...this.ledger, revision: this.ledger.revision + 1 };
    return this.ledger.revision;
  }

  private free(pod: PodRecord): void {
    if (!holdsPorts(pod)) return;

    for (const claim of claimsOf(pod)) {
      this.freed.push(claim);
      this.released.push([claim.hostPort, rangeOf(claim).last, this.ledger.revision]);
    }
  }
}

function aboutStatus({ status }: PodBody): Pick<PodRecord, "statusDigest" | "statusBytes"> {
  if (status === undefined) return {};
  if (status === null) return { statusDigest: undefined, statusBytes: undefined };
  return { statusDigest: digest(status), statusBytes: byteLength(status) };
}

/** A restart between two reports starts the time of being ready anew. */
function aboutHealth(
  pod: Pick<PodRecord, "workload" | "health">,
  { status }: PodBody,
  now: number,
): Pick<PodRecord, "health"> {
  if (status === undefined) return {};
  if (status === null) return { health: undefined };
  const told = JSON.parse(status);
  const { ready, restarts, waiting } = healthOf(told);
  const crashLoop = crashLoopOf(told, pod.health?.crashLoop, now);
  if (!pod.workload && !crashLoop && !isTrouble(waiting)) return { health: undefined };
  const since = restarts === pod.health?.restarts ? pod.health.readySince : undefined;
  const readySince = ready ? (since ?? now) : undefined;
  return { health: { restarts, waiting, readySince, crashLoop } };
}

export interface PodRow {
  record: PodRecord;
  manifest: string;
  status: string | null;
  /** Only for its host, and in a backup. */
  bundle?: string;
  /** Its host has stopped reporting, so the status may be untrue. */
  silent?: boolean;
}
