// Puts a backup's part of a node into a ledger.

import { conflict, type StatusError } from "../errors";
import { canonicalJson } from "../json";
import type { NodeSettings } from "../node";
import { isPod, type Owner } from "../pod/holder";
import { displaces, scopedName, URL_SOURCE } from "../pod/origin";
import { holdsPorts, isLive, isWanted, keyOf, ownsName } from "../pod/record";
import { explain } from "../pod/result";
import type { PodRecord } from "../pod/schema";
import { describeClaim } from "../ports/claim";
import type { Releases } from "../ports/releases";
import { hostPorts } from "../rules/host-ports";
import { plural } from "../text";
import type { LedgerEvent } from "../values";
import { takeOver } from "./adoption";
import { keepBundle } from "./config";
import type { Draft, PodRow } from "./draft";
import { grant } from "./grant";
import type { Host } from "./host";
import { withdraw } from "./life";
import { resumed } from "./resume";
import type { LedgerMeta, NodeRecord } from "./schema";
import { buildLedger, file, type Ledger, livePods, versionsOf } from "./state";
import { lastingMeta } from "./tombstone";

/** A node is carried in parts. Each has all but the pods and events, of which it has some. */
export interface NodePart {
  revision: number;
  /** Absent for a deleted node, of which only the marks are left. */
  node?: NodeRecord;
  marks: LedgerMeta;
  host: Host;
  releases: Releases;
  horizon: number;
  pods: PodRow[];
  events: LedgerEvent[];
  /** Further parts follow. */
  more?: boolean;
}

export interface Restored {
  pods: number;
  /** About what stays as it is, since it runs. */
  warnings: string[];
}

/** Nothing that runs is stopped or replaced, not even with `overwrite`. */
export function restore(draft: Draft, part: NodePart, overwrite: boolean): Restored {
  const warnings: string[] = [];
  const before = draft.ledger;
  const current = before.node;
  const lasting = lastingMeta(before.meta, part.marks);
  if (!part.node) {
    draft.setMeta(lasting);
    // With its revision, it gets a tombstone, and so is in the next backup too.
    if (!current && before.revision < part.revision) {
      draft.ledger = { ...draft.ledger, revision: part.revision - 1 };
      draft.removeNode();
    }
    return { pods: 0, warnings };
  }
  const live = livePods(before);
  const uidBySerial = new Map(live.map(({ serial, uid }) => [serial, uid]));
  // Only a ledger that has no history of its own can take the backup's revisions as they are.
  const exact =
    (before.revision === 0 ||
      (before.revision === part.revision && current?.uid === part.node.uid)) &&
    part.pods.every(({ record }) => (uidBySerial.get(record.serial) ?? record.uid) === record.uid);
  const ground = exact
    ? {
        host: part.host,
        node: part.node,
        stated: part.node.settings,
        meta: { ...part.marks, registered: before.meta.registered, run: before.meta.run },
      }
    : {};
  const revision = Math.max(before.revision, part.revision);
  // With a new settings object, the queue is looked at again.
  draft.ledger = buildLedger(
    { ...before, stated: { ...before.stated }, ...ground, revision },
    exact ? part.releases : before.occupancy.releases,
    live,
  );
  // Until the last part is in, a kubelet would be served too few pods.
  const hasServed = before.meta.hasServed || part.marks.hasServed;
  draft.setMeta({
    ...lasting,
    ...resumed(draft.ledger.meta, draft.now),
    hasServed,
    tokenIssued: true,
    joined: before.meta.joined || part.marks.joined,
    awaitsReport:
      before.meta.awaitsReport ||
      [before.meta, part.marks].some(({ podReporters }) => podReporters?.length),
    restoring: part.more && (before.meta.restoring || !before.meta.hasServed),
  });

  if (exact) {
    draft.changes.push(
      { kind: "node", node: part.node },
      { kind: "host" },
      { kind: "history", events: part.events, horizon: part.horizon },
    );
  } else if (current?.manifest !== part.node.manifest) {
    if (current && current.manifest !== "{}" && !overwrite && !sameSettings(current, part.node))
      throw clash(`node ${before.stated.name} has other settings`);
    if (wouldMoveReplicas(before, part.node.settings))
      warnings.push(
        `node ${before.stated.name} keeps its settings, since those of the backup could stop its replicas; to change them, apply its Node`,
      );
    else draft.setNode({ ...part.node, uid: current?.uid ?? part.node.uid });
  }
  for (const { record, bundle } of part.pods) keepBundle(draft, record.config?.id, bundle);
  const adopted = exact ? [] : part.pods.filter((row) => adoptRow(draft, row));
  const rows = part.pods
    .flatMap((row) => (exact ? row : asHostHasIt(before, row)))
    .filter(({ record }) => makeRoom(draft, record, overwrite, warnings));
  // What the backup has itself, and what it has just overwritten, is no rival.
  const stillWanted = new Set(
    livePods(draft.ledger)
      .filter(isWanted)
      .map(({ uid }) => uid),
  );
  const overwritten = live.filter((pod) => isWanted(pod) && !stillWanted.has(pod.uid));
  const friends = new Set<string | undefined>(
    [...overwritten, ...part.pods.map(({ record }) => record)].map(({ uid }) => uid),
  );
  for (const { record, manifest, status } of rows) {
    if (exact) {
      draft.ledger = file(draft.ledger, record, 1);
      draft.changes.push({ kind: "pod", after: record, body: { manifest, status } });
    } else if (isWanted(record)) {
      grantAgain(draft, { record, manifest, status }, friends);
    } else {
      draft.add(record, { manifest, status });
    }
  }
  const pods = adopted.length + rows.length;
  // An agent reports at once when it hears of it.
  if (
    !exact &&
    (pods > 0 ||
      (draft.ledger.meta.awaitsReport !== before.meta.awaitsReport &&
        draft.ledger.meta.awaitsReport))
  )
    draft.note(undefined, {
      reason: "Imported",
      message: `${plural(pods, "pod")} came from a backup`,
    });
  return { pods, warnings };
}

function wouldMoveReplicas(ledger: Ledger, next: NodeSettings): boolean {
  const placing = ({ labels, taints, draining }: NodeSettings): string =>
    canonicalJson([labels, taints, draining]);
  return (
    placing(ledger.stated) !== placing(next) &&
    livePods(ledger).some(({ workload, state }) => workload && state === "Running")
  );
}

/** The host has reported this very pod, which the backup says was wanted. */
function adoptRow(draft: Draft, { record, manifest }: PodRow): boolean {
  const running = versionsOf(draft.ledger, record).find(({ uid }) => uid === record.uid);
  if (!running?.reported || running.state !== "Running" || running.released || !isWanted(record))
    return false;
  const rival = versionsOf(draft.ledger, record).find(ownsName);
  if (rival?.state === "Running") return false;
  if (rival) withdraw(draft, rival, { because: "gave way to the version that runs" });
  takeOver(draft, running, record, manifest);
  return true;
}

/** Where the host has reported here, the backup's word on what runs is the older one. */
function asHostHasIt(ledger: Ledger, row: PodRow): PodRow[] {
  const { record } = row;
  const { podReporters = [] } = ledger.meta;
  if (podReporters.length === 0 || !holdsPorts(record)) return [row];
  const known = versionsOf(ledger, record).find(({ uid }) => uid === record.uid);
  if (known?.reported) return [];
  const listedBy = record.presentIn?.filter((name) => !podReporters.includes(name)) ?? [];
  if (known || listedBy.length > 0) return [row];
  // A workload starts what it lacks by itself, and in the version that it has now.
  if (!isWanted(record) || record.workload) return [];
  const absent = { state: "Granted", presentIn: undefined, ending: undefined } as const;
  return [{ ...row, status: null, record: { ...record, ...absent } }];
}

/** A cordon that was lifted is as good as none. */
function sameSettings(...nodes: [NodeRecord, NodeRecord]): boolean {
  const [ours, theirs] = nodes.map(({ manifest }) => {
    const { spec, ...rest } = JSON.parse(manifest);
    return canonicalJson({ ...rest, spec: { unschedulable: false, ...spec } });
  });
  return ours === theirs;
}

/** Whether the pod is to be written. What is here already is left as it is. */
function makeRoom(draft: Draft, pod: PodRecord, overwrite: boolean, warnings: string[]): boolean {
  const versions = versionsOf(draft.ledger, pod);
  const same = versions.find(({ uid }) => uid === pod.uid);
  const past = draft.pastOf(pod);
  if (!isLive(pod)) {
    const isLater = (each: PodRecord): boolean =>
      ownsName(each) && each.serial > pod.serial && displaces(each, pod);
    return !same && !past.some((each) => displaces(pod, each)) && !versions.some(isLater);
  }
  if (same && same.metadataDigest === pod.metadataDigest && ownsName(same) === ownsName(pod))
    return false;
  const rivals = versions.filter((each) => each === same || (ownsName(each) && ownsName(pod)));
  const ended =
    ownsName(pod) && past.some(({ uid, state }) => uid === pod.uid && state === "Ended");
  if ((rivals.length > 0 || ended) && !overwrite)
    throw clash(`pod ${keyOf(pod)} on ${draft.ledger.stated.name} is not as the backup has it`);
  if (
    rivals.some(
      (rival) => isWanted(rival) && (rival.state === "Running" || rival.fetchedAt !== undefined),
    )
  ) {
    warnings.push(
      `pod ${keyOf(pod)} runs on ${draft.ledger.stated.name}, and is not as the backup has it, so it stays as it is; to change it, apply it`,
    );
    return false;
  }
  for (const rival of rivals)
    withdraw(draft, rival, { because: "was overwritten by a backup", force: rival === same });
  return true;
}

/**
 * A backup never takes a port from a pod of another name, not even with `overwrite`. Reservations
 * and listeners do not count, since they evict nobody. Nor does a stray, which only the host knows.
 */
function grantAgain(
  draft: Draft,
  { record, ...body }: PodRow,
  friends: ReadonlySet<string | undefined>,
): void {
  const isHandedOver = (owner: Owner): boolean =>
    !isPod(owner) ||
    friends.has(owner.uid) ||
    (owner.reported === true && owner.source === URL_SOURCE) ||
    scopedName(owner) === scopedName(record);
  const { objections } = grant(draft, record, body, {
    effort: 1,
    rules: [hostPorts],
    isHandedOver,
  });
  const [taken] = explain(objections).conflicts;
  if (!taken) return;
  const { namespace, name } = taken.holder;
  const message = `pod ${keyOf(record)} of the backup has ${describeClaim(taken)} on ${draft.ledger.stated.name}, which pod ${namespace}/${name} holds; delete that pod first`;
  throw conflict(message);
}

export function clash(what: string): StatusError {
  return conflict(`${what}; to replace it, import with --overwrite`);
}
