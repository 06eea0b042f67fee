// A host can show that its ledger is behind. A stray is a pod that the kubelet got from Portledger,
// and that this ledger never issued: so data was lost, or put back. A list without a stray would
// stop it. The kubelet therefore gets none, and keeps what it has, until each is adopted or deleted.

import { URL_SOURCE } from "../pod/origin";
import { keyOf, type PodName } from "../pod/record";
import type { PodRecord } from "../pod/schema";
import { abridge, plural, timestamp } from "../text";
import type { Draft } from "./draft";
import { type Ledger, livePods } from "./state";

/** A kubelet makes such a uid for a pod that came without one, and so from some other URL. */
const KUBELETS_OWN_UID = /^[\da-f]{32}$/;

export function isStray({ reported, source, state, released, uid }: PodRecord): boolean {
  return (
    reported === true &&
    source === URL_SOURCE &&
    state === "Running" &&
    !released &&
    !KUBELETS_OWN_UID.test(uid)
  );
}

export function straysOf(ledger: Ledger): PodRecord[] {
  return ledger.podsBySource.has(URL_SOURCE) ? livePods(ledger).filter(isStray) : [];
}

/** What is dated after this was said after the data was lost. A kubelet tells whole seconds. */
export function issuedBy({ createdAt }: Pick<PodRecord, "createdAt">): number {
  return createdAt % 1000 === 0 ? createdAt + 999 : createdAt;
}

export function describeBehind(node: string, strays: readonly PodName[]): string {
  const [{ namespace = "", name = "" } = {}] = strays;
  const example = namespace === "default" ? name : keyOf({ namespace, name });
  return (
    `node ${node} is Behind: its host runs ${plural(strays.length, "pod")} that the ledger does not know (${abridge(strays.map(keyOf), 10)}), ` +
    "so data was lost or put back. Nothing starts or stops there until each is settled. " +
    `To keep one, apply what runs again (portledger apply -f FILE --node ${node}, or --keep for a workload) or import it (portledger import FILE); ` +
    `to stop one, run portledger delete pod ${example} --node ${node}`
  );
}

function describeWait(node: string): string {
  return (
    `node ${node} gets no manifest until its agent has reported, since its host may run pods that this data lacks; ` +
    'if it has no agent, apply all of its pods, and then annotate the Node with portledger/unwatched: "true"'
  );
}

function awaitsReport({ meta, stated }: Ledger): boolean {
  return meta.awaitsReport === true && (!stated.unwatched || Boolean(meta.podReporters?.length));
}

/** Why the kubelet must get no list now, with what to do about it. */
export function whyHeldBack(ledger: Ledger): string | undefined {
  const { name = "" } = ledger.stated;
  const strays = straysOf(ledger);
  if (strays.length > 0) return describeBehind(name, strays);
  return awaitsReport(ledger) ? describeWait(name) : undefined;
}

/** The same for a person, who need not hear of the seconds that a known agent takes after a start. */
export function warningsOfHold(ledger: Ledger): string[] {
  const isPassing = ledger.meta.podReporters?.length && !ledger.meta.silent;
  const why = !isPassing || straysOf(ledger).length > 0 ? whyHeldBack(ledger) : undefined;
  return why ? [why] : [];
}

/** For a kubelet alone, and not for long, since it may well have no agent. */
export function whyKubeletWaits({ ledger, now }: Draft): string | undefined {
  const { mayHaveAgentUntil = 0, podReporters } = ledger.meta;
  if (now >= mayHaveAgentUntil || podReporters?.length || ledger.stated.unwatched) return undefined;
  return `the service has just started, and waits until ${timestamp(mayHaveAgentUntil)} for an agent of node ${ledger.stated.name}`;
}

/** A node's token that this ledger has not issued is from data that is lost, and so may its pods be. */
export function hasLostToken({ meta }: Ledger): boolean {
  return !meta.tokenIssued && !meta.podReporters?.length;
}

export function noteLostToken(draft: Draft): void {
  const { meta, stated } = draft.ledger;
  if (meta.awaitsReport || stated.unwatched || !hasLostToken(draft.ledger)) return;
  draft.setMeta({ awaitsReport: true });
  const message = `the kubelet has a token from lost data; ${describeWait(stated.name ?? "")}`;
  draft.note(undefined, { type: "Warning", reason: "AwaitingReport", message });
}

/** At the end of each command. */
export function noteStrays(draft: Draft): void {
  const touched = draft.changes.some(
    (change) =>
      (change.kind === "pod" && change.after.source === URL_SOURCE) ||
      (change.kind === "podRemoved" && change.before.source === URL_SOURCE),
  );
  if (!touched) return;
  const known = new Set(straysOf(draft.base).map(({ uid }) => uid));
  const strays = straysOf(draft.ledger);
  if (strays.some(({ uid }) => !known.has(uid))) {
    // So that deleting the last of them is answered with an empty list, and not with a 404.
    draft.setMeta({ hasServed: true });
    const message = describeBehind(draft.ledger.stated.name ?? "", strays);
    draft.note(undefined, { type: "Warning", reason: "Behind", message });
  } else if (known.size > 0 && strays.length === 0) {
    const message = "the ledger knows all of its host's pods again, and serves the kubelet";
    draft.note(undefined, { reason: "CaughtUp", message });
  }
}
