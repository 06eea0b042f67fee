// The JSON patches that hand picked ports to a pod.

import type { PortPick } from "../core/pod/schema";
import { portVariable } from "../core/ports/claim";
import type { Claim } from "../core/values";
import { PICKED_ANNOTATION } from "../manifest/kubernetes/annotated-ports";
import { annotated, type KubePod } from "./pods";

export interface Operation {
  op: "add";
  path: string;
  value: unknown;
}

/** Undefined removes one. */
export function setAnnotations(
  object: KubePod,
  changes: Record<string, string | undefined>,
): Operation[] {
  const { annotations } = annotated(object, changes).metadata ?? {};
  if (JSON.stringify(annotations) === JSON.stringify(object.metadata?.annotations ?? {})) return [];
  if (!object.metadata) return [{ op: "add", path: "/metadata", value: { annotations } }];
  return [{ op: "add", path: "/metadata/annotations", value: annotations }];
}

/** The kubelet fills a pick's variable in from its annotation, which may come only with the binding. */
export function setVariables(
  { spec }: KubePod,
  picks: readonly PortPick[],
  fixed: readonly Claim[],
): Operation[] {
  const ours = new Map<string, object>([
    ...fixed.flatMap(({ name, hostPort }) =>
      name ? [[portVariable(name), { value: `${hostPort}` }] as const] : [],
    ),
    ...picks.map(
      ({ name }) =>
        [
          portVariable(name),
          {
            valueFrom: {
              fieldRef: {
                apiVersion: "v1",
                fieldPath: `metadata.annotations['${PICKED_ANNOTATION}${name}']`,
              },
            },
          },
        ] as const,
    ),
  ]);
  return (["initContainers", "containers"] as const).flatMap((list) =>
    (spec?.[list] ?? []).map(
      ({ env }, index): Operation => ({
        op: "add",
        path: `/spec/${list}/${index}/env`,
        // First, so that the container's own variables can refer to them.
        value: [
          ...Array.from(ours, ([name, source]) => ({ name, ...source })),
          ...(env ?? []).filter(({ name }) => !ours.has(name)),
        ],
      }),
    ),
  );
}
