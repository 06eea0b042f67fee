// What a request's pods would get of ConfigMaps and Secrets, as things are now.

import pMap from "p-map";
import { referencesIn } from "../../core/config/references";
import { requireWithin } from "../../core/errors";
import { describeWait } from "../../core/ledger/config";
import { LIMITS } from "../../core/limits";
import type { Submission } from "../../core/pod/schema";
import type { Resolved } from "../../workloads/record";
import type { Env } from "../env";
import { configsOf } from "../rpc/stubs";

export function resolveFor(env: Env, { namespace, manifest }: Submission): Promise<Resolved> {
  return configsOf(env, namespace).resolveConfig(namespace, referencesIn(manifest));
}

export function warningsOfConfig({
  config: { waits },
  warnings,
}: Omit<Resolved, "bundle">): string[] {
  return waits ? [`it ${describeWait(waits)}`] : warnings;
}

/** So the answer can say what a pod lacks, and a ledger can tell whether it has changed. */
export async function withConfig(env: Env, pods: Submission[]): Promise<Submission[]> {
  const keyOf = ({ namespace, specDigest }: Submission): string => `${namespace} ${specDigest}`;
  const distinct = new Map(pods.filter(({ config }) => config).map((pod) => [keyOf(pod), pod]));
  if (distinct.size === 0) return pods;
  const what = "different pods that use ConfigMaps or Secrets";
  requireWithin(what, distinct.size, LIMITS.bundlesPerRequest);
  const ask = async ([key, pod]: [string, Submission]) =>
    [key, { ...(await resolveFor(env, pod)), bundle: undefined }] as const;
  const answers = new Map(await pMap(distinct, ask, { concurrency: 4 }));
  return pods.map((pod) => {
    const found = pod.config && answers.get(keyOf(pod));
    if (!found) return pod;
    return {
      ...pod,
      config: found.config,
      warnings: [...pod.warnings, ...warningsOfConfig(found)],
    };
  });
}
