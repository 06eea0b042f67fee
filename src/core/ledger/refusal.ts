import { askedPorts } from "../demand";
import { digest } from "../digest";
import type { PodRecord } from "../pod";
import { explain } from "../rules/judge";
import type { Objection } from "../rules/rule";
import { timestamp } from "../text";
import type { Draft } from "./draft";
import { type AdmitOptions, type Entry, newRecord, type Outcome } from "./submission";

/** Queues a pod that does not fit, or lists it as refused; either way with a Warning event. */
export function refuse(
  draft: Draft,
  { pod, intent }: Entry,
  objections: Objection[],
  options: AdmitOptions,
  mayWait: boolean,
): Outcome {
  const { reason = "", message = "" } = explain(objections);
  const waits = mayWait && options.onReject === "wait";
  const unassigned = options.onReject === "unassign";
  let record: PodRecord | undefined;
  // While a namesake lives on, the name shows that pod, and only the event tells of this one.
  if (waits || intent.kind === "create") {
    const lastTransitionTime = timestamp(draft.moment.now);
    const unscheduled = {
      type: "PodScheduled",
      status: "False",
      reason,
      message,
      lastTransitionTime,
    };
    const status =
      waits || unassigned
        ? { phase: "Pending", reason, message, conditions: [unscheduled] }
        : { phase: "Failed", reason, message };
    const terms = waits
      ? ({ state: "Waiting", ttlSeconds: options.ttlSeconds } as const)
      : ({ state: "Refused", unassigned } as const);
    record = draft.add(
      { ...newRecord(draft, pod, options), ...terms },
      { manifest: pod.manifest, status: JSON.stringify(status) },
    );
  }
  const ports = askedPorts(pod.demand);
  const numbers = ports.map((port) => [port.protocol, port.hostIP, port.hostPort, port.count]);
  draft.note(record ?? pod, {
    type: "Warning",
    reason,
    message: waits ? `waiting: ${message}` : message,
    ports,
    foldKey: digest(JSON.stringify([reason, numbers, pod.namespace, pod.owner])),
  });
  return { record, objections };
}
