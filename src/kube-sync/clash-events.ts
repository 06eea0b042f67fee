// Events on the pods whose ports clash. Nobody sees the warning that a scheduler or a controller
// gets, and a pod that was bound unguarded gets none.

import { isFinished } from "../core/pod/record";
import { describeClaim, overlap } from "../core/ports/claim";
import { PortIndex } from "../core/ports/port-index";
import { compareText, timestamp } from "../core/text";
import { reasonOf } from "../host/errors";
import { Troubles } from "../host/log";
import { type PortSettings, readPortSettings } from "../manifest/kubernetes/node";
import { inNamespace, type KubeApi, KubeError } from "./kube-api";
import { type KubePod, keyOfPod, portsOf } from "./pods";
import { Recent } from "./recent";

export class ClashEvents {
  private readonly raised = new Recent<true>();
  private readonly troubles = new Troubles();

  constructor(private readonly api: KubeApi) {}

  /** Of two pods that clash, the younger gets the event. */
  raiseFor(node: string, pods: readonly KubePod[], settings: PortSettings): void {
    let held = new PortIndex<string>();
    for (const [index, { name, claims }] of (
      readPortSettings(settings).reservations ?? []
    ).entries())
      held = held.with(-1 - index, claims, `is reserved as ${name}`);
    const ageOf = ({ metadata }: KubePod): string => metadata?.creationTimestamp ?? "";
    const live = pods
      .filter(({ metadata, status }) => !metadata?.deletionTimestamp && !isFinished(status?.phase))
      .sort((a, b) => compareText(ageOf(a), ageOf(b)));
    for (const [index, pod] of live.entries()) {
      const { claims } = portsOf(pod);
      const [first] = claims.flatMap((claim) =>
        held
          .conflicting(claim, 1)
          .map((entry) => [overlap(entry.claim, claim) ?? claim, entry.owner] as const),
      );
      if (first)
        this.raise(
          pod,
          "HostPortConflict",
          `host port ${describeClaim(first[0])} on ${node} ${first[1]}`,
        );
      held = held.with(index, claims, `is held by pod ${keyOfPod(pod)} too`);
    }
  }

  /** Once for a pod, however many replicas find it. */
  raise(
    { metadata: { name, namespace = "", uid = "" } = {} }: KubePod,
    reason: string,
    message: string,
  ): void {
    if (this.raised.get(uid)) return;
    this.raised.set(uid, true);
    const now = timestamp(Date.now());
    const event = {
      metadata: { name: `portledger.${uid}` },
      involvedObject: { apiVersion: "v1", kind: "Pod", namespace, name, uid },
      source: { component: "portledger" },
      ...{ type: "Warning", reason, message: message.slice(0, 1000) },
      ...{ count: 1, firstTimestamp: now, lastTimestamp: now },
    };
    this.api.create(inNamespace(namespace, "events"), event).catch((error) => {
      if (error instanceof KubeError && error.code === 409) return;
      this.raised.delete(uid);
      const why =
        error instanceof KubeError ? `the API server answered ${error.code}` : reasonOf(error);
      this.troubles.set([`cannot raise events: ${why.slice(0, 300)}`]);
    });
  }
}
