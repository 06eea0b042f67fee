// An allocated pod has left its workload's replicas for a session of its own. No plan sees it any
// more, so only a delete, its lease or the end of its container stops it.

import { at, type JsonObject, objectsIn } from "../json";
import type { ObservedPod } from "../pod/observed";
import { DEFAULT_SOURCE } from "../pod/origin";
import { claimsOf, isWanted, keyOf, type PodName } from "../pod/record";
import type { Allocated, Attempt, PodRecord } from "../pod/schema";
import { whyHeldBack } from "./behind";
import type { Draft } from "./draft";
import { raiseFence } from "./fence";
import { withdraw } from "./life";
import { isReadyByGrant } from "./replicas";
import { versionsOf } from "./state";

export interface AllocationOrder {
  replica: PodName;
  key: string;
  ttlSeconds?: number;
  attempt: Attempt;
}

export type AllocationOutcome<Pod> =
  | { pod: Pod }
  /** `overtaken` says nothing against the replica, and `held` passes once the host has reported. */
  | { refused: "replica" | "node" | "held" | "overtaken"; fence: number };

/** A refusal raises the fence, so that no copy of the order which is still on its way gets a second pod. */
export function allocate(draft: Draft, order: AllocationOrder): AllocationOutcome<PodRecord> {
  const { ledger, now } = draft;
  const { replica, key, ttlSeconds, attempt } = order;
  const pod = versionsOf(ledger, { ...replica, source: DEFAULT_SOURCE }).find(isWanted);
  if (pod?.allocation?.key === key) return { pod };
  const refuse = (
    refused: "replica" | "node" | "held" | "overtaken",
  ): AllocationOutcome<never> => ({
    refused,
    fence: raiseFence(draft, attempt).fence,
  });
  if (attempt.number <= (ledger.meta.fences?.[attempt.shard] ?? 0)) return refuse("overtaken");
  if (ledger.meta.silent || ledger.stated.draining) return refuse("node");
  // Older data may have it as free.
  if (whyHeldBack(ledger)) return refuse("held");
  const isReady =
    pod && (isReadyByGrant(ledger, pod) || (pod.health?.readySince !== undefined && !pod.ending));
  if (!pod?.workload || pod.allocation || !isReady) return refuse("replica");
  const expiresAt = ttlSeconds && now + ttlSeconds * 1000;
  const allocation = { key, run: runOf(containerOf(draft.bodyOf(pod))) };
  const allocated = draft.update(pod, { allocation, ttlSeconds, expiresAt });
  const message = `pod ${keyOf(pod)} was allocated out of ${pod.workload.kind} ${pod.workload.name}`;
  draft.note(pod, { reason: "Allocated", message, ports: claimsOf(pod) });
  return { pod: allocated };
}

/** With its host's word on a pod. The host carries the key, so data that is lost hands no pod out twice. */
export function followAllocation(draft: Draft, pod: PodRecord, seen: ObservedPod): void {
  const key = pod.allocation?.key ?? seen.spec?.allocation;
  if (key === undefined || !pod.workload || !isWanted(pod)) return;
  const container = containerOf({ ...draft.bodyOf(pod), status: seen.status.json });
  const run = pod.allocation?.run ?? runOf(container);
  if (!pod.allocation || run !== pod.allocation.run) {
    draft.update(pod, { allocation: { key, run } });
  } else if (container && hasExited(container, run)) {
    const because = `was allocated, its container ${container.name} has exited`;
    withdraw(draft, pod, { because, reason: "SessionEnded" });
  }
}

/** The status of the first container that has ports. A sidecar that crashes ends no session. */
function containerOf(body: { manifest: string; status?: string | null }): JsonObject | undefined {
  const containers = objectsIn(JSON.parse(body.manifest).spec?.containers);
  const main = containers.find(({ ports }) => objectsIn(ports).length > 0) ?? containers[0];
  const statuses = objectsIn(JSON.parse(body.status ?? "{}").containerStatuses);
  return statuses.find(({ name }) => name === main?.name);
}

function runOf(container: JsonObject | undefined): Allocated["run"] {
  if (!container || at(container, "state", "waiting")) return undefined;
  const startedAt = at(container, "state", "running", "startedAt");
  return {
    restarts: Number(container.restartCount) || 0,
    startedAt: typeof startedAt === "string" ? startedAt.slice(0, 40) : undefined,
  };
}

/** Only on evidence: a kubelet that has just started lists its containers as waiting. */
function hasExited(container: JsonObject, run: Allocated["run"]): boolean {
  const now = runOf(container);
  return Boolean(
    at(container, "state", "terminated") ||
      at(container, "state", "waiting", "reason") === "CrashLoopBackOff" ||
      (run && Number(container.restartCount) > run.restarts) ||
      (run?.startedAt && now?.startedAt && now.startedAt !== run.startedAt),
  );
}
