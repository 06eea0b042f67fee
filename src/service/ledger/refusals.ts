import { groupBy } from "../../core/collections";
import { newestMatching, type RefusalQuery } from "../../core/fleet/refusals";
import { isHeldBy } from "../../core/ledger/held-ports";
import { waitersOf } from "../../core/ledger/queue";
import { WAITING } from "../../core/ledger/refusal";
import { scopesOf, versionsOf } from "../../core/ledger/state";
import { keyOf, portsOf } from "../../core/pod/record";
import type { PodRecord } from "../../core/pod/schema";
import { claimsOfSearch, meetsAny } from "../../core/ports/claim";
import { timestamp } from "../../core/text";
import type { Refusal } from "../../core/values";
import type { StoredLedger } from "./stored-ledger";
/**
 * A node's waiters and refusals. Replicas that are refused alike are one event, so they are listed
 * one by one only in a search by name. A pod that has been granted since is left out.
 */
export function refusalsOn({ ledger, store }: StoredLedger, query: RefusalQuery): Refusal[] {
  const node = ledger.stated.name;
  const sought = claimsOfSearch(query);

  function* ofPods(pods: Iterable<PodRecord>, state: Refusal["state"]): Generator<Refusal> {
    for (const pod of pods) {
      const { namespace, name, since } = pod;
      // Before its status is read, which takes a query.
      if (!isHeldBy(pod, query.pod) || !meetsAny(portsOf(pod), sought)) continue;
      const { reason = "", message = "" } = JSON.parse(store.pods.row(pod).status ?? "{}");
      yield {
        namespace,
        name,
        node,
        state,
        time: timestamp(since),
        count: 1,
        reason,
        message,
        ports: portsOf(pod),
      };
    }
  }

  function* ofEvents(): Generator<Refusal> {
    for (const {
      involvedObject,
      revision,
      lastTimestamp: time,
      count,
      reason,
      message,
      ports,
    } of store.events.warnings()) {
      const { namespace = "", name } = involvedObject;
      const versions = scopesOf({ namespace, name }).flatMap((scope) => versionsOf(ledger, scope));
      if (message.startsWith(WAITING) || versions.some(({ serial }) => serial > revision)) continue;
      yield { namespace, name, node, state: "Refused", time, count, reason, message, ports };
    }
  }

  const refused = [
    ...newestMatching(ofEvents(), query),
    ...(query.pod ? newestMatching(ofPods(store.pods.refused(query.pod), "Refused"), query) : []),
  ];
  const once = Array.from(groupBy(refused, keyOf).values(), ([latest]) => latest ?? []).flat();
  return [...newestMatching(ofPods(waitersOf(ledger.queue).reverse(), "Waiting"), query), ...once];
}
