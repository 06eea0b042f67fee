// The part of `apply` that stores ConfigMaps and Secrets, and names what it does not apply.

import { ApiError, type Client } from "../client";
import { type ConfigName, describeConfig } from "../core/config/schema";
import { keyOf } from "../core/pod/record";
import { printable } from "../core/text";
import { complain, print, tell } from "../host/terminal";
import type { Manifests } from "../manifest/read";

const INSTEAD = new Map([
  ["Namespace", "a namespace needs no creating"],
  [
    "Service",
    "a pod is reached on its host ports (hostPort, or the annotation portledger/ports), which portledger get endpoints lists",
  ],
]);

export function describeSkipped({ skipped }: Manifests): string[] {
  return skipped.map(
    ({ kind, where }) =>
      `${where.describe()} was not applied: ${INSTEAD.get(kind) ?? "Portledger has no use for this kind"}`,
  );
}

export function titleOfConfig(config: ConfigName): string {
  return `${config.kind.toLowerCase()} ${keyOf(config)}`;
}

/**
 * Returns those that it has changed. With `workloadsFollow`, the workloads roll once, for their
 * values and their templates together.
 */
export async function putConfigs(
  client: Client,
  { configs, templates }: Manifests,
  { dryRun, output }: { dryRun?: boolean; output: string },
  workloadsFollow: boolean,
): Promise<ConfigName[]> {
  try {
    // So that one which is refused changes no other.
    for (const [config, document] of configs)
      await client.putConfig(config, document, { dryRun: true });
  } catch (error) {
    // A host's token may post pods, and no more.
    if (!(error instanceof ApiError && error.status.code === 403) || templates.length === 0)
      throw error;
    for (const [config] of configs)
      complain("warning", `${describeConfig(config)} was not applied: ${error.message}`);
    return [];
  }
  const changed: ConfigName[] = [];
  const lastOfNamespace = new Map(configs.map(([config]) => [config.namespace, config]));
  for (const [config, document] of configs) {
    const more = workloadsFollow || lastOfNamespace.get(config.namespace) !== config;
    const { status } = await client.putConfig(config, document, { dryRun, more });
    const line = `${titleOfConfig(config)} ${status?.outcome}${dryRun ? " (dry run)" : ""}`;
    if (output === "text") print(printable(line));
    else tell(line);
    if (status?.outcome !== "unchanged") changed.push(config);
  }
  return changed;
}
