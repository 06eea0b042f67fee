// What a kubelet asks of a static pod beyond its field types. Each rule sees one mapping of the
// type that it is filed under, whose fields are known to be well typed.
import { isObject, type JsonObject } from "../../core/json";
import { byteLength } from "../../core/text";
import {
  canonicalAddress,
  dnsLabel,
  dnsSubdomain,
  isLabel,
  portNumber,
} from "../../manifest/fields";
import { portName } from "../../manifest/kubernetes/pod-schema";
import { MIRROR_ANNOTATION } from "../existing-pod";
import POD_TYPES from "./pod-types.json";

export type Fault = [field: string, why: string] | undefined;
type Rule = (value: JsonObject) => Fault;

const ANNOTATION_BYTES = 256 * 1024;

const NO_API = "a static pod cannot refer to objects of an API server";

const isSet = (value: unknown): boolean =>
  value != null && value !== "" && !(Array.isArray(value) && value.length === 0);
const objects = (list: unknown): JsonObject[] => (Array.isArray(list) ? list.filter(isObject) : []);
const at = (value: unknown, key: string): unknown => (isObject(value) ? value[key] : undefined);

const isKey = (key: unknown): boolean => isLabel(key, "");

const isLabelSet = (labels: unknown): boolean =>
  Object.entries(Object(labels)).every(([key, value]) => isLabel(key, value));

const all =
  (...rules: Rule[]): Rule =>
  (value) =>
    rules.reduce<Fault>((found, rule) => found ?? rule(value), undefined);

/** Of `keys`, those that are set must pass. */
function must(
  keys: string,
  why: string,
  passes: (field: unknown, whole: JsonObject) => unknown,
): Rule {
  const names = keys.split(" ");
  return (value) => {
    const key = names.find((name) => isSet(value[name]) && !passes(value[name], value));
    return key ? [key, why] : undefined;
  };
}

const never = (keys: string, why: string): Rule => must(keys, why, () => false);
const atLeast = (least: number, keys: string): Rule =>
  must(keys, `must be ${least} or more`, (n) => Number(n) >= least);
const label = (keys: string): Rule =>
  must(keys, "must be a DNS label", (name) => dnsLabel.safeParse(name).success);
const relative = (keys: string): Rule =>
  must(
    keys,
    "must be a relative path without ..",
    (path) => !/^\/|(^|\/)\.\.(\/|$)/.test(`${path}`),
  );
const mode = must(
  "mode defaultMode",
  "must be a file mode from 0 to 511",
  (n) => Number(n) >= 0 && Number(n) <= 0o777,
);
const ids = must(
  "runAsUser runAsGroup fsGroup supplementalGroups",
  "must be from 0 to 2147483647",
  (id) => [id].flat().every((each) => Number(each) >= 0 && Number(each) < 2 ** 31),
);
const port = must(
  "port",
  "must be a port's number or name",
  (value) => (typeof value === "string" ? portName : portNumber).safeParse(value).success,
);
const unique = (list: string, key: string): Rule =>
  must(
    list,
    `repeats a ${key}`,
    (items) => new Set(objects(items).map((item) => item[key])).size === objects(items).length,
  );
const profile: Rule = ({ type, localhostProfile }) =>
  (type === "Localhost") === isSet(localhostProfile)
    ? undefined
    : ["localhostProfile", "goes with the type Localhost"];

function oneOf(keys: readonly string[], least = 1): Rule {
  return (value) => {
    const set = keys.filter((key) => isSet(value[key]));
    if (set.length > 1) return [set[1] ?? "", `cannot be combined with ${set[0]}`];
    return set.length < least ? ["", `needs one of ${keys.join(", ")}`] : undefined;
  };
}

const containers: Rule = (spec) => {
  const volumes = new Set(objects(spec.volumes).map(({ name }) => name));
  const mounts = must("volumeMounts", "names a volume that the pod lacks", (list) =>
    objects(list).every(({ name }) => volumes.has(name)),
  );
  const hooks = never(
    "lifecycle livenessProbe readinessProbe startupProbe",
    "is only for containers and sidecars",
  );
  const restart = "is only for init containers, as Always";
  for (const list of ["containers", "initContainers"]) {
    for (const [index, container] of objects(spec[list]).entries()) {
      const rule =
        list === "containers"
          ? never("restartPolicy", restart)
          : container.restartPolicy
            ? must("restartPolicy", restart, (policy) => policy === "Always")
            : hooks;
      const fault = mounts(container) ?? rule(container);
      if (fault) return [`${list}[${index}].${fault[0]}`, fault[1]];
    }
  }
  return undefined;
};

const FIELD_PATH =
  /^(metadata\.(name|namespace|uid|(labels|annotations)(\['[^']+'\])?)|spec\.(nodeName|serviceAccountName)|status\.(hostIP|podIP)s?)$/;

export const RULES: Record<string, Rule> = {
  PodSpec: all(
    never("serviceAccountName serviceAccount imagePullSecrets resourceClaims", NO_API),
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
    never("volumeDevices restartPolicyRules", "cannot be set on a static pod"),
  ),
  ResourceRequirements: never("claims", NO_API),
  EnvVar: all(
    must("name", "must be printable ASCII without =", (name) => /^[ -<>-~]+$/.test(`${name}`)),
    oneOf(["value", "valueFrom"], 0),
  ),
  EnvVarSource: all(
    never("configMapKeyRef secretKeyRef", NO_API),
    oneOf(["fieldRef", "resourceFieldRef"]),
    must(
      "fieldRef",
      "must name one label or annotation",
      (ref) => !/^metadata\.(labels|annotations)$/.test(`${at(ref, "fieldPath")}`),
    ),
  ),
  EnvFromSource: () => ["", NO_API],
  ObjectFieldSelector: must("fieldPath", "is not a field that a pod can be told", (path) =>
    FIELD_PATH.test(`${path}`),
  ),
  ResourceFieldSelector: must("resource", "must be such as limits.cpu", (name) =>
    /^(limits|requests)\.(cpu|memory|ephemeral-storage|hugepages-.+)$/.test(`${name}`),
  ),
  Volume: all(
    label("name"),
    never("configMap secret persistentVolumeClaim ephemeral csi glusterfs azureFile", NO_API),
    oneOf(
      Object.keys(POD_TYPES.Volume).filter((key) => key !== "name"),
      0,
    ),
    (volume) => {
      const key = Object.keys(volume).find((name) => isSet(at(volume[name], "secretRef")));
      return key ? [`${key}.secretRef`, NO_API] : undefined;
    },
  ),
  VolumeProjection: never(
    "configMap secret serviceAccountToken clusterTrustBundle podCertificate",
    NO_API,
  ),
  DownwardAPIVolumeSource: mode,
  ProjectedVolumeSource: mode,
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
  VolumeMount: all(relative("subPath subPathExpr"), oneOf(["subPath", "subPathExpr"], 0)),
  Probe: all(
    oneOf(["exec", "httpGet", "tcpSocket", "grpc"]),
    atLeast(
      0,
      "initialDelaySeconds timeoutSeconds periodSeconds successThreshold failureThreshold",
    ),
    atLeast(1, "terminationGracePeriodSeconds"),
  ),
  LifecycleHandler: oneOf(["exec", "httpGet", "tcpSocket", "sleep"]),
  ExecAction: oneOf(["command"]),
  HTTPGetAction: port,
  TCPSocketAction: port,
  GRPCAction: port,
  HTTPHeader: must("name", "must be a header's name", (name) => /^[-A-Za-z0-9]+$/.test(`${name}`)),
  PodSecurityContext: all(ids, unique("sysctls", "name")),
  SecurityContext: all(
    ids,
    must(
      "privileged",
      "contradicts allowPrivilegeEscalation",
      (on, context) => !on || context.allowPrivilegeEscalation !== false,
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
  PodDNSConfig: must(
    "nameservers",
    "must be up to three IP addresses",
    (list) => Array.isArray(list) && list.length <= 3 && list.every(canonicalAddress),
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
  PreferredSchedulingTerm: must(
    "weight",
    "must be from 1 to 100",
    (n) => Number(n) >= 1 && Number(n) <= 100,
  ),
  WeightedPodAffinityTerm: must(
    "weight",
    "must be from 1 to 100",
    (n) => Number(n) >= 1 && Number(n) <= 100,
  ),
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
    Object.entries(Object(annotations)).every(
      ([key, value]) => isKey(key.toLowerCase()) && typeof (value ?? "") === "string",
    ),
  ),
  must(
    "annotations",
    `must be at most ${ANNOTATION_BYTES} bytes`,
    (annotations) =>
      byteLength(Object.entries(Object(annotations)).flat().join("")) <= ANNOTATION_BYTES,
  ),
  must(
    "annotations",
    "marks it as a mirror pod, which no kubelet runs",
    (annotations) => at(annotations, MIRROR_ANNOTATION) === undefined,
  ),
);
