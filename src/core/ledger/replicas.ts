// A node's side of a workload: it carries out its controller's orders, and says what it has.

import { CRASH_LOOP } from "../pod/crash-loop";
import { isTrouble } from "../pod/health";
import { DEFAULT_SOURCE, originOf } from "../pod/origin";
import { isWanted, keyOf, type PodName } from "../pod/record";
import { toResult } from "../pod/result";
import type { Attempt, Membership, PodRecord, Rejection, Submission } from "../pod/schema";
import { affinity } from "../rules/affinity";
import { taints } from "../rules/taints";
import type { Result } from "../values";
import { admit } from "./admit";
import { whyHeldBack } from "./behind";
import { hasVoided } from "./bisect-manifest";
import { awaitsConfig, keepBundle } from "./config";
import type { Draft, Release } from "./draft";
import { raiseFence } from "./fence";
import { hostingOf, kubeletOf, unfitFor } from "./hosting";
import { withdraw } from "./life";
import type { LedgerMeta } from "./schema";
import { type Ledger, livePods } from "./state";

export interface Replica {
  name: string;
  version: string;
  since: number;
  readySince?: number;
  waiting?: string;
  /** How it last crashed. */
  exit?: string;
  /** Its host reports, and does not list it. */
  missing?: true;
  /** Nothing reports its host's pods. */
  unseen?: true;
}

/** What a node has of one workload. */
export interface ReplicaReport {
  replicas: Replica[];
  /** How many of each version are no longer wanted, and still hold their ports. */
  stopping: Record<string, number>;
  /** How many have been allocated, and go on. */
  allocated?: number;
  silent?: boolean;
  draining?: boolean;
  /** Its ledger may be behind, so it stops nothing. */
  held?: boolean;
  /** When the service last came back, and when the host did. */
  resumedAt?: number;
  absence?: LedgerMeta["absence"];
}

export interface ReplicaOrder {
  workload: PodName;
  /** It is carried out only if no attempt as late has arrived. So an empty order cancels a lost one. */
  attempt?: Attempt;
  start: { pod: Submission; member: Membership; names: string[]; bundle?: string }[];
  stop: string[];
  /** The replicas that the controller believes to be here. */
  known: string[];
}

export interface NodeReply {
  report: ReplicaReport;
  results: Result[];
  allocations: { name: string; key: string }[];
  /** How the first of the known replicas that is gone has ended. */
  ending?: { name: string; rejection?: Rejection };
  /** The latest attempt before this one. */
  fence: number;
}

/** So many replicas say why they wait, which keeps a report within one row. */
const MOST_REASONS = 20;

export function applyReplicaOrder(
  draft: Draft,
  { workload, attempt, start, stop, known }: ReplicaOrder,
): NodeReply {
  const { fence = 0, isDue = false } = attempt ? raiseFence(draft, attempt) : {};
  const results: Result[] = [];
  // A view that lags must not bring a deleted node back.
  if (isDue && draft.ledger.node) {
    const stopped = new Set(isHeld(draft.ledger) ? [] : stop);
    for (const pod of membersOf(draft.ledger, workload))
      if (stopped.has(pod.name))
        withdraw(draft, pod, { because: `was stopped by its ${pod.workload?.kind}` });
    for (const each of start) results.push(...startReplicas(draft, each));
    // They are what older data had in the place of those that run, and must not start once the node is served.
    if (results.some(({ state }) => state === "Running"))
      for (const pod of membersOf(draft.ledger, workload).filter(
        ({ state }) => state === "Granted",
      ))
        withdraw(draft, pod, { because: "gave way to the replicas that run" });
  }
  // Where a stop frees ports at once, its message also hurries the summary that shows them.
  if (draft.freed.length === 0) draft.answered = keyOf(workload);
  const allocations = podsOf(draft.ledger, workload).flatMap((pod) =>
    pod.allocation && isWanted(pod) ? { name: pod.name, key: pod.allocation.key } : [],
  );
  const allocated = allocations.length || undefined;
  const report = { ...reportReplicas(draft.ledger, workload), allocated };
  const here = new Set([...stop, ...[...report.replicas, ...allocations].map(({ name }) => name)]);
  const name = known.find((each) => !here.has(each));
  const [past] = name ? draft.context.past({ ...workload, name }) : [];
  return {
    report,
    results,
    allocations,
    fence,
    ending: past && { name: past.name, rejection: past.rejection },
  };
}

function startReplicas(
  draft: Draft,
  { pod, member, names, bundle }: ReplicaOrder["start"][number],
): Result[] {
  const { ledger } = draft;
  const hosting = hostingOf(ledger);
  // Adopted where it does not belong, a replica would be stopped, or be a way into discovery.
  const [misfit] = hosting.behind
    ? [taints, affinity].flatMap((rule) =>
        rule({ demand: pod.demand, effort: 1 }, ledger.occupancy),
      )
    : [];
  const pods = names.map((name) => ({ ...pod, name }));
  if (misfit)
    return pods.map((each) => toResult({ ...each, state: "Refused", ports: [] }, [misfit]));
  keepBundle(draft, pod.config?.id, bundle);
  const terms = { source: DEFAULT_SOURCE, scheduled: true, workload: member };
  return admit(draft, pods, { ...terms, unfit: unfitFor("replica", hosting), onReject: "return" });
}

/** A silent host cannot say, and its replicas must still be able to leave. */
function isHeld(ledger: Ledger): boolean {
  return !ledger.meta.silent && whyHeldBack(ledger) !== undefined;
}

function membersOf(ledger: Ledger, workload: PodName): PodRecord[] {
  return podsOf(ledger, workload).filter(({ allocation }) => !allocation);
}

function podsOf(ledger: Ledger, { namespace, name }: PodName): PodRecord[] {
  return livePods(ledger).filter(
    (pod) => pod.workload?.name === name && pod.namespace === namespace,
  );
}

function troubleOf({ health }: PodRecord): string | undefined {
  if (isTrouble(health?.waiting) && !health?.crashLoop) return health?.waiting;
  return health?.crashLoop && CRASH_LOOP;
}

function reportReplicas(ledger: Ledger, workload: PodName): ReplicaReport {
  const [replicas, stopping]: [Replica[], ReplicaReport["stopping"]] = [[], {}];
  let reasons = 0;
  for (const pod of membersOf(ledger, workload)) {
    const { name, since, health, workload: { version = "" } = {} } = pod;
    if (!isWanted(pod)) {
      stopping[version] = (stopping[version] ?? 0) + 1;
      continue;
    }
    const waiting = pod.unservable || hasVoided(pod) ? "Unservable" : troubleOf(pod);
    const readySince = isReadyByGrant(ledger, pod)
      ? since
      : pod.ending
        ? undefined
        : health?.readySince;
    const tells = waiting && reasons++ < MOST_REASONS;
    const absent = pod.state === "Granted" || undefined;
    const presence = kubeletOf(ledger) === "reported" ? { missing: absent } : { unseen: absent };
    replicas.push({
      name,
      version,
      since,
      readySince,
      waiting: tells ? waiting : undefined,
      exit: tells ? health?.crashLoop?.exit : undefined,
      ...presence,
    });
  }
  const { silent, resumedAt, absence } = ledger.meta;
  const held = isHeld(ledger) || undefined;
  return { replicas, stopping, silent, draining: ledger.stated.draining, held, resumedAt, absence };
}

/** True of a pod that no report will ever tell of. For a replica, an administrator must have vouched. */
export function isReadyByGrant({ meta, stated }: Ledger, pod: PodRecord): boolean {
  if (pod.workload && !stated.unwatched) return false;
  const awaited = meta.podReporters?.length && (pod.served || !originOf(pod.source).served);
  const mayRun = !pod.unservable && !pod.ending && !awaitsConfig(pod);
  return pod.state === "Granted" && mayRun && !awaited;
}

/** One message for each workload whose replicas the command may have changed. */
export function replicaChangesOf({ base, ledger, changes, answered }: Draft): Release[] {
  const ofNode = (each: Ledger): string =>
    `${each.meta.silent} ${each.stated.draining} ${kubeletOf(each)} ${isHeld(each)} ${!each.node}`;
  const ofPod = (pod: PodRecord | undefined): string =>
    JSON.stringify(
      pod && [
        pod.state,
        pod.health?.readySince,
        troubleOf(pod),
        hasVoided(pod),
        !pod.ending,
        !pod.allocation,
      ],
    );
  const touched = changes.flatMap((change) => {
    if (change.kind === "podRemoved") return change.last;
    return change.kind === "pod" &&
      change.after.workload &&
      ofPod(change.before) !== ofPod(change.after)
      ? change.after
      : [];
  });
  const replicas = new Map<string, Release>();
  for (const pod of ofNode(base) === ofNode(ledger) ? touched : [...livePods(base), ...touched]) {
    if (!pod.workload) continue;
    const name = { namespace: pod.namespace, name: pod.workload.name };
    const wanted = isWanted(pod) || replicas.get(keyOf(name))?.replicas?.wanted === true;
    const attempt = { shard: pod.workload.shard, number: ledger.revision };
    replicas.set(keyOf(name), { ...name, uid: keyOf(name), attempt, replicas: { wanted } });
  }
  return [...replicas.values()].filter(({ uid }) => uid !== answered);
}
