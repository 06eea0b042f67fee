// A report says what the host really has. It is never refused for a clash, and evicts nobody.

import { digest } from "../digest";
import { invalid, notFound, requireAtMost } from "../errors";
import { own } from "../json";
import { LIMITS } from "../limits";
import type { ObservedPod } from "../pod/observed";
import { originOf } from "../pod/origin";
import { timestamp } from "../text";
import { TIMINGS } from "../timings";
import { hasLostToken } from "./behind";
import { bisectManifest } from "./bisect-manifest";
import type { Draft } from "./draft";
import { noteHeartbeat } from "./health";
import { poolWarnings } from "./node-status";
import { observe } from "./observe";
import type { HostFacts, HostWarning } from "./schema";
import type { Ledger } from "./state";

/** An absent part stays as it was, but for `feeds`. */
export interface Report extends HostFacts {
  observedAt: number;
  pods?: ObservedPod[];
  /** How far its sender has followed a cluster. Replicas are ordered by this, and not by their clocks. */
  view?: { version: string; supersedes?: string };
  /** Its sender may end or revive the pods of this source alone. */
  confinedTo?: string;
  /** It comes with a node's token. */
  byNode?: boolean;
}

/** False if the reporter has sent a later one. */
export function report(draft: Draft, reporter: string, said: Report): boolean {
  const { observedAt, pods, view, confinedTo, byNode, ...facts } = said;
  if (observedAt > draft.now + TIMINGS.clockSkew) {
    const clocks = `${timestamp(observedAt)}, and the time here is ${timestamp(draft.now)}`;
    const message = `is over five minutes ahead: it is ${clocks}; set the host's clock`;
    throw invalid("observedAt", message);
  }
  const order = noteOrder(draft, reporter, observedAt);
  if (view ? !noteView(draft, reporter, view) : order < 0) return false;
  recordFacts(draft, reporter, facts);
  const { speaksForHost } = originOf(reporter);
  if (pods) {
    const { podReporters = [], awaitsReport = false } = draft.ledger.meta;
    const mayBeLost = awaitsReport || hasLostToken(draft.ledger);
    if (speaksForHost && awaitsReport) draft.setMeta({ awaitsReport: undefined });
    if (speaksForHost && !podReporters.includes(reporter))
      draft.setMeta({ podReporters: [...podReporters, reporter] });
    const completeAt = Math.min(observedAt, draft.now);
    observe(draft, {
      reporter,
      pods,
      completeAt,
      confinedTo,
      byNode: byNode ? { mayBeLost } : undefined,
    });
    if (speaksForHost) bisectManifest(draft, completeAt);
  }
  if (order > 0 && speaksForHost && isSignOfLife(draft.ledger, said))
    noteHeartbeat(draft, observedAt);
  return true;
}

/** An agent that cannot read its kubelet is none. Its first report only starts the clock. */
function isSignOfLife({ meta }: Ledger, { pods, warnings = [] }: Report): boolean {
  if (pods || meta.heardAt === undefined) return true;
  return (
    !meta.podReporters?.length && !warnings.some(({ reason }) => reason === "KubeletUnreadable")
  );
}

/**
 * Below zero if the reporter has sent a later one, and zero for a repeat. Reports that are dated
 * ahead are ordered among themselves, so that they do not shut out those of a clock set right.
 */
function noteOrder(draft: Draft, reporter: string, observedAt: number): number {
  const { now } = draft;
  const { heard = {}, heardAhead = {} } = draft.ledger.meta;
  const isAhead = observedAt > now + TIMINGS.clockJitter;
  const last = own(isAhead ? heardAhead : heard, reporter);
  const order = last === undefined ? 1 : observedAt - last;
  if (order <= 0) return order;
  draft.setMeta({
    heard: { ...heard, [reporter]: isAhead ? now : observedAt },
    ...(isAhead && { heardAhead: { ...heardAhead, [reporter]: observedAt } }),
  });
  return order;
}

/** False if a later view has been heard. */
function noteView(
  draft: Draft,
  reporter: string,
  { version, supersedes }: NonNullable<Report["view"]>,
): boolean {
  const { views = {} } = draft.ledger.meta;
  const last = own(views, reporter) ?? "0";
  if (BigInt(version) < BigInt(last) && supersedes !== last) return false;
  if (version !== last) draft.setMeta({ views: { ...views, [reporter]: version } });
  return true;
}

/** For a reporter that is retired: all that rests on its word alone goes with it. */
export function forgetReporter(draft: Draft, reporter: string): void {
  const { host, meta, stated } = draft.ledger;
  if (!host.some((each) => each.reporter === reporter))
    throw notFound(`node ${stated.name} has no reporter ${reporter}`);
  const podReporters = meta.podReporters?.filter((name) => name !== reporter);
  const wasLast = podReporters?.length === 0 && meta.podReporters?.length === 1;
  draft.setMeta({ podReporters, ...(wasLast && { awaitsReport: undefined }) });
  // Its silence says nothing of what the kubelet has fetched.
  observe(draft, { reporter, pods: [], completeAt: Number.NEGATIVE_INFINITY });
  draft.setHost(host.filter((each) => each.reporter !== reporter));
  const { [reporter]: _forgotten, ...heard } = meta.heard ?? {};
  const { [reporter]: _ahead, ...heardAhead } = meta.heardAhead ?? {};
  const { [reporter]: _version, ...views } = meta.views ?? {};
  const watched = Object.keys(heard).some((name) => originOf(name).speaksForHost);
  draft.setMeta({
    heard,
    heardAhead,
    views,
    ...(!watched && { heardAt: undefined, silent: undefined }),
  });
}

function recordFacts(draft: Draft, reporter: string, facts: HostFacts): void {
  const { host } = draft.ledger;
  const before = host.find((each) => each.reporter === reporter);
  const given = Object.entries(facts).filter(([, value]) => value !== undefined);
  const after = { ...before, ...Object.fromEntries(given), feeds: facts.feeds, reporter };
  if (before && JSON.stringify(before) === JSON.stringify(after)) return;
  const next = before ? host.map((each) => (each === before ? after : each)) : [...host, after];
  requireAtMost("reporter", "reporters", next.length, LIMITS.reportersPerNode);
  const listeners = next.reduce((sum, each) => sum + (each.listeners?.length ?? 0), 0);
  requireAtMost("listeners", "listeners", listeners, LIMITS.listenersPerNode);

  const warningsOf = ({ warnings = [] }: HostFacts): HostWarning[] => [
    ...poolWarnings(draft.ledger).map((message) => ({ reason: "PoolOverlap", message })),
    ...warnings,
  ];
  const known = new Set(warningsOf(before ?? {}).map(({ message }) => message));
  draft.setHost(next);
  for (const { reason, message } of warningsOf(facts)) {
    if (known.has(message)) continue;
    draft.note(undefined, { type: "Warning", reason, message, foldKey: digest(reason + message) });
  }
}
