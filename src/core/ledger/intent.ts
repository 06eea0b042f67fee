import { digest } from "../digest";
import { isClaim } from "../pod/demand";
import { originOf } from "../pod/origin";
import { keyOf, ownsName } from "../pod/record";
import type { PodRecord, Rejection, Submission, Terms } from "../pod/schema";
import { withoutConfig } from "../pod/submission";
import { LONGEST_NAME } from "../pod/template";
import { isAdoptable, isSamePod } from "./adoption";
import { isStray } from "./behind";
import type { Draft } from "./draft";
import { predecessorsOf } from "./grant";
import { versionsOf } from "./state";

/** What a submission means, given the pod that has its name. */
export type Intent =
  | { kind: "create"; past?: PodRecord }
  | { kind: "unchanged" | "relabel" | "replace"; namesake: PodRecord }
  /** It runs already. `stale` is the version that the ledger had instead. */
  | { kind: "adopt"; running: PodRecord; stale?: PodRecord }
  | { kind: "nameTaken"; message: string };

export interface AdmitOptions extends Terms {
  /** With `return`, a refused pod is not listed here: the pod directory keeps it. */
  onReject: "fail" | "unassign" | "wait" | "return";
  dryRun?: boolean;
  atomic?: boolean;
  replace?: boolean;
  /** Why the node takes no new containers. It may still adopt those that it has. */
  unfit?: Rejection;
}

/** A submission, with what it means. */
export interface Applicant {
  pod: Submission;
  intent: Intent;
}

/** `past` is the refused or ended pod that its source has under its name. */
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
  const { source, adopt } = options;
  const sourced = { namespace: pod.namespace, name: pod.name, source, adopt };
  const versions = versionsOf(draft.ledger, sourced);
  const namesake = versions.find(ownsName);
  const strays = pod.finished ? [] : versions.filter((each) => isAdoptable(each, pod, source));
  const running = strays.find(
    (each) => each.uid === (pod.uid ?? each.uid) && isSamePod(draft, each, pod),
  );
  const mayGiveWay =
    !namesake || (namesake.source === source && (options.replace || namesake.state !== "Running"));
  if (running && mayGiveWay) return { kind: "adopt", running, stale: namesake };
  if (strays.some(isStray) && !options.replace && !adopt)
    return taken(": the host runs another version of it; replace=true would replace it");

  const same = past?.specDigest === pod.specDigest && past.metadataDigest === pod.metadataDigest;
  const repeated = pod.finished ? past?.statusDigest === digest(pod.finished.json) : options.synced;
  if (same && repeated && past.state === "Ended") return { kind: "unchanged", namesake: past };
  if (pod.author === "ports" && !versions.every(({ demand }) => isClaim(demand)))
    return taken(", and the role ports may replace only a PortClaim");
  // A pod that brings its uid is another pod than any that is here.
  if (pod.uid && (namesake || versions.some(({ uid }) => uid === pod.uid))) return taken("");
  if (!namesake) {
    const earlier = new Set(predecessorsOf(draft.ledger, sourced));
    const stranger = versions.find((each) => each.reported && !earlier.has(each));
    if (!stranger) return { kind: "create", past: same ? past : undefined };
    const hint = "if it is this workload, pass adopt=true (--adopt)";
    return taken(`: the host runs it (source ${stranger.source}); ${hint}`);
  }
  if (namesake.source !== options.source) return taken(` and belongs to source ${namesake.source}`);
  if (pod.finished) return taken(", and a finished pod never replaces a live one");

  const { nodeName = draft.ledger.occupancy.node.name } = pod.demand;
  const sameSpec =
    namesake.specDigest === pod.specDigest &&
    nodeName === draft.ledger.occupancy.node.name &&
    !(options.replace && hasOtherValues(pod, namesake));
  if (sameSpec && namesake.metadataDigest === pod.metadataDigest)
    return { kind: "unchanged", namesake };
  if (!options.replace) {
    return taken(
      ` with ${sameSpec ? "other metadata" : "another spec"}; replace=true would replace it`,
    );
  }
  return { kind: sameSpec ? "relabel" : "replace", namesake };
}

/** A namesake that still waits will get the new ones. One without `config` was never given any. */
function hasOtherValues({ config }: Submission, namesake: PodRecord): boolean {
  if (!config?.id) return config !== undefined && !namesake.config;
  return !namesake.config || (namesake.config.id ?? config.id) !== config.id;
}

/** Settles whether the pod goes to the kubelet, which also depends on its source and its node. */
export function forKubelet(pod: Submission, source: string, node = ""): Submission {
  if (!pod.served || pod.finished || !originOf(source).served)
    return { ...withoutConfig(pod), served: false, unservable: undefined };
  const why =
    `${pod.name}-${node}`.length > LONGEST_NAME
      ? `metadata.name: with the node's name appended, it is over ${LONGEST_NAME} characters`
      : pod.unservable;
  if (!why) return pod;
  const unservable = `left out of the kubelet manifest, since a kubelet would refuse it: ${why}`;
  const warnings = [...pod.warnings, unservable];
  return { ...withoutConfig(pod), served: false, unservable, warnings };
}
