// What an agent reports of a kubelet's pods. A kubelet stops listing a pod the moment it is told to
// remove it, so the agent goes on listing it for as long as it has processes. Where those cannot
// be seen, that is until its grace period is over.

import { isObject, type JsonObject, objectsIn } from "../core/json";
import { isFinished } from "../core/pod/record";
import type { StoredPod } from "../protocol/schemas";

export interface HostPod {
  metadata: JsonObject & { name: string; namespace?: string; uid: string };
  spec: JsonObject;
  /** With `traced`, its processes are known to show, so it has ended once it has none. */
  status: JsonObject & { phase?: string; stoppedBy?: string; traced?: true };
}

/** The host's processes, as far as the agent sees them. */
export interface Processes {
  has(uid: string): boolean;
  /** The kubelet is among them, and so is any ordinary container. */
  seesKubelet: boolean;
}

const NO_PROCESSES: Processes = { has: () => false, seesKubelet: false };
const DEFAULT_GRACE_SECONDS = 30;
/** A kubelet gives a container two more seconds after its preStop hook, and then has to clean up. */
const CLEAN_UP_MS = 3_000;
/** A pod that outlives its deadline gets a new one, which is a change to report. */
const OVERTIME_MS = 20_000;

/** `before` is the last list that this returned. What it remembers travels in the pod's status. */
export function withStopping(
  before: readonly HostPod[],
  listed: readonly HostPod[],
  now: number,
  processes = NO_PROCESSES,
): HostPod[] {
  const uids = new Set(listed.map(({ metadata }) => metadata.uid));
  const traced = new Set(
    before.flatMap(({ metadata, status }) => (status.traced ? metadata.uid : [])),
  );
  const shows = (pod: HostPod): boolean =>
    traced.has(pod.metadata.uid) || (runsContainer(pod) && processes.has(pod.metadata.uid));
  const stopping = before
    .filter(({ metadata, status }) => !uids.has(metadata.uid) && !isFinished(status.phase))
    .flatMap((pod) => {
      const { spec, status } = pod;
      const grace = Number(spec.terminationGracePeriodSeconds ?? DEFAULT_GRACE_SECONDS);
      const graceMs = 1000 * Math.min(Math.max(grace || 0, 1), 2 ** 31);
      let deadline = Date.parse(status.stoppedBy ?? "") || now + graceMs + CLEAN_UP_MS;
      const wouldShow =
        status.traced || (processes.seesKubelet && !spec.runtimeClassName && !runsContainer(pod));
      const lives = processes.has(pod.metadata.uid);
      if (lives && deadline < now + CLEAN_UP_MS) deadline = now + OVERTIME_MS;
      if (!lives && wouldShow) deadline = Math.min(deadline, now + CLEAN_UP_MS);
      const stoppedBy = new Date(deadline).toISOString();
      const traced = lives || status.traced;
      return deadline > now ? { ...pod, status: { ...status, stoppedBy, traced } } : [];
    });
  const marked = listed.map(
    (pod): HostPod => (shows(pod) ? { ...pod, status: { ...pod.status, traced: true } } : pod),
  );
  return [...marked, ...stopping];
}

function runsContainer({ status }: HostPod): boolean {
  return [status.containerStatuses, status.initContainerStatuses]
    .flatMap(objectsIn)
    .some(({ state }) => isObject(state) && state.running);
}

/** What an agent reported last, as the ledger has it: a restarted agent carries on from there. */
export function lastReported(pods: readonly StoredPod[], reporter: string): HostPod[] {
  return pods
    .filter(({ status }) => status.reporters?.includes(reporter))
    .map(({ metadata, spec, status }) => ({ metadata, spec, status }));
}
