// What only a kept workload needs: how it rolls, and how long its replicas wait for a silent node.

import * as z from "zod";
import type { Policy } from "../../core/fleet/schema";
import { at, objectAt, objectsIn } from "../../core/json";
import { LIMITS } from "../../core/limits";
import { KEPT_KINDS, type PodTemplate } from "../../core/pod/template";
import { matchesLabels } from "../../core/selectors";
import { TIMINGS } from "../../core/timings";
import { flag, mapping } from "../fields";
import { kubeletObjection, respelled } from "../kubelet/objection";
import { orNothing } from "./annotated-ports";
import { countOrPercent, replicaCount } from "./workloads";

function strategy(
  ...types: ["RollingUpdate", Policy["strategy"]]
): z.ZodType<Strategy | null | undefined> {
  const amount = countOrPercent.nullish();
  const rollingUpdate = z.looseObject({ maxSurge: amount, maxUnavailable: amount }).nullish();
  return mapping({ type: z.enum(types).nullish(), rollingUpdate }, ["type", "rollingUpdate"], {
    maxSurge: "in rollingUpdate",
    maxUnavailable: "in rollingUpdate",
  }).nullish();
}

interface Strategy {
  type?: Policy["strategy"] | null;
  rollingUpdate?: Partial<Record<"maxSurge" | "maxUnavailable", number | string | null>> | null;
}

const fields = {
  strategy: strategy("RollingUpdate", "Recreate"),
  updateStrategy: strategy("RollingUpdate", "OnDelete"),
  minReadySeconds: replicaCount.nullish(),
  progressDeadlineSeconds: replicaCount.nullish(),
  paused: flag.nullish(),
};
const specSchema = mapping(fields, Object.keys(fields));

const DEFAULTS: Record<
  string,
  [key: "strategy" | "updateStrategy", maxSurge: number | string, maxUnavailable: number | string]
> = {
  Deployment: ["strategy", "25%", "25%"],
  DaemonSet: ["updateStrategy", 0, 1],
};

/** `written` is the workload's `spec`. */
export function readPolicy(template: PodTemplate, written: unknown): Policy {
  const { kind, replicas, selector = [], labels } = template;
  const where = template.where.at("spec");
  if (!KEPT_KINDS.includes(kind))
    throw template.where
      .at("kind")
      .invalid(
        `a ${kind} cannot be kept; these can: ${KEPT_KINDS.join(", ")}`,
        "FieldValueNotSupported",
      );
  if (!matchesLabels(selector, labels))
    throw where.at("selector").invalid("does not match the template's labels");
  where.requireWithin("replicas of one workload", replicas, LIMITS.replicasPerWorkload);
  const spec = where.parse(specSchema, written ?? {});
  const [key, surge = 0, unavailable = 0] = DEFAULTS[kind] ?? [];
  const stray = (["strategy", "updateStrategy"] as const).find(
    (each) => each !== key && spec[each]?.type,
  );
  if (stray)
    throw where.at(stray).invalid(`has no effect in a ${kind}${key ? `; it takes ${key}` : ""}`);
  const { type, rollingUpdate } = (key && spec[key]) ?? {};
  const policy = {
    replicas,
    strategy: type ?? (key ? "RollingUpdate" : "OnDelete"),
    maxSurge: rollingUpdate?.maxSurge ?? surge,
    maxUnavailable: rollingUpdate?.maxUnavailable ?? unavailable,
    minReadySeconds: spec.minReadySeconds ?? 0,
    progressDeadlineSeconds: spec.progressDeadlineSeconds ?? 600,
    paused: kind === "Deployment" && spec.paused === true,
  };
  const isZero = (amount: number | string): boolean => Number.parseInt(`${amount}`, 10) === 0;
  if (
    key &&
    policy.strategy === "RollingUpdate" &&
    isZero(policy.maxSurge) &&
    isZero(policy.maxUnavailable)
  )
    throw where
      .at(key, "rollingUpdate", "maxUnavailable")
      .invalid("may not be 0 when maxSurge is 0");
  return policy;
}

/** What Kubernetes refuses too, since the workload would not do what its author means. */
export function requireKeepable(template: PodTemplate, written: unknown): void {
  const { kind, selector = [], manifest } = template;
  const where = template.where.at("spec");
  if (selector.length === 0)
    throw where.at("selector").invalid("must select some label of the template");
  const podSpec = where.at("template", "spec");
  if ((manifest.spec.restartPolicy || "Always") !== "Always")
    throw podSpec
      .at("restartPolicy")
      .invalid(`must be Always in a ${kind}`, "FieldValueNotSupported");
  if (manifest.spec.activeDeadlineSeconds != null)
    throw podSpec.at("activeDeadlineSeconds").invalid(`is not allowed in a ${kind}`);
  const [key] = DEFAULTS[kind] ?? [];
  if (!key) return;
  const { type, rollingUpdate } = where.parse(specSchema, written ?? {})[key] ?? {};
  if (type === "Recreate" && rollingUpdate)
    throw where.at(key, "rollingUpdate").invalid("is not allowed with the type Recreate");
  for (const field of [
    "maxUnavailable",
    ...(kind === "DaemonSet" ? ["maxSurge" as const] : []),
  ] as const) {
    const amount = rollingUpdate?.[field];
    if (typeof amount === "string" && Number.parseInt(amount, 10) > 100)
      throw where.at(key, "rollingUpdate", field).invalid("must not be over 100%");
  }
}

/** The workload, with a warning if neither Kubernetes nor `apply --keep` would take it. */
export function withKeepWarning(template: PodTemplate, written: unknown): PodTemplate {
  const { kind, manifest, where, replicas } = template;
  if (!KEPT_KINDS.includes(kind) || written == null) return template;
  let fault: string | undefined;
  orNothing(
    () => {
      // Kubernetes has no limit on replicas.
      readPolicy({ ...template, replicas: Math.min(replicas, 1) }, written);
      requireKeepable(template, written);
      const objection = kubeletObjection({ ...manifest, spec: objectAt(respelled(manifest.spec)) });
      if (objection && !objection.includes("static pod"))
        fault = `${where.at("spec", "template").field}.${objection}`;
    },
    ({ causes: [cause] }) => {
      fault = `${cause?.field}: ${cause?.message}`;
    },
  );
  if (!fault) return template;
  const warning = `would be refused by Kubernetes and by apply --keep: ${fault}`;
  return { ...template, warnings: [...template.warnings, warning] };
}

/** In milliseconds. Undefined if the pod tolerates a silent node for ever. */
export function patienceOf({ manifest: { spec } }: PodTemplate): number | undefined {
  const own = objectsIn(spec.tolerations).filter(
    ({ key, effect }) =>
      (!key || key === "node.kubernetes.io/unreachable") && (!effect || effect === "NoExecute"),
  );
  if (own.length === 0) return TIMINGS.unreachable;
  const seconds = own.flatMap(({ tolerationSeconds }) =>
    typeof tolerationSeconds === "number" ? tolerationSeconds : [],
  );
  return seconds.length > 0
    ? 1000 *
        Math.max(
          0,
          seconds.reduce((a, b) => Math.min(a, b)),
        )
    : undefined;
}

const UNJUDGED = [
  "affinity.podAffinity",
  "affinity.podAntiAffinity",
  "affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution",
  "topologySpreadConstraints",
];

/** The workload, with a warning for each preference about its nodes that placement passes over. */
export function withUnjudged(template: PodTemplate): PodTemplate {
  const isSet = (path: string): boolean =>
    Object.keys(at(template.manifest.spec, ...path.split(".")) ?? {}).length > 0;
  const more = UNJUDGED.filter(isSet).map(
    (path) => `${path}: placement does not judge it, so it has no effect`,
  );
  return { ...template, warnings: [...template.warnings, ...more] };
}
