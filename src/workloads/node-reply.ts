// What a node's answer changes in what the controller knows.

import type { NodeReply } from "../core/ledger/replicas";
import { TIMINGS } from "../core/timings";
import { type Backoff, backOff, type NodeReplicas, recentBackoffs } from "./record";

export interface AppliedReply {
  onNode: NodeReplicas;
  /** Replicas that were lost without being stopped, each with when it was started. */
  failures: [Omit<Backoff, "count" | "at" | "until">, startedAt: number][];
}

export function applyNodeReply(
  onNode: NodeReplicas,
  { report, results, ending }: NodeReply,
  now: number,
  allocated: ReadonlySet<string>,
): AppliedReply {
  const { node, pending } = onNode;
  const staying = report.replicas.map(({ name }) => name);
  const expected = new Set([...staying, ...(pending?.stop ?? []), ...allocated]);
  const unconfirmed = new Set(pending?.start);
  // Those that an adoption has pushed out have not failed.
  const hasAdopted = results.some(({ state }) => state === "Running");
  const refusals = new Map(results.map((result) => [result.name, result]));
  const failures: AppliedReply["failures"] = [];
  let backoffs = recentBackoffs(onNode.backoffs, now);
  for (const { name, version, since } of onNode.replicas.filter(
    (each) => !expected.has(each.name),
  )) {
    const ended = ending?.name === name ? ending : undefined;
    if (unconfirmed.has(name) && !ended) {
      // The view was wrong about this node, which says nothing against the others.
      const { reason = "NodeUnavailable", message = `node ${node} did not take it` } =
        refusals.get(name) ?? {};
      backoffs = backOff(
        backoffs,
        { version, reason, message: message.slice(0, 1000), shunned: refusals.has(name) },
        since,
        now,
      );
    } else if (!hasAdopted && (now - since < TIMINGS.provenAfter || ended?.rejection)) {
      const how = ended?.rejection
        ? `was rejected by its host (${ended.rejection.message})`
        : "has ended or was deleted";
      const failure = {
        version,
        reason: ended?.rejection?.reason ?? "BackOff",
        message: `pod ${name} on ${node} ${how}`,
        shunned: ended?.rejection !== undefined,
      };
      backoffs = backOff(backoffs, failure, since, now);
      failures.push([failure, since]);
    }
  }
  const silentSince = report.silent ? (onNode.silentSince ?? now) : undefined;
  return { onNode: { node, ...report, silentSince, backoffs }, failures };
}
