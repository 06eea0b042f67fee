import type { PodRef, WorkloadRef } from "./client";

/** `.` and `..` would be resolved away, and so address another resource. */
export function segment(name: string): string {
  if (/^\.*$/.test(name)) throw new TypeError(`${JSON.stringify(name)} is not a name`);
  return encodeURIComponent(name);
}

export function nodePath(node: string): string {
  return `/v1/nodes/${segment(node)}`;
}

export function workloadPath({ namespace, name }: WorkloadRef): string {
  return `/v1/workloads/${segment(namespace)}/${segment(name)}`;
}

export function podPath({ node, namespace, name }: PodRef): string {
  return `${node === undefined ? "/v1" : nodePath(node)}/pods/${segment(namespace)}/${segment(name)}`;
}
