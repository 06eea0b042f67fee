// Controllers: a pod template, and how many pods it makes.

import * as z from "zod";
import { at, type JsonObject, objectsIn } from "../../core/json";
import type { Location } from "../../core/location";
import type { Requirement, Toleration } from "../../core/pod/schema";
import { amountOf, type PodTemplate } from "../../core/pod/template";
import { requirementsOf } from "../../core/selectors";
import type { ReadContext } from "../context";
import { flag, labels, mapping, wholeNumber } from "../fields";
import { readIdentity, readTemplate, toRequirement } from "./pod";
import {
  ABOVE_POD_SPEC,
  metadataSchema,
  PORTS_ANNOTATION,
  podSchema,
  requirement,
} from "./pod-schema";

export const replicaCount = wholeNumber(0, 2 ** 31 - 1);

export const countOrPercent = z.union(
  [replicaCount, z.string().regex(/^\d{1,9}%$/)],
  "must be a whole number or a percentage",
);

const strategy = z.looseObject({
  type: z.string().nullish(),
  rollingUpdate: mapping(
    { maxSurge: countOrPercent.nullish(), maxUnavailable: countOrPercent.nullish() },
    ["maxSurge", "maxUnavailable"],
  ).nullish(),
});

const labelSelector = z.looseObject({
  matchLabels: labels.nullish(),
  matchExpressions: z.array(requirement).nullish(),
});

const specSchema = mapping(
  {
    template: podSchema,
    selector: z.unknown().optional(),
    replicas: replicaCount.nullish(),
    parallelism: replicaCount.nullish(),
    completions: replicaCount.nullish(),
    suspend: flag.nullish(),
    ordinals: z.looseObject({ start: replicaCount.nullish() }).nullish(),
    strategy: strategy.nullish(),
    updateStrategy: strategy.nullish(),
  },
  ["template", "replicas", "parallelism"],
  ABOVE_POD_SPEC,
);

type Spec = z.output<typeof specSchema>;

const headSchema = mapping(
  { metadata: metadataSchema, spec: z.unknown().optional() },
  ["metadata", "spec"],
  {
    ...ABOVE_POD_SPEC,
    replicas: "in spec",
  },
);

const cronSpecSchema = mapping(
  { jobTemplate: z.looseObject({ spec: z.unknown().optional() }) },
  ["jobTemplate"],
  ABOVE_POD_SPEC,
);

export function readWorkload(
  kind: string,
  value: JsonObject,
  where: Location,
  context: ReadContext,
): PodTemplate {
  const warnings: string[] = [];
  const head = where.parse(headSchema, value);
  if (head.metadata.annotations?.[PORTS_ANNOTATION] != null) {
    throw where
      .at("metadata", "annotations", PORTS_ANNOTATION)
      .invalid("has no effect here; it belongs in the pod template");
  }
  const cron = kind === "CronJob";
  const specLocation = cron ? where.at("spec", "jobTemplate", "spec") : where.at("spec");
  const written = cron
    ? where.at("spec").parse(cronSpecSchema, head.spec).jobTemplate.spec
    : head.spec;
  const spec = specLocation.parse(specSchema, written, warnings);
  const at = specLocation.at("template");
  const locations = { pod: where, spec: at.at("spec"), metadata: at.at("metadata") };
  const template = readTemplate(
    { metadata: spec.template.metadata ?? {}, spec: spec.template.spec },
    locations,
    warnings,
  );
  const replicas = replicasOf(kind, spec, value.status);
  if (kind === "DaemonSet") {
    template.demand.tolerations = [
      ...(template.demand.tolerations ?? []),
      ...daemonTolerations(spec),
    ];
  }
  return {
    ...template,
    ...readIdentity(head.metadata, where.at("metadata"), context),
    kind,
    replication: kind === "DaemonSet" ? "everyNode" : "spread",
    replicas,
    firstOrdinal: spec.ordinals?.start ?? 0,
    selector: selectorOf(kind, spec, specLocation.at("selector")),
    surgesFirst: surgesFirst(kind, spec, replicas),
  };
}

function replicasOf(kind: string, spec: Spec, status: unknown): number {
  if (kind === "DaemonSet") return 1;
  if (!kind.endsWith("Job")) return spec.replicas ?? 1;
  const over = objectsIn(at(status, "conditions")).some(
    (each) => (each.type === "Complete" || each.type === "Failed") && each.status === "True",
  );
  return over ? 0 : Math.min(spec.parallelism ?? 1, spec.completions ?? Number.POSITIVE_INFINITY);
}

function selectorOf(kind: string, spec: Spec, where: Location): Requirement[] {
  if (spec.selector == null) {
    // A Job's selector is generated; the others once defaulted to the template's labels.
    return kind.endsWith("Job") ? [] : requirementsOf(spec.template.metadata?.labels ?? {});
  }
  if (kind === "ReplicationController") return requirementsOf(where.parse(labels, spec.selector));
  const { matchLabels, matchExpressions } = where.parse(labelSelector, spec.selector);
  return [...requirementsOf(matchLabels ?? {}), ...(matchExpressions ?? []).map(toRequirement)];
}

/** A Deployment's default of 25% unavailable rounds down: to none, below four replicas. */
function surgesFirst(kind: string, spec: Spec, replicas: number): boolean {
  const { type, rollingUpdate } =
    (kind === "DaemonSet" ? spec.updateStrategy : spec.strategy) ?? {};
  if (type && type !== "RollingUpdate") return false;
  const amount = (value: number | string): number => amountOf(value, replicas, (exact) => exact);
  if (kind === "DaemonSet") return amount(rollingUpdate?.maxSurge ?? 0) > 0;
  return (
    kind === "Deployment" &&
    amount(rollingUpdate?.maxSurge ?? "25%") > 0 &&
    amount(rollingUpdate?.maxUnavailable ?? "25%") < 1
  );
}

/** The DaemonSet controller adds these. */
function daemonTolerations(spec: Spec): Toleration[] {
  const conditions = ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"];
  if (spec.template.spec.hostNetwork) conditions.push("network-unavailable");
  return conditions.map((condition) => ({
    key: `node.kubernetes.io/${condition}`,
    effect: "NoSchedule",
  }));
}
