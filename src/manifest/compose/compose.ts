import * as z from "zod";
import { spend } from "../../core/budget";
import { StatusError } from "../../core/errors";
import type { JsonObject } from "../../core/json";
import { LIMITS } from "../../core/limits";
import type { Location } from "../../core/location";
import { impliedPorts } from "../../core/pod/demand";
import type { PodTemplate } from "../../core/pod/template";
import { ANY_ADDRESS, describeRange, widthOf } from "../../core/ports/claim";
import { quote } from "../../core/text";
import type { ReadContext } from "../context";
import { mapping, text } from "../fields";
import { readTemplate } from "../kubernetes/pod";
import {
  type ContainerPort,
  KIND_ANNOTATION,
  type Metadata,
  PORTS_ANNOTATION,
} from "../kubernetes/pod-schema";
import { replicaCount } from "../kubernetes/workloads";
import { interpolate, type Variables } from "./interpolate";
import { descend, itemsOf, type Layer } from "./layers";
import { asComposeNames, namespaceOf, podNameOf } from "./names";
import {
  isPick,
  type PortMapping,
  readPort,
  requireApart,
  toLongSyntax,
  withoutRepeats,
} from "./ports";
import { Project, type ProjectFiles } from "./project";

export interface ComposeOptions {
  /** The project's name where its files give none. */
  project?: string;
  /** A name that overrules theirs. */
  forcedName?: string;
  files?: ProjectFiles;
  variables?: Variables;
  profiles?: readonly string[];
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

/** `resolved` is the project as one file without variables or profiles, as far as it is read. */
export function readCompose(
  documents: readonly Layer[],
  options: ComposeOptions,
  context: ReadContext,
): { services: PodTemplate[]; resolved: JsonObject } {
  const top = new Fields();
  const name = options.forcedName ? undefined : descend(documents, "name").at(-1);
  const named =
    options.forcedName || top.value(name && { ...name, variables: options.variables }, text);
  for (const warning of top.warnings) if (name) context.warn(name.where, warning);
  const project = namespaceOf(asComposeNames(named ?? "") || options.project || "");
  const namespace = project || context.namespace;
  const { services } = new Project(documents, options, (where, message) =>
    context.warn(where, message, "unread"),
  );

  const podNames = new Set<string>();
  const resolved: [string, JsonObject][] = [];
  const templates = Array.from(services).flatMap(([name, service]) => {
    // Not that of a base, which other services may share.
    const own = service.find(({ where }) => where.path.at(-1) === name) ?? service[0];
    if (!own) return [];
    const podName = podNameOf(name, podNames);
    const [workload, written] = readService(service, own.where, podName, options, context);
    resolved.push([name, written]);
    return { ...workload, kind: "Service", namespace, name: podName, podName };
  });
  return {
    services: templates,
    resolved: { name: project, services: Object.fromEntries(resolved) },
  };
}

function readService(
  service: readonly Layer[],
  where: Location,
  podName: string,
  options: ComposeOptions,
  context: ReadContext,
): [ReturnType<typeof readTemplate>, resolved: JsonObject] {
  spend(50 * service.length);
  for (const layer of service) layer.where.parse(serviceKeys, layer.value);
  const fields = new Fields();
  const profiles = itemsOf(descend(service, "profiles")).map((profile) =>
    fields.value(profile, text),
  );
  // With none chosen, Compose takes the one with the empty name.
  const chosen = options.profiles?.length ? options.profiles : [""];
  const active =
    profiles.length === 0 || chosen.some((each) => each === "*" || profiles.includes(each));
  const network = active ? descend(service, "network_mode").at(-1) : undefined;
  const mode = fields.value(network, z.string()) ?? "";
  const hostNetwork = mode === "host";
  if (
    network &&
    /^(service|container):/.test(mode) &&
    itemsOf(descend(service, "ports")).length > 0
  )
    throw network.where.invalid(
      `shares the network of ${quote(mode)}, so Docker refuses its ports; publish them there`,
    );
  const mappings = active ? readPorts(service, where, fields, hostNetwork) : [];
  for (const placement of active
    ? descend(descend(service, "deploy"), "placement").slice(-1)
    : []) {
    const message =
      "Swarm placement is not judged, and all services are taken to share one host; check each node's services on their own";
    context.warn(placement.where, placement.where.remark(message), "unread");
  }
  const image = descend(service, "image").at(-1)?.value;
  const { ports, requests } = toPodPorts(mappings);
  const metadata: Metadata = {
    annotations: {
      [KIND_ANNOTATION]: "ComposeService",
      [PORTS_ANNOTATION]: requests.length > 0 ? requests : undefined,
    },
  };
  const container = {
    name: podName,
    image: typeof image === "string" && image ? image : podName,
    ports,
  };
  const template = readTemplate(
    { metadata, spec: { containers: [container] } },
    { pod: where, spec: where, metadata: where },
    [],
  );
  const claimLocations = mappings.flatMap(({ protocol, hostIP, published, where }) =>
    published
      ? { claim: { protocol, hostIP, hostPort: published.first, count: widthOf(published) }, where }
      : [],
  );
  if (hostNetwork) template.demand.implied = impliedPorts(template.demand.claims);
  const replicas = active ? readReplicas(service, fields) : 0;
  const { warnings } = fields;
  const resolved = {
    image: container.image,
    scale: replicas,
    network_mode: hostNetwork ? "host" : undefined,
    ports: mappings.map(toLongSyntax),
  };
  return [{ ...template, replication: "compose", replicas, warnings, claimLocations }, resolved];
}

function readPorts(
  service: readonly Layer[],
  where: Location,
  fields: Fields,
  hostNetwork: boolean,
): PortMapping[] {
  const entries = itemsOf(descend(service, "ports"));
  if (entries.length > LIMITS.claimsPerPod) {
    throw where
      .at("ports")
      .invalid(`makes ${entries.length} claims; the limit is ${LIMITS.claimsPerPod}`);
  }
  const mappings = entries.map((entry) => {
    const { value, where: at } = entry;
    let port: PortMapping;
    try {
      port = readPort(value, at, fields.filler(entry));
    } catch (error) {
      if (error instanceof StatusError && fields.unset.length > 0)
        error.message += ` (variable ${quote(fields.unset[0])} is not set)`;
      throw error;
    }
    fields.warnOfUnset(at, port.published ? "" : ", so Compose would pick a random host port");
    // On the host's network nothing is mapped: the process binds its own port.
    return hostNetwork ? { ...port, hostIP: ANY_ADDRESS, published: port.target } : port;
  });
  if (hostNetwork) {
    const claimed =
      mappings.length > 0
        ? "only the container side of its ports is claimed"
        : "no port is declared";
    fields.warnings.push(
      where
        .at("network_mode")
        .remark(`on the host network ${claimed}, so whatever else it binds is not guarded`),
    );
  }
  const kept = withoutRepeats(mappings);
  if (!hostNetwork) requireApart(kept);
  return kept;
}

function readReplicas(service: readonly Layer[], fields: Fields): number {
  const deploy = descend(service, "deploy");
  for (const layer of deploy) layer.where.parse(deployKeys, layer.value);
  if (fields.value(descend(deploy, "mode").at(-1), z.string()) === "global") return 1;
  const scaleLayer = descend(service, "scale").at(-1);
  const [scale, replicas] = [scaleLayer, descend(deploy, "replicas").at(-1)].map((layer) =>
    fields.value(layer, replicaCount),
  );
  if (scaleLayer && replicas !== undefined && scale !== replicas) {
    throw scaleLayer.where.invalid(`is ${scale}, but deploy.replicas is ${replicas}`);
  }
  return replicas ?? scale ?? 1;
}

/** Single ports become container ports; ranges and picks become port requests. */
function toPodPorts(mappings: readonly PortMapping[]): {
  ports: ContainerPort[];
  requests: JsonObject[];
} {
  const ports: ContainerPort[] = [];
  const requests: JsonObject[] = [];
  const names = new Set<string>();
  for (const entry of mappings) {
    const { protocol, published, target } = entry;
    if (!published) continue;
    const hostIP = entry.hostIP === ANY_ADDRESS ? undefined : entry.hostIP;
    if (widthOf(published) === 1) {
      ports.push({ containerPort: target.first, hostPort: published.first, protocol, hostIP });
      continue;
    }
    // Named for the container port, so that a pick keeps its number when other entries change.
    const stem = `${protocol.toLowerCase()}-${target.first}`;
    const name = names.has(stem) ? `${stem}-${names.size}` : stem;
    names.add(name);
    const numbers = isPick(entry)
      ? { pool: describeRange(published) }
      : { hostPort: published.first, count: widthOf(published) };
    requests.push({ name, protocols: [protocol], hostIP, ...numbers });
    if (isPick(entry)) ports.push({ name, containerPort: target.first, protocol });
  }
  return { ports, requests };
}
