// Compose allows capitals, dots and underscores, which a pod's name and namespace do not.

import { digest } from "../../core/digest";

const LONGEST = 56;

function simplified(name: string): string {
  return name.toLowerCase().replace(/[^a-z0-9]+/g, "-");
}

export function toLabel(name: string): string {
  return simplified(name).slice(0, LONGEST).replace(/^-|-$/g, "");
}

/** Compose drops from a project's name what it does not allow. */
export function asComposeNames(project: string): string {
  return project.toLowerCase().replace(/[^a-z0-9_-]/g, "");
}

/** Long names, such as those of CI jobs, often differ only at the end. */
export function namespaceOf(project: string): string {
  const label = toLabel(project);
  return simplified(project).length > LONGEST ? `${label}-${digest(project).slice(0, 6)}` : label;
}

/** `taken` has those of the project's earlier services, and gains this one. */
export function podNameOf(service: string, taken: Set<string>): string {
  const label = toLabel(service) || "service";
  const name = taken.has(label) ? `${label}-${digest(service).slice(0, 6)}` : label;
  taken.add(name);
  return name;
}

/** Replicas are counted from 1. */
export function replicaName(podName: string, number: number): string {
  return number > 1 ? `${podName}-${number}` : podName;
}
