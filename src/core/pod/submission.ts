import { digest } from "../digest";
import type { Demand } from "./demand";
import { keyOf, type PodName, type StatusUpdate } from "./record";

/** A pod as asked for: read, validated and measured at the edge, and ready for a ledger. */
export interface Submission extends PodName {
  /** These two come from the pod directory. */
  uid?: string;
  ttlSeconds?: number;
  /** If set, `name` is only a prefix. */
  generateName?: boolean;
  /** The role that sent it, if that is not trusted with the whole fleet. */
  author?: "node" | "ports";
  /** See `ownerOf`. */
  owner: string;
  createdAt?: number;
  demand: Demand;
  pools: { pool: string; field: string; where: string }[];
  /** Without name, namespace and status, as JSON. */
  manifest: string;
  specDigest: string;
  metadataDigest: string;
  bytes: number;
  served: boolean;
  /** Why a kubelet would refuse it. */
  unservable?: string;
  /** Present if it was posted as Succeeded or Failed. */
  finished?: StatusUpdate;
  warnings: string[];
}

/** A request for such pods can be repeated, and then finds them. */
export function areNamed(pods: readonly Submission[]): boolean {
  return pods.every(({ generateName }) => !generateName);
}

/** No vowels, so that no words come up. */
const SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789";

/** Completes `generateName` prefixes as Kubernetes does, to names that no live pod has. */
export function withNames<Pod extends Pick<Submission, "namespace" | "name" | "generateName">>(
  pods: readonly Pod[],
  newSeed: () => string,
  isTaken?: (pod: PodName) => boolean,
): Pod[] {
  const used = new Set(pods.filter((pod) => !pod.generateName).map(keyOf));
  return pods.map((pod) => {
    if (!pod.generateName) return pod;
    for (;;) {
      const suffix = (digest(newSeed()).match(/..../g) ?? [])
        .slice(0, 5)
        .map((hex) => SUFFIX_LETTERS[Number.parseInt(hex, 16) % SUFFIX_LETTERS.length]);
      const named = { ...pod, name: pod.name.slice(0, 58) + suffix.join("") };
      if (used.has(keyOf(named)) || isTaken?.(named)) continue;
      used.add(keyOf(named));
      return named;
    }
  });
}
