// Types for writing manifests as objects. A call takes any object, so name the type where you write
// one: `const claim: PortClaim = {...}`.
import type { Protocol } from "../core/values";

type Labels = Record<string, string>;
type Quantities = Record<string, string | number>;
/** Fields that Portledger passes on as they are. */
type Passed<Keys extends string> = { [Key in Keys]?: unknown };

export interface PortRequest {
  name: string;
  /** All get the same numbers. By default TCP. */
  protocols?: readonly Protocol[];
  hostIP?: string;
  /** The first port. Without it, one is picked. */
  hostPort?: number;
  /** Consecutive ports. By default 1. */
  count?: number;
  /** A pool of the node, or a range such as `7000-7999`. */
  pool?: string;
}

export interface Metadata
  extends Passed<"creationTimestamp" | "finalizers" | "generation" | "ownerReferences"> {
  name?: string;
  generateName?: string;
  namespace?: string;
  uid?: string;
  resourceVersion?: string;
  labels?: Labels;
  annotations?: Record<string, string>;
}

export interface Toleration {
  key?: string;
  operator?: "Equal" | "Exists";
  value?: string;
  effect?: Taint["effect"];
  tolerationSeconds?: number;
}

export interface Taint {
  key: string;
  value?: string;
  effect: "NoSchedule" | "PreferNoSchedule" | "NoExecute";
}

interface Scheduling {
  nodeName?: string;
  nodeSelector?: Labels;
  affinity?: Passed<"nodeAffinity" | "podAffinity" | "podAntiAffinity">;
  tolerations?: readonly Toleration[];
}

export interface PortClaim {
  apiVersion?: string;
  kind: "PortClaim";
  metadata: Metadata;
  spec: Scheduling & { ports: readonly PortRequest[] };
}

export interface Container
  extends Passed<
    | "args"
    | "command"
    | "env"
    | "envFrom"
    | "imagePullPolicy"
    | "lifecycle"
    | "livenessProbe"
    | "readinessProbe"
    | "resizePolicy"
    | "restartPolicy"
    | "restartPolicyRules"
    | "securityContext"
    | "startupProbe"
    | "stdin"
    | "stdinOnce"
    | "terminationMessagePath"
    | "terminationMessagePolicy"
    | "tty"
    | "volumeDevices"
    | "volumeMounts"
    | "workingDir"
  > {
  name: string;
  image: string;
  ports?: readonly {
    name?: string;
    containerPort: number;
    hostPort?: number;
    hostIP?: string;
    protocol?: Protocol;
  }[];
  resources?: { requests?: Quantities; limits?: Quantities; claims?: unknown };
}

export interface PodSpec
  extends Scheduling,
    Passed<
      | "activeDeadlineSeconds"
      | "automountServiceAccountToken"
      | "dnsConfig"
      | "dnsPolicy"
      | "enableServiceLinks"
      | "ephemeralContainers"
      | "hostAliases"
      | "hostIPC"
      | "hostPID"
      | "hostUsers"
      | "hostname"
      | "hostnameOverride"
      | "imagePullSecrets"
      | "os"
      | "overhead"
      | "preemptionPolicy"
      | "priority"
      | "priorityClassName"
      | "readinessGates"
      | "resourceClaims"
      | "resources"
      | "restartPolicy"
      | "runtimeClassName"
      | "schedulerName"
      | "schedulingGates"
      | "securityContext"
      | "serviceAccount"
      | "serviceAccountName"
      | "setHostnameAsFQDN"
      | "shareProcessNamespace"
      | "subdomain"
      | "terminationGracePeriodSeconds"
      | "topologySpreadConstraints"
      | "volumes"
    > {
  containers: readonly Container[];
  initContainers?: readonly Container[];
  hostNetwork?: boolean;
}

export interface Pod {
  apiVersion?: "v1";
  kind: "Pod";
  metadata: Metadata;
  spec: PodSpec;
}

interface Strategy {
  type?: "RollingUpdate" | "Recreate" | "OnDelete";
  rollingUpdate?: { maxSurge?: number | string; maxUnavailable?: number | string };
}

/** The kinds that can be kept up. */
export interface Workload {
  apiVersion?: string;
  kind: "Deployment" | "ReplicaSet" | "ReplicationController" | "DaemonSet";
  metadata: Metadata;
  spec: Passed<"selector" | "revisionHistoryLimit"> & {
    replicas?: number;
    strategy?: Strategy;
    updateStrategy?: Strategy;
    minReadySeconds?: number;
    progressDeadlineSeconds?: number;
    paused?: boolean;
    template: { metadata?: Metadata; spec: PodSpec };
  };
}

export interface NodeManifest {
  apiVersion?: "v1";
  kind?: "Node";
  metadata?: Metadata;
  spec?: {
    unschedulable?: boolean;
    drain?: boolean;
    taints?: readonly Taint[];
    portPools?: Record<string, string>;
    reservedPorts?: readonly {
      name?: string;
      ports: string | number;
      protocols?: readonly Protocol[];
      hostIP?: string;
    }[];
  };
  status?: { allocatable?: Quantities; addresses?: readonly { type: string; address: string }[] };
}
