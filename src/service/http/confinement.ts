// What a token may do within a route that its role may call.

import { StatusError } from "../../core/errors";
import type { Page } from "../../core/page";
import { DEFAULT_SOURCE, originOf } from "../../core/pod/origin";
import type { Submission } from "../../core/pod/schema";
import { withoutConfig } from "../../core/pod/submission";
import { describeTemplate, type PodTemplate } from "../../core/pod/template";
import { toSubmissions } from "../../manifest/submissions";
import type { Env } from "../env";
import { withConfig } from "./bundles";
import type { Identity } from "./tokens";

export function requireOwnNamespace({ namespace }: Identity, asked: string | undefined): void {
  if (namespace === undefined || asked === undefined || asked === namespace) return;
  throw new StatusError(
    "Forbidden",
    `this token is for the namespace ${namespace} alone, not for ${asked}`,
    [{ reason: "OwnNamespaceOnly", field: "namespace", message: `must be ${namespace}` }],
  );
}

/** What has no namespace, such as an event about a node, is for all to read. */
export function inOwnNamespace<Item, After>(
  { namespace }: Identity,
  page: Page<Item, After>,
  namespaceOf: (item: Item) => string | undefined,
): Page<Item, After> {
  if (namespace === undefined) return page;
  return {
    ...page,
    items: page.items.filter((item) => (namespaceOf(item) ?? namespace) === namespace),
  };
}

export type Options = { dryRun?: boolean; assumeConfig?: boolean; source?: string };

/** The pods of a request. Those of a role that may not run code on any host are marked with it. */
export async function submittedBy(
  { identity, env, weigh }: { identity: Identity; env: Env; weigh(pods: number): Promise<void> },
  templates: readonly PodTemplate[],
  { dryRun, assumeConfig, source = DEFAULT_SOURCE }: Options,
): Promise<Submission[]> {
  const { role } = identity;
  for (const template of templates) {
    requireOwnNamespace(identity, template.namespace);
    if (role === "ports" && template.kind !== "PortClaim")
      throw new StatusError(
        "Forbidden",
        `the role ports may post only PortClaims, not ${describeTemplate(template)}`,
      );
  }
  const pods = toSubmissions(templates);
  await weigh(pods.length);
  if (role !== "node" && role !== "ports")
    return (dryRun && assumeConfig) || !originOf(source).served ? pods : withConfig(env, pods);
  // Or any host could have itself sent any Secret.
  const unservable = `spec: a pod from a ${role} token cannot refer to ConfigMaps or Secrets`;
  return pods.map((pod) => ({
    ...(pod.config ? { ...withoutConfig(pod), unservable } : pod),
    author: role,
  }));
}
