// What differs between the kinds of source and reporter. No other code asks for one by name.

import { StatusError } from "../errors";
import type { Role } from "../values";
import { isClaim } from "./demand";
import { keyOf, type PodName } from "./record";
import type { PodRecord } from "./schema";

export const DEFAULT_SOURCE = "api";
export const FILE_SOURCE = "file";
/** The reporter of a Docker or Podman engine's containers, and so their source. */
export const CONTAINER_ENGINE = "container-engine";
/** An agent gives a container's socket this word and the container's name, in place of a process. */
export const CONTAINER = "container ";
export const KUBERNETES = "kubernetes";
/** The kubelet's word for pods from its URL: those that a ledger once served. */
export const URL_SOURCE = "http";

interface Origin {
  /**
   * It keeps its pods itself. Their names are apart from all others, it has one pod of a name at a
   * time, and only the role of its name may use it.
   */
  ownNames: boolean;
  /** Its pods go into the kubelet manifest. */
  served: boolean;
  /** Its reports come steadily, and tell of the whole host. */
  speaksForHost: boolean;
  /**
   * With `name`, a pod that only reports know is an earlier version of any pod that has its name, and
   * what such a reporter lists is the pod that was admitted under that name.
   */
  matchedBy: "uid" | "name";
}

const ORDINARY: Origin = { ownNames: false, served: true, speaksForHost: true, matchedBy: "uid" };

const ORIGINS = new Map<string, Origin>([
  [FILE_SOURCE, { ...ORDINARY, served: false }],
  [CONTAINER_ENGINE, { ownNames: false, served: false, speaksForHost: false, matchedBy: "name" }],
  [URL_SOURCE, { ...ORDINARY, matchedBy: "name" }],
  [KUBERNETES, { ownNames: true, served: false, speaksForHost: false, matchedBy: "uid" }],
]);

export const WITH_OWN_NAMES = [...ORIGINS].flatMap(([name, { ownNames }]) =>
  ownNames ? name : [],
);

export function originOf(sourceOrReporter: string): Origin {
  return ORIGINS.get(sourceOrReporter) ?? ORDINARY;
}

export type SourcedName = PodName & { source: string };

/** Equal for pods that contend for one name. */
export function scopedName(pod: SourcedName): string {
  return originOf(pod.source).ownNames ? `${pod.source} ${keyOf(pod)}` : keyOf(pod);
}

export function requireMayUse(role: Role, what: "source" | "reporter", name: string): void {
  const reserved = originOf(role).ownNames || originOf(name).ownNames;
  if (role === "admin" || role === name || !reserved) return;
  throw new StatusError("Forbidden", `the role ${role} may not use the ${what} ${name}`);
}

export function requireMayChange(
  role: Role,
  pod: PodName & Pick<PodRecord, "demand" | "allocation">,
): void {
  if (role === "ports" && !isClaim(pod.demand) && !pod.allocation)
    throw new StatusError(
      "Forbidden",
      `the role ports may change only PortClaims and allocated pods, and ${keyOf(pod)} is neither`,
    );
}

/**
 * Whether a pod takes the place of a refused or ended namesake in the list. It never takes that of
 * one that another source may still sync, which has to find it finished.
 */
export function displaces(pod: PodRecord, past: PodRecord): boolean {
  const maySync = past.source !== DEFAULT_SOURCE && past.state === "Ended" && !past.reported;
  return scopedName(pod) === scopedName(past) && (pod.source === past.source || !maySync);
}
