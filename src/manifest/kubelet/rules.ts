// What a kubelet asks of a static pod beyond its field types. Each rule sees one mapping of the
// type that it is filed under, whose fields are known to be well typed. References to ConfigMaps
// and Secrets pass, since they are written out before a kubelet sees them.

import { referencesOf } from "../../core/config/references";
import { CONFIG_KEY } from "../../core/config/schema";
import { at, type JsonObject, objectAt, objectsIn } from "../../core/json";
import { LIMITS } from "../../core/limits";
import { byteLength } from "../../core/text";
import { canonicalAddress, dnsSubdomain, isLabel } from "../fields";
import { MIRROR_ANNOTATION } from "../kubernetes/existing-pod";
import POD_TYPES from "./pod-types.json";
import {
  all,
  atLeast,
  type Fault,
  ids,
  isKey,
  isLabelSet,
  isSet,
  label,
  mode,
  must,
  never,
  oneOf,
  port,
  profile,
  type Rule,
  relative,
  unique,
} from "./rule-parts";

const ANNOTATION_BYTES = 256 * 1024;
const NO_API = "a static pod cannot refer to objects of an API server";

const containers: Rule = (spec) => {
  const volumes = new Set(objectsIn(spec.volumes).map(({ name }) => name));
  const mounts = must("volumeMounts", "names a volume that the pod lacks", (list) =>
    objectsIn(list).every(({ name }) => volumes.has(name)),
  );
  const hooks = never(
    "lifecycle livenessProbe readinessProbe startupProbe",
    "is only for containers and sidecars",
  );
  const grace = Number(spec.terminationGracePeriodSeconds ?? 30);
  const fitsPod = all(
    mounts,
    must("lifecycle", "sleeps for longer than terminationGracePeriodSeconds", (lifecycle) =>
      Object.values(objectAt(lifecycle)).every(
        (hook) => Number(at(hook, "sleep", "seconds") ?? 0) <= grace,
      ),
    ),
    must(
      "securityContext",
      "procMount Unmasked needs hostUsers: false",
      (context) => at(context, "procMount") !== "Unmasked" || spec.hostUsers === false,
    ),
  );
  for (const list of ["containers", "initContainers"]) {
    for (const [index, container] of objectsIn(spec[list]).entries()) {
      const fault =
        fitsPod(container) ??
        (list === "initContainers" && container.restartPolicy !== "Always"
          ? hooks(container)
          : undefined);
      if (fault) return [`${list}[${index}].${fault[0]}`, fault[1]];
    }
  }
  return undefined;
};

const variableName = (key: string): Rule =>
  must(key, "must be printable ASCII without =", (name) => /^[ -<>-~]+$/.test(`${name}`));

const named =
  (key: string): Rule =>
  (reference) =>
    dnsSubdomain.safeParse(reference[key]).success ? undefined : [key, "must be a DNS name"];

const configKey = must("key", "must be letters, digits, dots, hyphens or underscores", (key) =>
  CONFIG_KEY.test(`${key}`),
);

const fewReferences: Rule = (spec) => {
  const { configsPerPod, referencesPerPod } = LIMITS;
  const references = referencesOf(spec);
  const configs = new Set(references.map(({ kind, name }) => `${kind}/${name}`));
  return references.length > referencesPerPod || configs.size > configsPerPod
    ? ["", `may make ${referencesPerPod} references, to ${configsPerPod} ConfigMaps and Secrets`]
    : undefined;
};

const weight = must("weight", "must be from 1 to 100", (n) => Number(n) >= 1 && Number(n) <= 100);

const IPC_SYSCTL =
  /^(kernel[./](sem|shm(all|max|mni|_rmid_forced)?|msg(max|mnb|mni)?)$|fs[./]mqueue[./])/;
const SYSCTL_PART = /^[a-z0-9]([-_a-z0-9]*[a-z0-9])?$/;
const hasParts = (name: string, separator: RegExp, part: RegExp): boolean =>
  name.length <= 253 && name.split(separator).every((each) => part.test(each));

const FIELD_PATH =
  /^(metadata\.(name|namespace|uid|(labels|annotations)(\['[^']+'\])?)|spec\.(nodeName|serviceAccountName)|status\.(hostIP|podIP)s?)$/;

export const RULES: Record<string, Rule> = {
  PodSpec: all(
    never("serviceAccountName serviceAccount resourceClaims", NO_API),
    fewReferences,
    never("ephemeralContainers schedulingGates", "cannot be set on a static pod"),
    label("hostname subdomain"),
    must(
      "priorityClassName runtimeClassName",
      "must be a DNS name",
      (name) => dnsSubdomain.safeParse(name).success,
    ),
    must("nodeSelector", "must be valid labels", isLabelSet),
    atLeast(1, "activeDeadlineSeconds"),
    must(
      "dnsPolicy",
      "None needs dnsConfig.nameservers",
      (policy, spec) => policy !== "None" || isSet(at(spec.dnsConfig, "nameservers")),
    ),
    must(
      "shareProcessNamespace",
      "cannot be combined with hostPID",
      (on, spec) => !(on && spec.hostPID),
    ),
    must(
      "hostUsers",
      "false cannot be combined with a host namespace",
      (on, spec) => on || !(spec.hostNetwork || spec.hostPID || spec.hostIPC),
    ),
    unique("volumes", "name"),
    must(
      "securityContext",
      "sets a sysctl of a namespace that the pod shares with its host",
      (context, { hostNetwork, hostIPC }) =>
        objectsIn(at(context, "sysctls")).every(
          ({ name }) =>
            !(hostNetwork && /^net[./]/.test(`${name}`)) &&
            !(hostIPC && IPC_SYSCTL.test(`${name}`)),
        ),
    ),
    containers,
  ),
  Container: all(
    must("image", "must not start or end with a space", (image) => `${image}`.trim() === image),
    unique("volumeMounts", "mountPath"),
    must(
      "livenessProbe startupProbe",
      "successThreshold must be 1",
      (probe) => Number(at(probe, "successThreshold") ?? 1) <= 1,
    ),
    must(
      "readinessProbe",
      "takes no terminationGracePeriodSeconds",
      (probe) => !isSet(at(probe, "terminationGracePeriodSeconds")),
    ),
    never("volumeDevices", "cannot be set on a static pod"),
    must(
      "restartPolicyRules",
      "needs the container's own restartPolicy",
      (_, { restartPolicy }) => restartPolicy,
    ),
    must(
      "volumeMounts",
      "mountPropagation Bidirectional needs a privileged container",
      (list, { securityContext }) =>
        at(securityContext, "privileged") ||
        objectsIn(list).every(({ mountPropagation }) => mountPropagation !== "Bidirectional"),
    ),
  ),
  ResourceRequirements: all(never("claims", NO_API), ({ requests, limits }) => {
    const names = Object.keys({ ...objectAt(requests), ...objectAt(limits) });
    const alone =
      names.some((name) => name.startsWith("hugepages-")) &&
      !names.includes("cpu") &&
      !names.includes("memory");
    return alone ? ["", "hugepages need cpu or memory too"] : undefined;
  }),
  EnvVar: all(variableName("name"), oneOf(["value", "valueFrom"], 0)),
  EnvVarSource: all(
    oneOf(["fieldRef", "resourceFieldRef", "fileKeyRef", "configMapKeyRef", "secretKeyRef"]),
    must(
      "fieldRef",
      "must name one label or annotation",
      (ref) => !/^metadata\.(labels|annotations)$/.test(`${at(ref, "fieldPath")}`),
    ),
  ),
  EnvFromSource: all(variableName("prefix"), oneOf(["configMapRef", "secretRef"])),
  ConfigMapEnvSource: named("name"),
  SecretEnvSource: named("name"),
  ConfigMapKeySelector: all(named("name"), configKey),
  SecretKeySelector: all(named("name"), configKey),
  ConfigMapProjection: named("name"),
  SecretProjection: named("name"),
  ConfigMapVolumeSource: all(named("name"), mode),
  SecretVolumeSource: all(named("secretName"), mode),
  KeyToPath: all(
    mode,
    relative("path"),
    must("path", "must name a file", (path) => !/^\.\.|^[./]*$|\0/.test(`${path}`)),
  ),
  ObjectFieldSelector: must("fieldPath", "is not a field that a pod can be told", (path) =>
    FIELD_PATH.test(`${path}`),
  ),
  ResourceFieldSelector: must("resource", "must be such as limits.cpu", (name) =>
    /^(limits|requests)\.(cpu|memory|ephemeral-storage|hugepages-.+)$/.test(`${name}`),
  ),
  Volume: all(
    label("name"),
    never("persistentVolumeClaim ephemeral csi glusterfs azureFile", NO_API),
    oneOf(
      Object.keys(POD_TYPES.Volume).filter((key) => key !== "name"),
      0,
    ),
    (volume) => {
      const key = Object.keys(volume).find((name) => isSet(at(volume[name], "secretRef")));
      return key ? [`${key}.secretRef`, NO_API] : undefined;
    },
  ),
  VolumeProjection: all(
    never("serviceAccountToken clusterTrustBundle podCertificate", NO_API),
    oneOf(["configMap", "secret", "downwardAPI"], 0),
  ),
  DownwardAPIVolumeSource: mode,
  ProjectedVolumeSource: all(
    mode,
    must("sources", "downwardAPI needs a volume of its own", (sources) => {
      const own = objectsIn(sources);
      return (
        !own.some((each) => each.downwardAPI) || !own.some((each) => each.secret ?? each.configMap)
      );
    }),
  ),
  DownwardAPIVolumeFile: all(
    mode,
    relative("path"),
    oneOf(["fieldRef", "resourceFieldRef"]),
    must("fieldRef", "must be under metadata", (ref) =>
      `${at(ref, "fieldPath")}`.startsWith("metadata."),
    ),
  ),
  HostPathVolumeSource: must(
    "path",
    "must not contain ..",
    (path) => !`${path}`.split("/").includes(".."),
  ),
  NFSVolumeSource: must("path", "must be absolute", (path) => `${path}`.startsWith("/")),
  VolumeMount: all(
    relative("subPath subPathExpr"),
    oneOf(["subPath", "subPathExpr"], 0),
    must(
      "recursiveReadOnly",
      "needs readOnly, and no mountPropagation",
      (how, { readOnly, mountPropagation }) =>
        how === "Disabled" || (readOnly && (mountPropagation ?? "None") === "None"),
    ),
  ),
  Probe: all(
    oneOf(["exec", "httpGet", "tcpSocket", "grpc"]),
    atLeast(
      0,
      "initialDelaySeconds timeoutSeconds periodSeconds successThreshold failureThreshold",
    ),
    atLeast(1, "terminationGracePeriodSeconds"),
  ),
  LifecycleHandler: oneOf(["exec", "httpGet", "tcpSocket", "sleep"]),
  SleepAction: atLeast(0, "seconds"),
  ExecAction: oneOf(["command"]),
  HTTPGetAction: port,
  TCPSocketAction: port,
  GRPCAction: port,
  HTTPHeader: must("name", "must be a header's name", (name) => /^[-A-Za-z0-9]+$/.test(`${name}`)),
  Sysctl: must("name", "must be a sysctl's name", (name) =>
    hasParts(`${name}`, /[./]/, SYSCTL_PART),
  ),
  PodSecurityContext: all(ids, unique("sysctls", "name")),
  SecurityContext: all(
    ids,
    must(
      "privileged",
      "contradicts allowPrivilegeEscalation",
      (on, context) => !on || context.allowPrivilegeEscalation !== false,
    ),
    must(
      "capabilities",
      "CAP_SYS_ADMIN contradicts allowPrivilegeEscalation",
      (capabilities, context) =>
        context.allowPrivilegeEscalation !== false ||
        ![at(capabilities, "add")].flat().includes("CAP_SYS_ADMIN"),
    ),
  ),
  SeccompProfile: profile,
  AppArmorProfile: profile,
  HostAlias: all(
    must("ip", "must be an IP address", (ip) => canonicalAddress(`${ip}`)),
    must("hostnames", "must be DNS names", (names) =>
      [names].flat().every((name) => dnsSubdomain.safeParse(name).success),
    ),
  ),
  PodDNSConfig: all(
    must(
      "nameservers",
      "must be up to three IP addresses",
      (list) => Array.isArray(list) && list.length <= 3 && list.every(canonicalAddress),
    ),
    must(
      "searches",
      "must be up to 32 DNS names",
      (list) =>
        Array.isArray(list) &&
        list.length <= 32 &&
        list.every((name) => dnsSubdomain.safeParse(name.replace(/\.$/, "")).success),
    ),
  ),
  Toleration: all(
    must("key", "must be a label's key", isKey),
    must(
      "value",
      "must be a label's value, and empty with Exists",
      (value, { operator }) => operator !== "Exists" && isLabel("key", value),
    ),
    must(
      "tolerationSeconds",
      "needs the effect NoExecute",
      (_, { effect }) => effect === "NoExecute",
    ),
  ),
  NodeSelector: oneOf(["nodeSelectorTerms"]),
  NodeSelectorRequirement: must("key", "must be a label's key", isKey),
  LabelSelectorRequirement: ({ operator, values }) =>
    /^(In|NotIn)$/.test(`${operator}`) === isSet(values)
      ? undefined
      : ["values", "In and NotIn take some values, and the others none"],
  PreferredSchedulingTerm: weight,
  WeightedPodAffinityTerm: weight,
  TopologySpreadConstraint: atLeast(1, "maxSkew"),
  PodOS: must("name", "must be linux or windows", (name) => name === "linux" || name === "windows"),
};

export const metadataFault: Rule = all(
  must(
    "labels",
    "keys and values must be up to 63 letters, digits, and inner dots, hyphens or underscores",
    isLabelSet,
  ),
  must("annotations", "must have valid keys, and text in quotes as values", (annotations) =>
    Object.entries(objectAt(annotations)).every(
      ([key, value]) => isKey(key.toLowerCase()) && typeof (value ?? "") === "string",
    ),
  ),
  must(
    "annotations",
    `must be at most ${ANNOTATION_BYTES} bytes`,
    (annotations) =>
      byteLength(Object.entries(objectAt(annotations)).flat().join("")) <= ANNOTATION_BYTES,
  ),
  must(
    "annotations",
    "marks it as a mirror pod, which no kubelet runs",
    (annotations) => at(annotations, MIRROR_ANNOTATION) === undefined,
  ),
);

const APP_ARMOR = "container.apparmor.security.beta.kubernetes.io/";

export function appArmorFault({ metadata, spec }: Record<"metadata" | "spec", JsonObject>): Fault {
  const names = new Set(
    [...objectsIn(spec.containers), ...objectsIn(spec.initContainers)].map(
      ({ name }) => APP_ARMOR + name,
    ),
  );
  return must(
    "annotations",
    "has an AppArmor profile that is not valid, or for a container that the pod lacks",
    (annotations) =>
      Object.entries(objectAt(annotations)).every(
        ([key, value]) =>
          !key.startsWith(APP_ARMOR) ||
          (names.has(key) &&
            /^(|runtime\/default|unconfined|localhost\/.*)$/.test(`${value ?? ""}`)),
      ),
  )(metadata);
}
