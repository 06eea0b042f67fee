// Tells formats apart by their content, and hands each document to its reader.

import {
  CONFIG_KINDS,
  type ConfigKind,
  type ConfigSpec,
  describeConfig,
  isConfigKind,
} from "../core/config/schema";
import { StatusError } from "../core/errors";
import { canonicalJson, isObject, type JsonObject, own } from "../core/json";
import { type Document, Location } from "../core/location";
import type { NodeSettings } from "../core/node";
import { isFinished } from "../core/pod/record";
import type { PodTemplate } from "../core/pod/template";
import type { NodePorts } from "../core/ports/node-ports";
import { abridge, quote } from "../core/text";
import { type ComposeOptions, readCompose } from "./compose/compose";
import type { Layer } from "./compose/layers";
import { layersOf } from "./compose/project";
import { readContainerVm, readWrapper } from "./container-vm";
import { type ReadContext, type Remark, warningsIn } from "./context";
import { isNearMiss } from "./fields";
import { isCompose, isStray, projectsIn } from "./formats";
import { isGameServer, readGameServer } from "./kubernetes/agones";
import { readConfig } from "./kubernetes/config";
import { readCustomResource } from "./kubernetes/custom-resource";
import { readNode } from "./kubernetes/node";
import { readPod } from "./kubernetes/pod";
import { withKeepWarning } from "./kubernetes/policy";
import { readPortClaim } from "./kubernetes/port-claim";
import { noteRelease } from "./kubernetes/releases";
import { readNodePorts } from "./kubernetes/service";
import { readWorkload } from "./kubernetes/workloads";
import { requireDistinct, withKindsApart } from "./names";

export interface Source {
  documents: readonly Document[];
  compose?: ComposeOptions;
  /** Found in a folder, where YAML that is no manifest is to be expected. */
  discovered?: boolean;
}

export interface ReadOptions {
  namespace?: string;
  /** For a check: Nodes are read, and a running pod may share a name with its new version. */
  facts?: boolean;
  /** Nodes are read. */
  assumeNodes?: boolean;
  /** ConfigMaps and Secrets are read. */
  configs?: boolean;
  allowEmpty?: boolean;
}

export interface Manifests {
  templates: PodTemplate[];
  nodes: NodeSettings[];
  /** The same as they were written, by name. */
  nodeDocuments: Map<string, JsonObject>;
  /** Each with its document. */
  configs: [ConfigSpec, JsonObject][];
  /** The documents that have a kind which is not read. */
  skipped: { kind: string; where: Location }[];
  /** Their kinds, fit for a message. */
  skippedKinds: string[];
  /** Only in a check. */
  services: NodePorts[];
  remarks: Remark[];
  /** Those remarks that are no notes, as text. */
  warnings: string[];
  /** The Compose profiles that any service has. */
  profiles: string[];
  /** The workloads to send on, whole: the service reads them as they were read here. */
  documents: JsonObject[];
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

export function readManifests(sources: readonly Source[], options: ReadOptions = {}): Manifests {
  const reader = new Reader(options);
  for (const source of sources) reader.readSource(source);
  const { templates, nodes, services, configs, remarks } = reader;
  if (templates.length + nodes.size + services.length + configs.size === 0 && !options.allowEmpty)
    throw noWorkload([...reader.skippedKinds], remarks, reader.facts);
  requireDistinct(templates, reader.facts);
  return {
    templates: withKindsApart(templates, reader.facts),
    nodes: [...nodes.values()],
    nodeDocuments: reader.nodeDocuments,
    configs: [...configs.values()],
    skipped: reader.skipped,
    skippedKinds: [...reader.skippedKinds],
    services,
    remarks,
    warnings: warningsIn(remarks),
    profiles: [...reader.profiles],
    documents: reader.documents,
  };
}

export function noWorkload(
  skippedKinds: readonly string[],
  remarks: readonly Remark[],
  facts: boolean,
): StatusError {
  const partial = remarks.some(({ unread }) => unread);
  const seen =
    skippedKinds.length > 0
      ? `only ${abridge(skippedKinds, 20)}`
      : partial
        ? "none that can be read"
        : "it is empty";
  const message = abridge(
    [
      `the input has no workload${facts ? " or node" : ""}: ${seen}`,
      ...(partial ? warningsIn(remarks) : []),
    ],
    4,
    "; ",
  );
  return new StatusError("Invalid", message, [
    { reason: "FieldValueNotSupported", field: "kind", message },
  ]);
}

class Reader implements ReadContext {
  readonly templates: PodTemplate[] = [];
  readonly nodes = new Map<string | undefined, NodeSettings>();
  readonly nodeDocuments = new Map<string, JsonObject>();
  readonly configs = new Map<string, [ConfigSpec, JsonObject]>();
  readonly skipped: Manifests["skipped"] = [];
  readonly skippedKinds = new Set<string>();
  readonly remarks: Remark[] = [];
  readonly profiles = new Set<string>();
  readonly documents: JsonObject[] = [];
  readonly services: NodePorts[] = [];
  readonly namespace: string;
  readonly facts: boolean;

  constructor(private readonly options: ReadOptions) {
    this.namespace = options.namespace ?? "default";
    this.facts = options.facts ?? false;
  }

  warn(where: Location, message: string, more?: Partial<Remark>): void {
    this.remarks.push({ ...more, where, message });
  }

  readSource(source: Source): void {
    const projects = projectsIn(source);
    const layers = new Set([...projects.values()].flat());
    for (const document of source.documents) {
      const project = projects.get(document);
      if (project) this.addProject(layersOf(project), source);
      if (layers.has(document)) continue;
      this.read(document.value, new Location(document), source);
      const line =
        isObject(document.value) && document.value.kind ? document.shadowedLine?.() : undefined;
      if (line)
        this.warn(
          new Location({ ...document, lineOf: () => line }),
          `a later << repeats the key on line ${line}; kubectl takes the merged value, and Portledger the written one, so put << first`,
        );
    }
  }

  private addProject(layers: Layer[], { compose = {} }: Source): void {
    const { services, resolved, profiles } = readCompose(layers, compose, this);
    for (const service of services) this.templates.push(service);
    for (const profile of profiles) this.profiles.add(profile);
    this.documents.push(resolved);
  }

  private read(value: unknown, where: Location, source: Source, impliedKind?: string): void {
    if (Array.isArray(value)) {
      for (const [index, item] of value.entries())
        this.read(item, where.at(index), source, impliedKind);
    } else if (!isObject(value)) {
      if (!source.discovered) throw where.invalid(`must be a manifest, not ${quote(value)}`);
    } else if (source.discovered && isStray(value)) {
      if (typeof value.kind === "string") this.skip(value.kind, about(value.kind, value, where));
      else this.skippedKinds.add("(no kind)");
    } else if (
      typeof (value.kind ?? impliedKind) === "string" &&
      value.kind !== "ContainerManifest"
    ) {
      this.readKind(`${value.kind ?? impliedKind}`, value, where, source);
    } else if ("containers" in value && "version" in value) {
      this.templates.push(readContainerVm(value, where, this));
      this.documents.push(value);
    } else if (isCompose(value, source.discovered)) {
      this.addProject([{ value, where }], source);
    } else {
      this.readUnknown(value, where);
    }
  }

  private readKind(kind: string, value: JsonObject, at: Location, source: Source): void {
    const where = about(kind, value, at);
    const group = /^([^/]*)\//.exec(
      typeof value.apiVersion === "string" ? value.apiVersion : "",
    )?.[1];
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
      const listed = { ...source, discovered: false };
      this.read(value.items ?? [], at.at("items"), listed, itemKind || undefined);
    } else if (isConfigKind(kind) && !group && this.options.configs) {
      this.addConfig(kind, value, where);
    } else if (!Object.hasOwn(GROUPS, kind) || !inGroup(kind)) {
      const configKinds = this.options.configs && !group ? CONFIG_KINDS : [];
      const meant = [...Object.keys(GROUPS), ...configKinds].find(
        (known) => inGroup(known) && isNearMiss(kind, known),
      );
      const likely = (known: string): boolean =>
        known.length > 4 ||
        known.toLowerCase() === kind.toLowerCase() ||
        hasKey(value, /^containers$/);
      if (meant && likely(meant))
        throw where
          .at("kind")
          .invalid(`${quote(kind)} is not a known kind; did you mean ${meant}?`);
      this.readOther(kind, group, value, where);
    } else if (kind === "Node") {
      this.addNode(value, where);
    } else {
      const template = readByKind(kind, value, where, this);
      this.templates.push(this.facts ? withKeepWarning(template, value.spec) : template);
      // A pod's status counts only once it has ended, and may be larger than the pod.
      const ignored = kind === "Pod" && !isFinished(template.phase);
      this.documents.push({ ...value, kind, ...(ignored && { status: undefined }) });
    }
  }

  private readOther(
    kind: string,
    group: string | undefined,
    value: JsonObject,
    where: Location,
  ): void {
    const service = kind === "Service" && !group && this.facts && readNodePorts(value, where, this);
    if (service) this.services.push(service);
    if (this.facts && noteRelease(kind, group, value, where, this)) {
      this.skip(kind, where);
      return;
    }
    const read = this.facts && isGameServer(kind, group) ? readGameServer : readCustomResource;
    const template = read(kind, value, where, this);
    if (template) {
      this.templates.push(template);
      this.documents.push({ ...value, kind, status: undefined });
    } else {
      this.skip(kind, where);
    }
  }

  private addConfig(kind: ConfigKind, value: JsonObject, where: Location): void {
    const config = readConfig(kind, value, where, this.namespace);
    const key = describeConfig(config);
    // Folders often repeat one that several of their apps share.
    const [earlier = config] = this.configs.get(key) ?? [];
    if (canonicalJson(earlier) !== canonicalJson(config))
      throw where.at("metadata", "name").repeats(`${key}, with other content`);
    this.configs.set(key, [config, { ...value, kind }]);
  }

  private addNode(value: JsonObject, where: Location): void {
    if (!this.facts && !this.options.assumeNodes) {
      this.skippedKinds.add("Node");
      this.warn(where, "skipped; a node is set with PUT /v1/nodes/{node}");
      return;
    }
    const { settings } = readNode(value, where);
    if (this.nodes.has(settings.name))
      throw where.at("metadata", "name").invalid("is described twice", "FieldValueDuplicate");
    this.nodes.set(settings.name, settings);
    this.nodeDocuments.set(settings.name ?? "", { ...value, kind: "Node" });
  }

  private readUnknown(value: JsonObject, where: Location): void {
    for (const known of ["kind", "services"]) {
      const misspelt = Object.keys(value).find((key) => key !== known && isNearMiss(key, known));
      if (misspelt) {
        throw where.at(misspelt).invalid(`is not a known key; did you mean ${known}?`);
      }
    }

    if ("containers" in value)
      throw where
        .at("version")
        .invalid("is required in a ContainerVM manifest", "FieldValueRequired");
    const message =
      "is required, unless this is a Compose file (services) or a ContainerVM manifest (version, containers)";
    throw where.at("kind").invalid(message, "FieldValueRequired");
  }

  private skip(kind: string, where: Location): void {
    this.skippedKinds.add(/^[\w ()]{1,80}$/.test(kind) ? kind : quote(kind));
    this.skipped.push({ kind, where });
  }
}

function about(kind: string, value: JsonObject, where: Location): Location {
  const name = isObject(value.metadata) ? value.metadata.name : value.id;
  return where.about(kind.slice(0, 80).replace(/\W/g, "?"), name);
}

function readByKind(
  kind: string,
  value: JsonObject,
  where: Location,
  context: ReadContext,
): PodTemplate {
  if (kind === "PortClaim") return readPortClaim(value, where, context);
  if ("desiredState" in value && (kind === "Pod" || kind === "ReplicationController")) {
    return readWrapper(kind, value, where, context);
  }
  return kind === "Pod"
    ? readPod(value, where, context)
    : readWorkload(kind, value, where, context);
}

function hasKey(value: unknown, pattern: RegExp): boolean {
  if (typeof value !== "object" || value === null) return false;
  return Object.entries(value).some(([key, child]) => pattern.test(key) || hasKey(child, pattern));
}

/** A workload with no replicas has no result to carry its warnings. */
/** What a verdict does not cover. */
export function unjudgedIn({ remarks }: Manifests): string[] | undefined {
  const all = remarks.flatMap(({ unread, label }) =>
    unread ? `${unread}${label ? `: ${label}` : ""}` : [],
  );
  return all.length > 0 ? all.slice(0, 1_000) : undefined;
}

export function warningsOf({ warnings, templates }: Manifests): string[] {
  const idle = templates.filter(({ replicas }) => replicas === 0);
  return [
    ...warnings,
    ...idle.flatMap(({ where, warnings }) =>
      warnings.map((each) => `${where.describe(false)}: ${each}`),
    ),
  ];
}
