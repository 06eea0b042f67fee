import * as z from "zod";
import { spend } from "../../core/budget";
import { StatusError } from "../../core/errors";
import type { JsonObject } from "../../core/json";
import { LIMITS } from "../../core/limits";
import type { Location } from "../../core/location";
import type { PodTemplate } from "../../core/pod/template";
import { quote } from "../../core/text";
import type { ReadContext } from "../context";
import { mapping, text } from "../fields";
import { replicaCount } from "../kubernetes/workloads";
import { interpolate, UNSET, type Variables } from "./interpolate";
import { descend, itemsOf, type Layer } from "./layers";
import { boundBy, hostNetworkWarning, type MappedPod, toPod } from "./mapped-pod";
import { asComposeNames, namespaceOf, podNameOf } from "./names";
import { defaultBinding } from "./networks";
import { type PortMapping, readPort, toLongSyntax } from "./ports";
import { type ProfiledService, tellOfProfiles } from "./profiles";
import { Project, type ProjectFiles } from "./project";
import { swarmPods } from "./swarm";

export interface ComposeOptions {
  /** The project's name where its files give none. */
  project?: string;
  /** A name that overrules theirs. */
  forcedName?: string;
  files?: ProjectFiles;
  variables?: Variables;
  profiles?: readonly string[];
  /** It is deployed with `docker stack deploy`. */
  swarm?: boolean;
}

const serviceKeys = mapping(
  {},
  ["ports", "network_mode", "deploy", "scale", "profiles", "extends"],
  { replicas: "under deploy" },
);
const deployKeys = mapping({}, ["replicas"], { ports: "in the service itself" });

/** Reads fields through the project's variables, and only the fields that it is asked for. */
class Fields {
  readonly warnings: string[] = [];
  unset: string[] = [];

  /** Fills in the variables that `layer` sees. */
  filler({ variables = () => undefined }: Layer): (written: string, where: Location) => string {
    return (written, where) =>
      interpolate(written, variables, where, (name) => this.unset.push(name));
  }

  value<T>(layer: Layer | undefined, schema: z.ZodType<T>): T | undefined {
    if (!layer) return undefined;
    const value =
      typeof layer.value === "string" ? this.filler(layer)(layer.value, layer.where) : layer.value;
    this.warnOfUnset(layer.where, "");
    return layer.where.parse(schema, value);
  }

  warnOfUnset(where: Location, consequence: string): void {
    const names = this.unset
      .splice(0)
      .slice(0, 5)
      .map((name) => name.slice(0, 80));
    if (names.length > 0)
      this.warnings.push(where.remark(`variable ${names.join(", ")} is not set${consequence}`));
  }
}

/** A project with its name, which its files also see as `COMPOSE_PROJECT_NAME`. */
export function openProject(
  documents: readonly Layer[],
  options: ComposeOptions,
  warn: ReadContext["warn"],
): [Project, name: string] {
  const top = new Fields();
  const written = options.forcedName ? undefined : descend(documents, "name").at(-1);
  const named =
    options.forcedName || top.value(written && { ...written, variables: options.variables }, text);
  for (const warning of top.warnings) if (written) warn(written.where, warning);
  const name = asComposeNames(named ?? "") || options.project || "";
  const variables: Variables = (variable) =>
    (variable === "COMPOSE_PROJECT_NAME" && name) || options.variables?.(variable);
  const project = new Project(documents, { ...options, variables }, (where, message) =>
    warn(where, message, { unread: "included file" }),
  );
  return [project, name];
}

export interface ComposeProject {
  services: PodTemplate[];
  /** As one file without variables or profiles, as far as it is read. */
  resolved: JsonObject;
  /** All that its services have. */
  profiles: string[];
}

export function readCompose(
  documents: readonly Layer[],
  options: ComposeOptions,
  context: ReadContext,
): ComposeProject {
  const [project, written] = openProject(documents, options, (...all) => context.warn(...all));
  const name = namespaceOf(written);
  const namespace = name || context.namespace;
  const podNames = new Set<string>();
  const resolved: [string, JsonObject][] = [];
  const read: ProfiledService[] = [];
  const services = Array.from(project.services).flatMap(([name, layers]) => {
    // Not that of a base, which other services may share.
    const { where } = layers.find(({ where }) => where.path.at(-1) === name) ?? layers[0] ?? {};
    if (!where) return [];
    const fields = new Fields();
    const service = { name, layers, where, ...readProfiles(layers, fields, options) };
    const stem = podNameOf(name, podNames);
    const [pods, asRead] = readService(service, stem, fields, project, options, context);
    read.push(service);
    resolved.push([name, asRead]);
    return pods.map((pod, index) => {
      const podName = index === 0 ? stem : podNameOf(`${name}-mesh`, podNames);
      const warnings = index === 0 ? fields.warnings : [];
      return { ...pod, warnings, kind: "Service", namespace, name: podName, podName };
    });
  });
  tellOfProfiles(read, context);
  return {
    services,
    resolved: { name, services: Object.fromEntries(resolved) },
    profiles: read.flatMap(({ profiles }) => profiles),
  };
}

function readProfiles(
  layers: readonly Layer[],
  fields: Fields,
  options: ComposeOptions,
): Pick<ProfiledService, "profiles" | "active"> {
  spend(50 * layers.length);
  for (const layer of layers) layer.where.parse(serviceKeys, layer.value);
  const profiles = itemsOf(descend(layers, "profiles")).map(
    (profile) => fields.value(profile, text) ?? "",
  );
  // With none chosen, Compose takes the one with the empty name.
  const chosen = options.profiles?.length ? options.profiles : [""];
  const active =
    profiles.length === 0 || chosen.some((each) => each === "*" || profiles.includes(each));
  return { profiles, active };
}

function readService(
  { layers, where, active }: ProfiledService,
  podName: string,
  fields: Fields,
  project: Project,
  options: ComposeOptions,
  context: ReadContext,
): [MappedPod[], resolved: JsonObject] {
  const live = active ? layers : [];
  const hostNetwork = isOnHostNetwork(live, fields);
  const written = readPorts(live, where, fields, project);
  if (hostNetwork) fields.warnings.push(hostNetworkWarning(where.at("network_mode"), written));
  const image = descend(layers, "image").at(-1)?.value;
  const container = { name: podName, image: typeof image === "string" && image ? image : podName };
  const deploy = descend(live, "deploy");
  for (const layer of deploy) layer.where.parse(deployKeys, layer.value);
  const isGlobal = fields.value(descend(deploy, "mode").at(-1), z.string()) === "global";
  const replicas = active ? (isGlobal ? 1 : readReplicas(layers, fields)) : 0;
  const placement = descend(deploy, "placement");
  if (options.swarm && active) {
    const constraints = itemsOf(descend(placement, "constraints")).map(
      (each) => fields.value(each, text) ?? "",
    );
    const service = { container, hostNetwork, replicas, isGlobal, constraints, where };
    return [swarmPods({ ...service, mappings: written }), {}];
  }
  for (const { where } of placement.slice(-1)) {
    const message =
      "Swarm placement is not judged, and all services are taken to share one host; name the file to portledger check, which judges it";
    context.warn(where, where.remark(message), { unread: "Swarm placement" });
  }
  const mappings = boundBy(written, hostNetwork);
  const resolved = {
    image: container.image,
    scale: replicas,
    network_mode: hostNetwork ? "host" : undefined,
    ports: mappings.map(toLongSyntax),
  };
  return [[{ ...toPod(container, mappings, hostNetwork, where), replicas }], resolved];
}

function isOnHostNetwork(service: readonly Layer[], fields: Fields): boolean {
  const network = descend(service, "network_mode").at(-1);
  const mode = fields.value(network, z.string()) ?? "";
  if (
    network &&
    /^(service|container):/.test(mode) &&
    itemsOf(descend(service, "ports")).length > 0
  )
    throw network.where.invalid(
      `shares the network of ${quote(mode)}, so Docker refuses its ports; publish them there`,
    );
  return mode === "host";
}

function readPorts(
  service: readonly Layer[],
  where: Location,
  fields: Fields,
  { networks }: Project,
): PortMapping[] {
  const entries = itemsOf(descend(service, "ports"));
  if (entries.length === 0) return [];
  if (entries.length > LIMITS.claimsPerPod) {
    throw where
      .at("ports")
      .invalid(`makes ${entries.length} claims; the limit is ${LIMITS.claimsPerPod}`);
  }
  const joined = descend(service, "networks").map(({ value }) => value);
  const binding =
    descend(service, "network_mode").length > 0
      ? undefined
      : defaultBinding(joined, (...path) => {
          spend(networks.length);
          return fields.value(path.reduce(descend, networks).at(-1), z.unknown());
        });
  return entries.map((entry) => {
    const { value, where: at } = entry;
    let port: PortMapping;
    try {
      port = readPort(value, at, fields.filler(entry));
    } catch (error) {
      if (error instanceof StatusError && fields.unset.length > 0) {
        const message = `variable ${quote(fields.unset[0])} is not set`;
        error.message += ` (${message})`;
        error.causes.push({ reason: UNSET, field: at.field, message });
      }
      throw error;
    }
    fields.warnOfUnset(at, port.published ? "" : ", so Compose would pick a random host port");
    return binding && port.unaddressed ? { ...port, hostIP: binding, unaddressed: false } : port;
  });
}

function readReplicas(service: readonly Layer[], fields: Fields): number {
  const deploy = descend(service, "deploy");
  const scaleLayer = descend(service, "scale").at(-1);
  const [scale, replicas] = [scaleLayer, descend(deploy, "replicas").at(-1)].map((layer) =>
    fields.value(layer, replicaCount),
  );
  if (scaleLayer && replicas !== undefined && scale !== replicas) {
    throw scaleLayer.where.invalid(`is ${scale}, but deploy.replicas is ${replicas}`);
  }
  return replicas ?? scale ?? 1;
}
