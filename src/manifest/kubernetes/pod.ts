import { canonicalJson, isObject, type JsonObject } from "../../core/json";
import type { Preconditions } from "../../core/ledger/pod-commands";
import { LIMITS } from "../../core/limits";
import type { Location } from "../../core/location";
import { DEFAULT_POOL } from "../../core/node";
import { without } from "../../core/pick-fields";
import { claimCount, impliedPorts } from "../../core/pod/demand";
import type { Demand, Requirement } from "../../core/pod/schema";
import type { PodTemplate } from "../../core/pod/template";
import { requirementsOf } from "../../core/selectors";
import { byteLength } from "../../core/text";
import type { Claim } from "../../core/values";
import type { ReadContext } from "../context";
import { readContainerPorts } from "./container-ports";
import {
  KIND_ANNOTATION,
  type Metadata,
  PORTS_ANNOTATION,
  type PodSpec,
  podSchema,
} from "./pod-schema";
import { fixedClaims, type PortRequest, parseAnnotation, readPortRequests } from "./port-requests";
import { readResources, runningStatusSchema } from "./resources";

/** What the ledger adds when it serves a pod: field names, uid and times; and each variable. */
const SERVED_OVERHEAD_BYTES = 100;
const VARIABLE_BYTES = 120;

export function readPod(value: unknown, where: Location, context: ReadContext): PodTemplate {
  const warnings: string[] = [];
  const { metadata, spec, status, ...others } = where.parse(podSchema, value, warnings);
  const rest = without(others, "apiVersion kind");
  const phase = isObject(status) && typeof status.phase === "string" ? status.phase : undefined;
  const running = context.facts && phase === "Running" ? status : undefined;
  const locations = { pod: where, spec: where.at("spec"), metadata: where.at("metadata") };
  return {
    ...readTemplate({ rest, metadata: metadata ?? {}, spec, running }, locations, warnings),
    ...readIdentity(metadata ?? {}, locations.metadata, context),
    kind: "Pod",
    phase,
    status,
  };
}

type Identity = Preconditions &
  Pick<
    PodTemplate,
    "namespace" | "name" | "podName" | "generateName" | "createdAt" | "controller"
  > &
  Pick<PodTemplate, "isHook">;

export function readIdentity(metadata: Metadata, where: Location, context: ReadContext): Identity {
  const name = metadata.name || metadata.generateName;
  if (!name)
    throw where
      .at("name")
      .invalid("is required, unless there is a generateName", "FieldValueRequired");
  const controller = metadata.ownerReferences?.find((owner) => owner.controller);
  return {
    namespace: metadata.namespace || context.namespace,
    name,
    podName: name,
    generateName: !metadata.name,
    createdAt: metadata.creationTimestamp ? Date.parse(metadata.creationTimestamp) : undefined,
    controller: controller && { kind: controller.kind, name: controller.name },
    ...(metadata.annotations?.["helm.sh/hook"] != null && { isHook: true }),
    ...preconditionsOf(metadata),
  };
}

export function preconditionsOf(metadata: Pick<Metadata, keyof Preconditions>): Preconditions {
  const { uid, resourceVersion } = metadata;
  return { uid: uid || undefined, resourceVersion: `${resourceVersion ?? ""}` || undefined };
}

const LEDGER_METADATA =
  "name namespace uid resourceVersion creationTimestamp deletionTimestamp deletionGracePeriodSeconds";

export function withoutLedgerMetadata(metadata: JsonObject): JsonObject {
  return without(metadata, LEDGER_METADATA);
}

interface Template {
  rest?: JsonObject;
  metadata: Metadata;
  spec: PodSpec;
  /** The status of a pod that is known to run. */
  running?: unknown;
}

interface TemplateLocations {
  pod: Location;
  spec: Location;
  metadata: Location;
  /** Where the port requests were written, if not in the annotation. */
  requests?: Location;
}

/** Everything about a validated pod but who it is. Every format ends up here. */
export function readTemplate(
  { rest, metadata, spec, running }: Template,
  locations: TemplateLocations,
  warnings: string[],
): Omit<PodTemplate, keyof Identity | "kind"> {
  const standsFor = metadata.annotations?.[KIND_ANNOTATION];
  if (spec.containers.length === 0 && standsFor !== "PortClaim") {
    throw locations.spec.at("containers").invalid("must list a container", "FieldValueRequired");
  }
  const requests = requestsOf(metadata, locations);
  const claimLocations = [
    ...readContainerPorts(spec, requests, locations.spec, warnings),
    ...requests.flatMap(fixedClaims),
  ];
  const picks = requests.filter(({ hostPort }) => hostPort === undefined);
  const status = running
    ? locations.pod.at("status").parse(runningStatusSchema, running)
    : undefined;
  const unwritten = claimLocations.filter(({ where }) => where.path.at(-1) === "containerPort");
  const demand: Demand = {
    claims: distinct(claimLocations.map(({ claim }) => claim)),
    implied: impliedPorts(unwritten.map(({ claim }) => claim)),
    picks: picks.map(({ hostPort: _none, where: _where, ...pick }) => pick),
    requests: requests.length > 0 ? requests.map(({ name }) => name) : undefined,
    resources: {
      ...readResources(spec, locations.spec, status),
      ...(standsFor !== "PortClaim" && { pods: "1" }),
    },
    ...schedulingOf(spec),
  };
  const claims = claimCount(demand);
  if (claims > LIMITS.claimsPerPod)
    throw locations.spec.invalid(`makes ${claims} claims; the limit is ${LIMITS.claimsPerPod}`);
  if (spec.hostNetwork && claims === 0) {
    warnings.push(
      locations.spec
        .at("hostNetwork")
        .remark("no port is declared, so whatever the pod binds is not guarded"),
    );
  }

  const manifest = { ...rest, metadata: withoutLedgerMetadata(metadata), spec };
  const containers = spec.containers.length + (spec.initContainers?.length ?? 0);
  const bytes =
    byteLength(JSON.stringify(manifest)) +
    SERVED_OVERHEAD_BYTES +
    VARIABLE_BYTES * requests.length * containers;
  locations.pod.requireWithin("bytes in one pod", bytes, LIMITS.podBytes);
  const pools = picks.flatMap(({ pool, where }) =>
    typeof pool === "string" && pool !== DEFAULT_POOL ? { pool, where: where.at("pool") } : [],
  );
  return {
    labels: metadata.labels ?? {},
    demand,
    pools,
    replication: "none",
    replicas: 1,
    warnings,
    manifest,
    bytes,
    served: !standsFor,
    where: locations.pod,
    claimLocations,
  };
}

function requestsOf({ annotations }: Metadata, locations: TemplateLocations): PortRequest[] {
  const written = annotations?.[PORTS_ANNOTATION];
  if (!annotations || written == null) return [];
  const where = locations.requests ?? locations.metadata.at("annotations", PORTS_ANNOTATION);
  const requests = readPortRequests(parseAnnotation(written, where), where);
  // A kubelet takes only text for an annotation.
  if (typeof written !== "string") annotations[PORTS_ANNOTATION] = canonicalJson(written);
  return requests;
}

/** A sidecar may repeat a container's port. Named claims stay: their names are looked up. */
function distinct(claims: Claim[]): Claim[] {
  return claims.length < 2
    ? claims
    : [...new Map(claims.map((claim) => [JSON.stringify(claim), claim])).values()];
}

export function toRequirement({
  key,
  operator,
  values,
}: Omit<Requirement, "values"> & { values?: string[] | null }): Requirement {
  return { key, operator, values: values ?? [] };
}

type SchedulingField = "nodeName" | "nodeSelector" | "tolerations";
export type WrittenScheduling = Pick<PodSpec, SchedulingField | "affinity">;
export type Scheduling = Pick<Demand, SchedulingField | "nodeTerms">;

export function schedulingOf(spec: WrittenScheduling): Scheduling {
  const nodeSelector = requirementsOf(spec.nodeSelector ?? {});
  const terms =
    spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  return {
    nodeName: spec.nodeName || undefined,
    nodeSelector: nodeSelector.length > 0 ? nodeSelector : undefined,
    nodeTerms: terms
      ?.map((term) => ({
        labels: (term.matchExpressions ?? []).map(toRequirement),
        fields: (term.matchFields ?? []).map(toRequirement),
      }))
      // An empty term matches no node.
      .filter(({ labels, fields }) => labels.length + fields.length > 0),
    tolerations: spec.tolerations?.map(({ key, operator, value, effect }) => ({
      key: key ?? "",
      value: operator === "Exists" ? undefined : (value ?? ""),
      effect: effect ?? "",
    })),
  };
}
