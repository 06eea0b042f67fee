// The service does the moving, so a drain goes on if this command is interrupted.

import { collect } from "../client/client";
import { unlessMissing } from "../client/errors";
import { pollUntil } from "../client/time";
import { keyOf, type PodName } from "../core/pod/record";
import { plural, printable } from "../core/text";
import { connect } from "../host/connect";
import { EXIT } from "../host/errors";
import { complain, print, printJson, tell } from "../host/terminal";
import type { StoredPod } from "../protocol/schemas";
import { rolloutOf } from "../protocol/wording";
import { patchNode } from "./change";
import { unlessBadNode } from "./lookup";

export async function drain(
  node: string,
  { timeout, output }: { timeout: number; output: string },
): Promise<number> {
  const client = connect();
  await patchNode(node, () => ({ spec: { unschedulable: true, drain: true } }));
  const report = (line: string): void => void (output === "text" && print(printable(line)));
  report(`node ${node} cordoned`);

  const ownerOf = ({ metadata: { namespace }, status }: StoredPod): PodName => ({
    namespace,
    name: status.workload?.name ?? "",
  });
  const orphaned = new Set<string>();
  const replicas = (await collect(client.pods(node, { live: true }))).filter(
    ({ status }) => status.workload,
  );
  for (const [key, owner] of new Map(replicas.map(ownerOf).map((each) => [keyOf(each), each])))
    if (!(await client.getWorkload(owner).catch(unlessMissing).catch(unlessBadNode)))
      orphaned.add(key);
  const whyItStays = (pod: StoredPod): string | undefined => {
    const { workload, source, state, expiresAt, allocated } = pod.status;
    if (allocated) return undefined;
    if (expiresAt) return `it has a lease until ${expiresAt}, which its holder may renew`;
    if (workload?.kind === "DaemonSet") return `it belongs to daemonset ${workload.name}`;
    return workload && (!orphaned.has(keyOf(ownerOf(pod))) || state === "Terminating")
      ? undefined
      : `no workload keeps it (source ${source})`;
  };

  const [moving, sessions, moved] = [new Set<string>(), new Set<string>(), [] as string[]];
  const look = async (
    isLate: boolean,
  ): Promise<Record<"pods" | "left", StoredPod[]> | undefined> => {
    const pods = await collect(client.pods(node, { live: true }));
    // A silent host never says that a pod has stopped.
    const { silent } = (await client.getNode(node)).status;
    const left = pods.filter(
      (pod) => !whyItStays(pod) && !(silent && pod.status.state === "Terminating"),
    );
    const names = new Set(left.map(({ metadata }) => keyOf(metadata)));
    for (const name of moving) {
      if (names.has(name)) continue;
      moving.delete(name);
      // It is told of below.
      if (pods.some(({ metadata }) => keyOf(metadata) === name)) continue;
      if (!sessions.has(name)) moved.push(name);
      report(`pod ${name} ${sessions.has(name) ? "has ended" : "moved"}`);
    }
    for (const { metadata, status } of left) {
      if (!status.allocated || sessions.has(keyOf(metadata))) continue;
      sessions.add(keyOf(metadata));
      report(`pod ${keyOf(metadata)} is allocated; waiting for it to end`);
    }
    for (const name of names) moving.add(name);
    return left.length === 0 || isLate ? { pods, left } : undefined;
  };
  const { pods, left } = await pollUntil(look, { timeoutMs: timeout * 1000 });

  const staying = pods
    .filter(({ metadata }) => !moving.has(keyOf(metadata)))
    .map((pod) => ({
      pod: keyOf(pod.metadata),
      why: whyItStays(pod) ?? "it is replaced, and keeps its ports until its silent host speaks",
    }));
  for (const { pod, why } of staying) report(`pod ${pod} stays: ${why}`);
  for (const pod of left) {
    const owner = await client.getWorkload(ownerOf(pod)).catch(unlessMissing);
    const why =
      pod.status.allocated && pod.status.state !== "Terminating"
        ? "it is allocated, and stays until it ends or is deleted"
        : pod.status.state === "Terminating" || !owner
          ? "it is still stopping"
          : rolloutOf(owner).message;
    complain("error", `pod ${keyOf(pod.metadata)} has not moved in ${timeout} s: ${why}`);
  }
  if (output === "json") printJson({ kind: "Drain", node, moved, pending: [...moving], staying });
  if (left.length > 0) {
    tell(`the drain goes on; portledger uncordon ${node} ends it`);
    return EXIT.refused;
  }
  const inUse = pods.filter(
    ({ status }) => status.workload?.kind !== "DaemonSet" && status.state !== "Terminating",
  );
  const leases = inUse.filter(({ status }) => status.expiresAt).length;
  if (inUse.length === 0) report(`node ${node} drained`);
  else if (leases === 0)
    report(
      `node ${node} has no replica left to move, and still has ${plural(inUse.length, "pod")}`,
    );
  else
    complain(
      "error",
      `node ${node} still has ${plural(leases, "lease")}; it gets no new ones from placement, so drain it again once they have ended`,
    );
  return leases > 0 ? EXIT.refused : EXIT.fine;
}
