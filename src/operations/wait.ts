import pMap from "p-map";
import { type Client, collect, type Result, type StoredPod } from "../client";
import { unlessMissing } from "../client/errors";
import { pollUntil } from "../client/time";
import { CONFIG_MISSING } from "../core/ledger/config";
import { toResult } from "../core/pod/result";
import { plural } from "../core/text";
import { faringOf } from "../protocol/wording";

/** Only a pod that goes to a kubelet, on a node that reports, can be seen to be ready; others need only their grant. */
export async function untilReady(
  client: Client,
  results: readonly Result[],
  timeout: number,
): Promise<Result[]> {
  const settled = new Map<Result, Result>(
    results.flatMap((result) => (result.state === "Ended" ? [[result, result]] : [])),
  );
  const look = async (isLate: boolean): Promise<Result[] | undefined> => {
    const open = results.filter((result) => !settled.has(result));
    const lateAfter = isLate ? timeout : undefined;
    const lookAt = async (node: string): Promise<void> => {
      const watched = (await client.getNode(node)).status.kubelet === "reported";
      const pods = await collect(client.pods(node, { live: true }));
      const live = new Map(pods.map((pod) => [pod.metadata.uid, pod]));
      for (const result of open.filter((each) => each.node === node)) {
        const pod =
          live.get(result.uid ?? "") ??
          (await client.getPod({ ...result, node }).catch(unlessMissing));
        const outcome = outcomeOf(result, pod, watched, lateAfter);
        if (outcome) settled.set(result, outcome);
      }
    };
    await pMap(new Set(open.map(({ node = "" }) => node)), lookAt, { concurrency: 8 });
    return settled.size < results.length
      ? undefined
      : results.map((each) => settled.get(each) ?? each);
  };
  return pollUntil(look, { timeoutMs: timeout * 1000 });
}

/** Undefined while it is worth waiting. */
function outcomeOf(
  result: Result,
  pod: StoredPod | undefined,
  watched: boolean,
  lateAfter: number | undefined,
): Result | undefined {
  const failed = (reason: string, message: string): Result =>
    toResult({ ...result, state: pod?.status.state ?? "Ended" }, [
      { reason, message, conflicts: result.conflicts },
    ]);
  if (!pod || pod.metadata.uid !== result.uid || pod.status.state === "Terminating")
    return failed("Gone", "it was deleted or replaced meanwhile");
  const { state, phase, reason, message, served, warnings, ports, expiresAt } = pod.status;
  if (phase === "Failed") return failed(reason ?? phase, message ?? "it failed on its host");
  if (warnings?.[0] && !served) return failed("Unservable", warnings[0]);
  const { ready, waiting, restarts = 0 } = faringOf(pod);
  if (waiting === "CrashLoopBackOff" && !ready)
    return failed(waiting, `it keeps crashing, and has had ${plural(restarts, "restart")}`);
  const isHeldUp = state === "Waiting" || reason === CONFIG_MISSING;
  if (!isHeldUp && (!(watched && served) || ready || phase === "Succeeded"))
    return toResult({ ...result, state, ports, expiresAt });
  if (lateAfter === undefined) return undefined;
  const why = waiting ?? message;
  return failed(
    "Timeout",
    `still ${state === "Running" ? "not ready" : state} after ${lateAfter} s, and it stays so${why ? `: ${why}` : ""}`,
  );
}
