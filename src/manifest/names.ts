import type { StatusError } from "../core/errors";
import { isFinished, keyOf } from "../core/pod/record";
import { type PodTemplate, suffixed } from "../core/pod/template";

/** Refuses one name twice, but lets a Deployment and a DaemonSet share one, as Kubernetes does. */
export function withDistinctNames(templates: PodTemplate[], facts: boolean): PodTemplate[] {
  const seen = new Map<string, PodTemplate>();
  const kindsByName = new Map<string, Set<string>>();
  for (const template of templates) {
    if (template.generateName || (facts && isFinished(template.phase))) continue;
    const kind = template.replication === "none" ? "Pod" : template.kind;
    const key = `${facts && template.phase === "Running" ? "running " : ""}${kind} ${keyOf(template)}`;
    const earlier = seen.get(key);
    if (earlier) throw repeatedName(template, keyOf(template), earlier);
    seen.set(key, template);
    const kinds = kindsByName.get(keyOf(template)) ?? new Set<string>();
    kindsByName.set(keyOf(template), kinds.add(kind));
  }
  return templates.map((template) =>
    template.replication !== "none" && (kindsByName.get(keyOf(template))?.size ?? 0) > 1
      ? { ...template, podName: suffixed(template.name, template.kind.toLowerCase()) }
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
