// Tells formats apart by their content, and hands each document to its reader.

import { StatusError } from "../core/errors";
import { isObject, type JsonObject, own } from "../core/json";
import { type Document, Location } from "../core/location";
import type { NodeSettings } from "../core/node";
import { isFinished, keyOf } from "../core/pod/record";
import type { Workload } from "../core/pod/workload";
import { suffixed } from "../core/pod/workload";
import { abridge, quote } from "../core/text";
import { type ComposeOptions, readCompose } from "./compose/compose";
import { readContainerVm, readWrapper } from "./container-vm";
import type { ReadContext } from "./context";
import { isNearMiss } from "./fields";
import { readNode } from "./kubernetes/node";
import { readPod } from "./kubernetes/pod";
import { readPortClaim } from "./kubernetes/port-claim";
import { readWorkload } from "./kubernetes/workloads";

export interface Source {
  documents: readonly Document[];
  compose?: ComposeOptions & { overrides?: readonly Document[] };
  /** Found in a folder, where YAML that is no manifest is to be expected. */
  discovered?: boolean;
}

export interface ReadOptions {
  namespace?: string;
  /** For a check: Nodes are read, and a running pod may share a name with its new version. */
  facts?: boolean;
  /** Nodes are read. */
  assumeNodes?: boolean;
  allowEmpty?: boolean;
}

export interface Manifests {
  workloads: Workload[];
  nodes: NodeSettings[];
  warnings: string[];
}

/** The API groups in which each kind is the one we know; others reuse names such as `Job`. */
const GROUPS: Record<string, readonly string[] | undefined> = {
  Pod: [""],
  Node: [""],
  ReplicationController: [""],
  Deployment: ["apps", "extensions"],
  ReplicaSet: ["apps", "extensions"],
  DaemonSet: ["apps", "extensions"],
  StatefulSet: ["apps"],
  Job: ["batch", "extensions"],
  CronJob: ["batch"],
  PortClaim: undefined,
};

const MOST_WARNINGS = 200;

export function readManifests(sources: readonly Source[], options: ReadOptions = {}): Manifests {
  const reader = new Reader(
    {
      namespace: options.namespace ?? "default",
      facts: options.facts ?? false,
      warnings: [],
    },
    options.facts || options.assumeNodes,
  );
  for (const source of sources) {
    for (const document of source.documents)
      reader.read(document.value, new Location(document), source);
  }
  const { workloads, nodes, skipped, context } = reader;
  if (workloads.length + nodes.size === 0 && !options.allowEmpty) {
    const seen = skipped.size > 0 ? `only ${abridge([...skipped], 20)}` : "it is empty";
    const message = `the input has no workload${options.facts ? " or node" : ""}: ${seen}`;
    throw new StatusError("Invalid", message, [
      { reason: "FieldValueNotSupported", field: "kind", message },
    ]);
  }
  const more = context.warnings.splice(MOST_WARNINGS).length;
  if (more > 0) context.warnings.push(`and ${more} more warnings`);
  return {
    workloads: withDistinctNames(workloads, context.facts),
    nodes: [...nodes.values()],
    warnings: context.warnings,
  };
}

class Reader {
  readonly workloads: Workload[] = [];
  readonly nodes = new Map<string | undefined, NodeSettings>();
  readonly skipped = new Set<string>();

  constructor(
    readonly context: ReadContext,
    private readonly readsNodes = false,
  ) {}

  read(value: unknown, where: Location, source: Source, impliedKind?: string): void {
    if (Array.isArray(value)) {
      for (const [index, item] of value.entries())
        this.read(item, where.at(index), source, impliedKind);
    } else if (!isObject(value)) {
      if (!source.discovered) throw where.invalid(`must be a manifest, not ${quote(value)}`);
    } else if (
      typeof (value.kind ?? impliedKind) === "string" &&
      value.kind !== "ContainerManifest"
    ) {
      this.readKind(`${value.kind ?? impliedKind}`, value, where, source);
    } else if ("containers" in value && "version" in value) {
      this.workloads.push(readContainerVm(value, where, this.context));
    } else if (isCompose(value, source.discovered)) {
      const overrides = (source.compose?.overrides ?? []).map((each) => ({
        value: each.value,
        where: new Location(each),
      }));
      for (const service of readCompose(
        [{ value, where }, ...overrides],
        source.compose ?? {},
        this.context,
      )) {
        this.workloads.push(service);
      }
    } else {
      this.readUnknown(value, where, source);
    }
  }

  private readKind(kind: string, value: JsonObject, at: Location, source: Source): void {
    const where = at.about(
      kind.slice(0, 80).replace(/\W/g, "?"),
      isObject(value.metadata) ? value.metadata.name : value.id,
    );
    const group =
      typeof value.apiVersion === "string" && value.apiVersion.includes("/")
        ? value.apiVersion.split("/")[0]
        : undefined;
    const inGroup = (known: string): boolean =>
      group === undefined || (own(GROUPS, known)?.includes(group) ?? true) || !group.includes(".");
    const itemKind = kind.replace(/List$/, "");
    if (
      itemKind !== kind &&
      (Array.isArray(value.items) || itemKind === "" || Object.hasOwn(GROUPS, itemKind))
    ) {
      // Go writes an empty list as null, but a list with no `items` at all has lost them.
      if (!Array.isArray(value.items) && value.items !== null)
        throw where.at("items").invalid("must be a list", "FieldValueRequired");
      this.read(
        value.items ?? [],
        at.at("items"),
        { ...source, discovered: false },
        itemKind || undefined,
      );
    } else if (!Object.hasOwn(GROUPS, kind) || !inGroup(kind)) {
      const meant = Object.keys(GROUPS).find((known) => inGroup(known) && isNearMiss(kind, known));
      if (
        meant &&
        (meant.length > 4 ||
          hasKey(value, /^containers$/) ||
          meant.toLowerCase() === kind.toLowerCase())
      ) {
        throw where
          .at("kind")
          .invalid(`${quote(kind)} is not a known kind; did you mean ${meant}?`);
      }
      this.skip(kind, value, where);
    } else if (kind === "Node") {
      this.addNode(value, where);
    } else {
      this.workloads.push(readByKind(kind, value, where, this.context));
    }
  }

  private addNode(value: JsonObject, where: Location): void {
    if (!this.readsNodes) {
      this.skipped.add("Node");
      this.context.warnings.push(
        `${where.describe(false)}: skipped; a node is set with PUT /v1/nodes/{node}`,
      );
      return;
    }
    const { settings } = readNode(value, where);
    if (this.nodes.has(settings.name))
      throw where.at("metadata", "name").invalid("is described twice", "FieldValueDuplicate");
    this.nodes.set(settings.name, settings);
  }

  private readUnknown(value: JsonObject, where: Location, source: Source): void {
    for (const known of ["kind", "services"]) {
      const misspelt = Object.keys(value).find((key) => key !== known && isNearMiss(key, known));
      // Helm values have `service`.
      if (misspelt && (!source.discovered || misspelt.toLowerCase() === known)) {
        throw where.at(misspelt).invalid(`is not a known key; did you mean ${known}?`);
      }
    }
    if (source.discovered && !(value.apiVersion && value.spec)) {
      this.skip("(no kind)", value, where);
      return;
    }
    if ("containers" in value)
      throw where
        .at("version")
        .invalid("is required in a ContainerVM manifest", "FieldValueRequired");
    const message =
      "is required, unless this is a Compose file (services) or a ContainerVM manifest (version, containers)";
    throw where.at("kind").invalid(message, "FieldValueRequired");
  }

  private skip(kind: string, value: JsonObject, where: Location): void {
    this.skipped.add(/^[\w ()]{1,80}$/.test(kind) ? kind : quote(kind));
    // A definition only describes the field.
    if (kind === "CustomResourceDefinition" || !/hostport/i.test(JSON.stringify(value))) return;
    this.context.warnings.push(
      `${where.describe(false)}: mentions hostPort, but is of a kind that is not read, so its ports are not checked`,
    );
  }
}

function readByKind(
  kind: string,
  value: JsonObject,
  where: Location,
  context: ReadContext,
): Workload {
  if (kind === "PortClaim") return readPortClaim(value, where, context);
  if ("desiredState" in value && (kind === "Pod" || kind === "ReplicationController")) {
    return readWrapper(kind, value, where, context);
  }
  return kind === "Pod"
    ? readPod(value, where, context)
    : readWorkload(kind, value, where, context);
}

/** CI pipelines and Helm values have `services` too, so a file that was only found must look the part. */
function isCompose(value: JsonObject, discovered = false): boolean {
  if (!discovered) return "services" in value || "include" in value;
  const services = isObject(value.services) ? Object.values(value.services) : [];
  return services.some(
    (service) =>
      isObject(service) &&
      (typeof service.image === "string" ||
        "build" in service ||
        "extends" in service ||
        Array.isArray(service.ports)),
  );
}

function hasKey(value: unknown, pattern: RegExp): boolean {
  if (typeof value !== "object" || value === null) return false;
  return Object.entries(value).some(([key, child]) => pattern.test(key) || hasKey(child, pattern));
}

/** Refuses one name twice, but lets a Deployment and a DaemonSet share one, as Kubernetes does. */
function withDistinctNames(workloads: Workload[], facts: boolean): Workload[] {
  const seen = new Map<string, Workload>();
  const kindsByName = new Map<string, Set<string>>();
  for (const workload of workloads) {
    if (workload.generateName || (facts && isFinished(workload.phase))) continue;
    const kind = workload.replication === "none" ? "Pod" : workload.kind;
    const key = `${facts && workload.phase === "Running" ? "running " : ""}${kind} ${keyOf(workload)}`;
    const earlier = seen.get(key);
    if (earlier) throw repeatedName(workload, keyOf(workload), earlier);
    seen.set(key, workload);
    kindsByName.set(
      keyOf(workload),
      (kindsByName.get(keyOf(workload)) ?? new Set<string>()).add(kind),
    );
  }
  return workloads.map((workload) =>
    workload.replication !== "none" && (kindsByName.get(keyOf(workload))?.size ?? 0) > 1
      ? { ...workload, podName: suffixed(workload.name, workload.kind.toLowerCase()) }
      : workload,
  );
}

export function repeatedName(workload: Workload, name: string, earlier: Workload): StatusError {
  const where =
    workload.replication === "compose" ? workload.where : workload.where.at("metadata", "name");
  return where.invalid(
    `${name} is already in the input, at ${earlier.where.describe()}`,
    "FieldValueDuplicate",
  );
}

/** A workload with no replicas has no result to carry its warnings. */
export function warningsOf({ warnings, workloads }: Manifests): string[] {
  const idle = workloads.filter(({ replicas }) => replicas === 0);
  return [
    ...warnings,
    ...idle.flatMap(({ where, warnings }) =>
      warnings.map((each) => `${where.describe(false)}: ${each}`),
    ),
  ];
}
