// ContainerVM manifests, alone or in the Pod and ReplicationController wrappers of 2015.
import * as z from "zod";
import { isObject, type JsonObject, mergePatch, own } from "../core/json";
import type { Location } from "../core/location";
import { without } from "../core/pick-fields";
import type { PodTemplate } from "../core/pod/template";
import { LAST_PORT } from "../core/ports/claim";
import { requirementsOf } from "../core/selectors";
import { quote } from "../core/text";
import type { ReadContext } from "./context";
import {
  dnsLabel,
  dnsSubdomain,
  flag,
  labels,
  mapping,
  portNumber,
  protocol,
  text,
  unsetOr,
  wholeNumber,
} from "./fields";
import { readTemplate } from "./kubernetes/pod";
import { podSpecSchema, portName } from "./kubernetes/pod-schema";
import { replicaCount } from "./kubernetes/workloads";

/** Names had capitals then. */
const id = z.string().toLowerCase().pipe(dnsSubdomain);
const amount = wholeNumber(0, Number.MAX_SAFE_INTEGER);
const anyMapping = z.looseObject({});

const containerSchema = mapping(
  {
    name: dnsLabel,
    command: z.array(text).nullish(),
    entrypoint: z.array(text).nullish(),
    cpu: amount.nullish(),
    memory: amount.nullish(),
    privileged: flag.nullish(),
    capabilities: anyMapping.nullish(),
    resources: anyMapping.nullish(),
    imagePullPolicy: z.string().nullish(),
    livenessProbe: anyMapping.nullish(),
    readinessProbe: anyMapping.nullish(),
    env: z
      .array(z.looseObject({ name: text.nullish(), key: text.nullish(), value: text.nullish() }))
      .nullish(),
    volumeMounts: z
      .array(
        z.looseObject({
          name: z.string(),
          mountPath: z.string().nullish(),
          path: z.string().nullish(),
          readOnly: flag.nullish(),
        }),
      )
      .nullish(),
    ports: z
      .array(
        mapping(
          {
            name: z.string().nullish(),
            containerPort: portNumber,
            hostPort: wholeNumber(0, LAST_PORT).nullish(),
            protocol: z.union([z.literal(""), protocol], "must be TCP or UDP").nullish(),
          },
          ["hostPort", "containerPort", "hostIP", "protocol"],
        ),
      )
      .nullish(),
  },
  ["ports"],
);

const RESTART_POLICIES = { always: "Always", onFailure: "OnFailure", never: "Never" } as const;
const VOLUME_KINDS: Record<string, string> = {
  hostDir: "hostPath",
  persistentDisk: "gcePersistentDisk",
};

export const containerVmSchema = mapping(
  {
    version: z.string().regex(/^v1beta[12]$/i, "must be v1beta1 or v1beta2"),
    id: z
      .union([z.literal(""), id], "must be a name of letters, digits, and inner hyphens or dots")
      .nullish(),
    containers: z.array(containerSchema).min(1, "must list a container"),
    volumes: z.array(z.looseObject({ name: dnsLabel, source: anyMapping.nullish() })).nullish(),
    restartPolicy: z
      .union(
        [
          z.enum(RESTART_POLICIES),
          z.partialRecord(z.enum(["always", "onFailure", "never"]), anyMapping.nullable()),
        ],
        "must be {always: {}}, {onFailure: {}} or {never: {}}",
      )
      .nullish(),
  },
  ["containers", "hostNetwork"],
);

type Manifest = z.output<typeof containerVmSchema>;
type Container = z.output<typeof containerSchema>;

export function readContainerVm(
  value: unknown,
  where: Location,
  context: ReadContext,
): PodTemplate {
  const manifest = where.parse(containerVmSchema, value);
  const name = manifest.id || manifest.containers[0]?.name || "";
  const warnings = manifest.id
    ? []
    : [
        "without an id this is read as the older container agent's dialect: an absent hostPort " +
          `means containerPort, and the pod is named ${name} after its first container`,
      ];
  const template = toTemplate(
    manifest,
    {},
    where.about("ContainerVM manifest", name),
    !manifest.id,
    warnings,
  );
  return { ...template, kind: "Pod", namespace: context.namespace, name, podName: name };
}

const podState = z.looseObject({ manifest: containerVmSchema, host: unsetOr(dnsSubdomain) });
const podFields = {
  labels: labels.nullish(),
  nodeSelector: labels.nullish(),
  desiredState: podState,
};
const identityFields = { id, namespace: unsetOr(dnsLabel) };
const wrappedPod = z.looseObject({ ...identityFields, ...podFields });
const wrappedController = z.looseObject({
  ...identityFields,
  desiredState: mapping(
    {
      replicas: replicaCount.nullish(),
      replicaSelector: labels.nullish(),
      podTemplate: z.looseObject(podFields),
    },
    ["replicas"],
  ),
});

export function readWrapper(
  kind: string,
  value: unknown,
  where: Location,
  context: ReadContext,
): PodTemplate {
  const controller = kind === "Pod" ? undefined : where.parse(wrappedController, value);
  const { id: name, namespace } = controller ?? where.parse(wrappedPod, value);
  const pod = controller?.desiredState.podTemplate ?? where.parse(wrappedPod, value);
  const at = controller ? where.at("desiredState", "podTemplate") : where;
  const manifest = {
    ...pod.desiredState.manifest,
    nodeName: pod.desiredState.host,
    nodeSelector: pod.nodeSelector,
  };
  const template = toTemplate(
    manifest,
    { labels: pod.labels ?? undefined },
    at.at("desiredState", "manifest"),
    false,
    [],
  );
  const workload = {
    ...template,
    kind,
    namespace: namespace || context.namespace,
    name,
    podName: name,
  };
  if (!controller) return workload;
  const { replicas, replicaSelector } = controller.desiredState;
  return {
    ...workload,
    replication: "spread",
    replicas: replicas ?? 1,
    selector: requirementsOf(replicaSelector ?? {}),
  };
}

function toTemplate(
  manifest: Manifest,
  metadata: { labels?: Record<string, string> },
  where: Location,
  agentDialect: boolean,
  warnings: string[],
): ReturnType<typeof readTemplate> {
  const { containers, volumes, restartPolicy, ...rest } = manifest;
  const volumeNames = new Set(volumes?.map(({ name }) => name));
  const converted = {
    ...without(rest, "version id uuid kind"),
    containers: containers.map((container, index) => {
      const at = where.at("containers", index);
      const withPorts = convertPorts(container, at, agentDialect, warnings);
      return convertContainer(withPorts, at, volumeNames);
    }),
    volumes: volumes?.map(convertVolume),
    restartPolicy: convertRestartPolicy(restartPolicy, where.at("restartPolicy")),
  };
  const spec = where.parse(podSpecSchema, converted);
  return readTemplate({ metadata, spec }, { pod: where, spec: where, metadata: where }, warnings);
}

function convertPorts(
  container: Container,
  where: Location,
  agentDialect: boolean,
  warnings: string[],
): Container {
  const ports = container.ports?.map((port, index) => {
    const at = where.at("ports", index);
    if (agentDialect && port.hostPort === 0)
      throw at.at("hostPort").invalid("must not be 0 in a manifest without an id");
    const fits = !port.name || portName.safeParse(port.name).success;
    if (!fits)
      warnings.push(
        at.at("name").remark(`${quote(port.name)} is no valid port name in a Pod, and is left out`),
      );
    const hostPort = port.hostPort ?? (agentDialect ? port.containerPort : undefined);
    return { ...port, name: fits ? port.name : undefined, hostPort };
  });
  const convertProbe = (probe: JsonObject | null | undefined): JsonObject | undefined => {
    if (!probe) return undefined;
    // By number: a name may have been left out, and a number in quotes would be taken for a name.
    const numbered = (action: unknown): unknown => {
      if (!isObject(action)) return action;
      const named = container.ports?.find(({ name }) => name === action.port)?.containerPort;
      return { ...action, port: named ?? portNumber.safeParse(action.port).data ?? action.port };
    };
    return {
      ...probe,
      type: undefined,
      httpGet: numbered(probe.httpGet),
      tcpSocket: numbered(probe.tcpSocket),
    };
  };
  const probes = {
    livenessProbe: convertProbe(container.livenessProbe),
    readinessProbe: convertProbe(container.readinessProbe),
  };
  return { ...container, ports, ...probes };
}

function convertContainer(
  container: Container,
  where: Location,
  volumes: ReadonlySet<string>,
): JsonObject {
  const { command, entrypoint, cpu, memory, privileged, capabilities, env, volumeMounts, ...rest } =
    container;
  const limits = { ...(cpu && { cpu: `${cpu}m` }), ...(memory && { memory: `${memory}` }) };
  return {
    ...rest,
    // `command` was the image's CMD, which is `args` today.
    command: entrypoint ?? undefined,
    args: command ?? rest.args,
    resources: cpu || memory ? mergePatch(container.resources, { limits }) : container.resources,
    securityContext:
      privileged || capabilities
        ? mergePatch(rest.securityContext, { privileged, capabilities })
        : rest.securityContext,
    imagePullPolicy: container.imagePullPolicy?.replace(/^Pull/, "") || undefined,
    env: env?.map(({ key, name, ...variable }, index) => {
      if (!name && !key) throw where.missing("env", index, "name");
      return { name: name || key, ...variable };
    }),
    volumeMounts: volumeMounts?.map(({ path, mountPath, mountType: _type, ...mount }, index) => {
      const at = where.at("volumeMounts", index);
      if (!volumes.has(mount.name))
        throw at.at("name").invalid(`${quote(mount.name)} is not among the volumes`);
      if (!mountPath && !path) throw at.missing("mountPath");
      return { ...mount, mountPath: mountPath || path };
    }),
  };
}

function convertVolume({
  source,
  ...volume
}: {
  name: string;
  source?: JsonObject | null;
}): JsonObject {
  const sources = Object.entries(source ?? {})
    .filter(([, settings]) => settings != null)
    .map(([kind, settings]) => {
      const secretName =
        kind === "secret" && isObject(settings) && isObject(settings.target) && settings.target.id;
      return [own(VOLUME_KINDS, kind) ?? kind, secretName ? { secretName } : settings];
    });
  const bare = sources.length === 0 && Object.keys(volume).length === 1;
  return { ...volume, ...(bare ? { emptyDir: {} } : Object.fromEntries(sources)) };
}

function convertRestartPolicy(
  policy: Manifest["restartPolicy"],
  where: Location,
): string | undefined {
  if (!isObject(policy)) return policy ?? undefined;
  const listed = Object.entries(RESTART_POLICIES).filter(([key]) => key in policy);
  // The old API wrote the policies that were not chosen as null.
  const chosen = listed.length > 1 ? listed.filter(([key]) => own<unknown>(policy, key)) : listed;
  if (chosen.length > 1) throw where.invalid("must name one policy");
  return chosen[0]?.[1];
}
