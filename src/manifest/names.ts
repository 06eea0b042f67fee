import type { StatusError } from "../core/errors";
import { isFinished, keyOf } from "../core/pod/record";
import { type PodTemplate, suffixed } from "../core/pod/template";

/** Two templates with the same identity are one object. Undefined if it can have no namesake. */
export function identityOfTemplate(template: PodTemplate, facts: boolean): string | undefined {
  if (template.generateName || (facts && isFinished(template.phase))) return undefined;
  return `${facts && template.phase === "Running" ? "running " : ""}${kindOf(template)} ${keyOf(template)}`;
}

function kindOf({ replication, kind }: PodTemplate): string {
  return replication === "none" ? "Pod" : kind;
}

/** Refuses one name twice. `seen` has those of earlier files, and gains these. */
export function requireDistinct(
  templates: readonly PodTemplate[],
  facts: boolean,
  seen = new Map<string, PodTemplate>(),
): void {
  for (const template of templates) {
    const key = identityOfTemplate(template, facts);
    if (!key) continue;
    const earlier = seen.get(key);
    if (earlier) throw repeatedName(template, keyOf(template), earlier);
    seen.set(key, template);
  }
}

/** A Deployment and a DaemonSet may share a name, as in Kubernetes. Their pods may not. */
export function withKindsApart(templates: readonly PodTemplate[], facts: boolean): PodTemplate[] {
  const stemOf = ({ namespace, podName }: PodTemplate): string => `${namespace}/${podName}`;
  const kindsByStem = new Map<string, Set<string>>();
  for (const template of templates.filter((each) => identityOfTemplate(each, facts))) {
    const kinds = kindsByStem.get(stemOf(template)) ?? new Set<string>();
    kindsByStem.set(stemOf(template), kinds.add(kindOf(template)));
  }
  return templates.map((template) =>
    template.replication !== "none" && (kindsByStem.get(stemOf(template))?.size ?? 0) > 1
      ? { ...template, podName: suffixed(template.podName, template.kind.toLowerCase()) }
      : template,
  );
}

export function repeatedName(
  template: PodTemplate,
  name: string,
  earlier: PodTemplate,
): StatusError {
  const where =
    template.replication === "compose" ? template.where : template.where.at("metadata", "name");
  return where.invalid(
    `${name} is already in the input, at ${earlier.where.describe()}`,
    "FieldValueDuplicate",
  );
}
