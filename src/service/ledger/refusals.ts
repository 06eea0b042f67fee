import { finishes, withBudget } from "../../core/budget";
import { groupBy } from "../../core/collections";
import { newestMatching, type RefusalQuery } from "../../core/fleet/refusals";
import { isHeldBy } from "../../core/ledger/held-ports";
import { waitersOf } from "../../core/ledger/queue";
import { LISTED, WAITING } from "../../core/ledger/refusal";
import { type Ledger, scopesOf, versionsOf } from "../../core/ledger/state";
import { LIMITS } from "../../core/limits";
import { keyOf, portsOf } from "../../core/pod/record";
import type { PodRecord } from "../../core/pod/schema";
import { claimsOfSearch, meetsAny } from "../../core/ports/claim";
import { hostPorts } from "../../core/rules/host-ports";
import { timestamp } from "../../core/text";
import type { Refusal } from "../../core/values";
import type { StoredLedger } from "./stored-ledger";

/** With `at`, a later grant of its name on another node settles it. A source that syncs still wants it here. */
export type NodeRefusal = Refusal & { at?: number };

const MOST_CONFLICTS = 3;

/**
 * A node's waiters and refusals. Replicas that are refused alike are one item, but for a search by
 * name. A pod that has been deleted or granted since is left out.
 */
export function refusalsOn({ ledger, store }: StoredLedger, query: RefusalQuery): NodeRefusal[] {
  const node = ledger.stated.name;
  const sought = claimsOfSearch(query);
  const warnings = new Map(store.events.warnings(query.since));

  function* ofPods(groups: Iterable<PodRecord[]>): Generator<NodeRefusal> {
    for (const [pod, ...alike] of groups) {
      // Before its status is read, which takes a query.
      if (!pod || !isHeldBy(pod, query.pod) || !meetsAny(portsOf(pod), sought)) continue;
      const { namespace, name, since, foldKey = "" } = pod;
      const { reason = "", message = "" } = JSON.parse(store.pods.row(pod).status ?? "{}");
      const state = pod.state === "Waiting" ? pod.state : "Refused";
      const count = (!query.pod && warnings.get(foldKey)?.count) || 1;
      yield {
        ...{ namespace, name, node, state, time: timestamp(since), count, reason, message },
        ...{ ports: portsOf(pod), pods: 1 + alike.length },
        at: state === "Waiting" || pod.synced || alike.length > 0 ? undefined : since,
      };
    }
  }

  /** Of pods that left no record, such as a cluster's. */
  function* ofEvents(): Generator<NodeRefusal> {
    for (const [foldKey, event] of warnings) {
      const {
        involvedObject,
        revision,
        lastTimestamp: time,
        count,
        reason,
        message,
        ports,
      } = event;
      const { namespace = "", name, uid } = involvedObject;
      const versions = scopesOf({ namespace, name }).flatMap((scope) => versionsOf(ledger, scope));
      const isOver =
        message.startsWith(WAITING) || versions.some(({ serial }) => serial > revision);
      if (isOver || foldKey.startsWith(LISTED)) continue;
      const at = uid && !versions[0] ? Date.parse(time) : undefined;
      yield {
        namespace,
        name,
        node,
        state: "Refused",
        time,
        count,
        reason,
        message,
        ports,
        pods: 1,
        at,
      };
    }
  }

  const records = store.pods.refused(query.pod ?? "", query.since);
  const groups = groupBy(records, (pod) => (!query.pod && pod.foldKey) || pod.uid).values();
  const refused = [ofPods(groups), ofEvents()].flatMap((each) => newestMatching(each, query));
  const once = Array.from(groupBy(refused, keyOf).values(), ([first]) => first ?? []).flat();
  const waiters = waitersOf(ledger.queue)
    .reverse()
    .map((pod) => [pod]);
  return withHolders(ledger, [...newestMatching(ofPods(waiters), query), ...once]);
}

function withHolders({ occupancy }: Ledger, refusals: NodeRefusal[]): NodeRefusal[] {
  const add = (): void => {
    for (const refusal of refusals) {
      const claims = refusal.ports.filter(({ hostPort }) => hostPort > 0);
      const pod = { demand: { claims, picks: [], resources: {} }, effort: MOST_CONFLICTS };
      if (claims.length > 0) refusal.conflicts = hostPorts(pod, occupancy)[0]?.conflicts ?? [];
    }
  };
  withBudget(() => finishes(add), LIMITS.workStepsPerShard);
  return refusals;
}
