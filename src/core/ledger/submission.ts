import { digest } from "../digest";
import { FILE_SOURCE, KUBERNETES } from "../pod/origin";
import { type Attempt, keyOf, ownsName, type PodRecord } from "../pod/record";
import type { Submission } from "../pod/submission";
import type { Objection } from "../rules/rule";
import type { Draft } from "./draft";
import { predecessorsOf } from "./life";
import { versionsOf } from "./state";

/** What a submission means, given the pod that has its name. */
export type Intent =
  | { kind: "create"; past?: PodRecord }
  | { kind: "unchanged" | "relabel" | "replace"; namesake: PodRecord }
  | { kind: "nameTaken"; message: string };

export interface AdmitOptions {
  source: string;
  onReject: "fail" | "unassign" | "wait";
  dryRun?: boolean;
  atomic?: boolean;
  replace?: boolean;
  ttlSeconds?: number;
  adopt?: boolean;
  /** The pods are all that the source wants. */
  sync?: boolean;
  /** The pod directory is binding them: a refused pod stays there, and not here. */
  attempt?: Attempt;
}

export interface Planned {
  pod: Submission;
  intent: Intent;
}

export interface Outcome {
  /** Absent if it was refused while a namesake lives on. */
  record?: PodRecord;
  objections: Objection[];
}

export function intentOf(
  draft: Draft,
  pod: Submission,
  options: AdmitOptions,
  past: PodRecord | undefined,
): Intent {
  const taken = (why: string): Intent => ({
    kind: "nameTaken",
    message: `pod ${keyOf(pod)} already exists on ${draft.ledger.occupancy.node.name}${why}`,
  });
  // Kubernetes has names of its own.
  const versions = versionsOf(draft.ledger, pod).filter(
    ({ source }) => (source === KUBERNETES) === (options.source === KUBERNETES),
  );
  const namesake = versions.find(ownsName);
  if (options.attempt && (namesake || versions.some(({ uid }) => uid === pod.uid)))
    return taken("");
  if (!namesake) {
    const earlier = predecessorsOf(draft.ledger, { ...pod, ...options });
    const stranger = versions.find((each) => each.reported && !earlier.includes(each));
    if (stranger) {
      const hint = "if it is this workload, pass adopt=true";
      return taken(`: the host runs it (source ${stranger.source}); ${hint}`);
    }
    const same =
      past?.source === options.source &&
      past.specDigest === pod.specDigest &&
      past.metadataDigest === pod.metadataDigest;
    if (!same) return { kind: "create" };
    const repeated = pod.finished ? past.statusDigest === digest(pod.finished.json) : options.sync;
    return past.state === "Ended" && repeated
      ? { kind: "unchanged", namesake: past }
      : { kind: "create", past };
  }
  if (namesake.source !== options.source) return taken(` and belongs to source ${namesake.source}`);
  if (pod.finished) return taken(", and a finished pod never replaces a live one");

  const { nodeName = draft.ledger.occupancy.node.name } = pod.demand;
  const sameSpec =
    namesake.specDigest === pod.specDigest && nodeName === draft.ledger.occupancy.node.name;
  if (sameSpec && namesake.metadataDigest === pod.metadataDigest)
    return { kind: "unchanged", namesake };
  if (!options.replace) {
    return taken(
      ` with ${sameSpec ? "other metadata" : "another spec"}; replace=true would replace it`,
    );
  }
  return { kind: sameSpec ? "relabel" : "replace", namesake };
}

const LONGEST_NAME = 253;

/** Settles whether the pod goes to the kubelet, which also depends on its source and its node. */
export function forKubelet(pod: Submission, source: string, node = ""): Submission {
  if (!pod.served || pod.finished || source === FILE_SOURCE || source === KUBERNETES)
    return { ...pod, served: false, unservable: undefined };
  const why =
    `${pod.name}-${node}`.length > LONGEST_NAME
      ? `metadata.name: with the node's name appended, it is over ${LONGEST_NAME} characters`
      : pod.unservable;
  if (!why) return pod;
  const unservable = `left out of the kubelet manifest, since a kubelet would refuse it: ${why}`;
  return { ...pod, served: false, unservable, warnings: [...pod.warnings, unservable] };
}

export function newRecord(
  { context }: Draft,
  pod: Submission,
  { source, attempt }: AdmitOptions,
): Omit<PodRecord, "serial" | "revision" | "state"> {
  const { namespace, name, demand, specDigest, metadataDigest, bytes, served, unservable } = pod;
  const times = { createdAt: pod.createdAt ?? context.now, since: context.now };
  const content = { demand, picked: [], specDigest, metadataDigest, bytes, served, unservable };
  return {
    namespace,
    name,
    uid: pod.uid ?? context.newUid(),
    source,
    attempt,
    ...times,
    ...content,
  };
}
