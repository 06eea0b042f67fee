import { digest } from "../digest";
import { keyOf, type PodName } from "./record";
import type { Submission } from "./schema";

/** A request for such pods can be repeated, and then finds them. */
export function areNamed(pods: readonly Submission[]): boolean {
  return pods.every(({ generateName }) => !generateName);
}

/** For a pod that gets no bundle, and so needs nobody to write it. */
export function withoutConfig(pod: Submission): Submission {
  if (!pod.config) return pod;
  return { ...pod, config: undefined, demand: { ...pod.demand, needsAgent: undefined } };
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
