// `apply --keep`: hands workloads to the service, which keeps them up.

import { type Client, collect } from "../client/client";
import { ApiError, unlessMissing } from "../client/errors";
import { groupBy, zip } from "../core/collections";
import { sourceOf } from "../core/config/bundle";
import { referencesIn } from "../core/config/references";
import type { ConfigName } from "../core/config/schema";
import { at, type JsonObject, objectAt } from "../core/json";
import { keyOf, podName } from "../core/pod/record";
import { type PodTemplate, versionInName } from "../core/pod/template";
import { abridge, printable } from "../core/text";
import { EXIT } from "../host/errors";
import { complain, print, printJson } from "../host/terminal";
import { readPolicy } from "../manifest/kubernetes/policy";
import { repeatedName } from "../manifest/names";
import type { Manifests } from "../manifest/read";
import type { StoredWorkload } from "../protocol/schemas";
import { putConfigs, titleOfConfig } from "./apply-configs";
import { followRollout, RESTARTED_AT, restartedAt, titleOf } from "./rollout";

interface KeepFlags {
  dryRun?: boolean;
  wait?: boolean;
  timeout: number;
  output: string;
}

/** Each with its document. All are read before any is sent, so that a mistake changes nothing. */
export function keptIn({ templates, documents }: Manifests): [PodTemplate, JsonObject][] {
  const kept = zip(templates, documents).map(([workload, document]): [PodTemplate, JsonObject] => {
    readPolicy(workload, document.spec);
    return [workload, document];
  });
  for (const [first, second] of groupBy(templates, keyOf).values())
    if (first && second) throw repeatedName(second, keyOf(second), first);
  return kept;
}

/** The service gets each document alone, and as JSON, so the place that it names is not the user's. */
function located(error: unknown, { where }: PodTemplate): unknown {
  if (!(error instanceof ApiError)) return error;
  const field = error.status.details?.causes[0]?.field ?? "";
  const path = field.split(/[.[\]]+/).map((key) => (/^\d+$/.test(key) ? Number(key) : key));
  const message = error.message.replace(/^document 1(, line \d+)?( \(.*?\))?(?=: )/, () =>
    where.at(...path).describe(),
  );
  return new ApiError({ ...error.status, message }, error.afterRetry);
}

/** Where data was lost, the count that `scale` had set went with it, and the hosts still show it. */
async function countOf(
  client: Client,
  workload: PodTemplate,
  current: StoredWorkload | undefined,
): Promise<number | undefined> {
  if (workload.kind === "DaemonSet") return undefined;
  const strays = (await collect(client.nodes()))
    .flatMap(({ status }) => status.behind ?? [])
    .filter((key) => versionInName(workload, podName(key, ""))).length;
  if (strays === 0) return current?.spec.replicas;
  return Math.max(current?.spec.replicas ?? 1, strays + (current?.status.readyReplicas ?? 0));
}

/** A dry run stores no values, so the service cannot say whether those that it uses would change. */
function unlessRolled({ metadata, spec }: StoredWorkload, changed: readonly ConfigName[]): string {
  const used = referencesIn(JSON.stringify(spec.template ?? {})).map(sourceOf);
  const own = changed.filter(
    (config) => config.namespace === metadata.namespace && used.includes(sourceOf(config)),
  );
  return own.length === 0
    ? "unchanged"
    : `rolls if it uses a changed key of ${abridge(own.map(titleOfConfig), 3)}`;
}

export async function keep(
  client: Client,
  manifests: Manifests,
  kept: readonly [PodTemplate, JsonObject][],
  flags: KeepFlags,
): Promise<number> {
  const hasConfigs = manifests.configs.length > 0;
  const put = async (
    [workload, document]: [PodTemplate, JsonObject],
    dryRun?: boolean,
  ): Promise<[StoredWorkload, string]> => {
    const current = await client.getWorkload(workload).catch(unlessMissing);
    const spec = objectAt(document.spec);
    // As with kubectl, a file that states no count leaves it to `scale`.
    const replicas = spec.replicas ?? (await countOf(client, workload, current));
    const body = "spec" in document ? { ...document, spec: { ...spec, replicas } } : document;
    // Nor does it undo a `rollout restart`, which would be another one.
    const [stated, last] = [document, current].map((each) =>
      at(each, "spec", "template", "metadata", "annotations", RESTARTED_AT),
    );
    const whole = last && !stated && spec.template ? restartedAt(body, last) : body;
    const assumeConfig = (dryRun && hasConfigs) || undefined;
    const stored = await client
      .putWorkload(workload, whole, { dryRun, assumeConfig })
      .catch((error) => {
        throw located(error, workload);
      });
    const same = stored.metadata.resourceVersion === current?.metadata.resourceVersion;
    return [stored, current ? (same ? "unchanged" : "configured") : "created"];
  };
  if ((kept.length > 1 || hasConfigs) && !flags.dryRun)
    for (const each of kept) await put(each, true);
  const changed = await putConfigs(client, manifests, flags, true);

  const items: StoredWorkload[] = [];
  for (const each of kept) {
    const [stored, outcome] = await put(each, flags.dryRun);
    items.push(stored);
    for (const warning of stored.status.warnings ?? [])
      if (!each[0].warnings.includes(warning))
        complain("warning", `${keyOf(stored.metadata)}: ${warning}`);
    const word = flags.dryRun && outcome === "unchanged" ? unlessRolled(stored, changed) : outcome;
    if (flags.output === "text")
      print(printable(`${titleOf(stored)} ${word}${flags.dryRun ? " (dry run)" : ""}`));
  }
  let code: number = EXIT.fine;
  for (const [index, { metadata }] of flags.wait && !flags.dryRun ? items.entries() : []) {
    const followed = await followRollout(client, metadata, flags);
    items[index] = followed.workload;
    code = Math.max(code, followed.code);
  }
  if (flags.output === "json")
    printJson({ apiVersion: "v1", kind: "WorkloadList", metadata: {}, items });
  return code;
}
