// What an agent reports of a kubelet's pods. A kubelet stops listing a pod the moment it is told to
// remove it, so the agent goes on listing it until its grace period is over.

import type { JsonObject } from "../core/json";
import { isFinished } from "../core/pod/record";
import type { StoredPod } from "../wire/schemas";

export interface HostPod {
  metadata: JsonObject & { name: string; namespace?: string; uid: string };
  spec: JsonObject;
  status: JsonObject & { phase?: string; stoppedBy?: string };
}

const DEFAULT_GRACE_SECONDS = 30;
/** A kubelet gives a container two more seconds after its preStop hook, and then has to clean up. */
const CLEAN_UP_SECONDS = 3;

/** `before` is the last list that this returned. The deadline travels in the pod's status. */
export function withStopping(
  before: readonly HostPod[],
  listed: readonly HostPod[],
  now: number,
): HostPod[] {
  const uids = new Set(listed.map(({ metadata }) => metadata.uid));
  const stopping = before
    .filter(({ metadata, status }) => !uids.has(metadata.uid) && !isFinished(status.phase))
    .flatMap((pod) => {
      const grace = Number(pod.spec.terminationGracePeriodSeconds ?? DEFAULT_GRACE_SECONDS);
      const seconds = Math.min(Math.max(grace || 0, 1), 2 ** 31) + CLEAN_UP_SECONDS;
      const deadline = Date.parse(pod.status.stoppedBy ?? "") || now + seconds * 1000;
      const stoppedBy = new Date(deadline).toISOString();
      return deadline > now ? { ...pod, status: { ...pod.status, stoppedBy } } : [];
    });
  return [...listed, ...stopping];
}

/** What an agent reported last, as the ledger has it: a restarted agent carries on from there. */
export function lastReported(pods: readonly StoredPod[], reporter: string): HostPod[] {
  return pods
    .filter(({ status }) => status.reporters?.includes(reporter))
    .map(({ metadata, spec, status }) => ({ metadata, spec, status }));
}
