// Pods and nodes as the caller may see them. A viewer gets listed fields only, so that a field
// which Kubernetes adds later, or which a user makes up, is hidden until someone decides otherwise.

import { REASONS } from "../../core/fleet/reasons";
import type { Details } from "../../core/fleet/summary";
import { currentProblems } from "../../core/ledger/node-problems";
import { reportersAt } from "../../core/ledger/node-status";
import { type Fields, fields, only } from "../../core/pick-fields";
import { CONTAINER_STATUSES } from "../../core/pod/health";
import { renderNode } from "../../protocol/render";
import type {
  StoredNode,
  StoredPod,
  StoredWorkload,
  WorkloadRevision,
} from "../../protocol/schemas";
import type { Revision } from "../../workloads/history";
import { problemOf } from "../../workloads/problems";
import type { WorkloadView } from "../../workloads/record";
import { renderRevision, renderWorkload } from "../../workloads/spec";
import type { Call } from "./route";

const metadata = fields(
  "name namespace uid resourceVersion creationTimestamp deletionTimestamp labels",
);

const container = fields("name image restartPolicy", {
  ports: fields("name protocol hostIP hostPort containerPort"),
  resources: fields("requests limits"),
});

const podSpec = fields("nodeName hostNetwork nodeSelector", {
  containers: container,
  initContainers: container,
});
const POD = fields("apiVersion kind", {
  metadata,
  spec: podSpec,
  status: fields(
    "phase reason message state source since ports expiresAt reporters served warnings workload allocated crashLoop container",
    {
      ...CONTAINER_STATUSES,
      conditions: fields("type status reason lastTransitionTime"),
    },
  ),
});

const NODE = fields("apiVersion kind", {
  metadata,
  spec: fields("unschedulable drain reservedPorts portPools", {
    taints: fields("key value effect"),
  }),
  status: fields(
    "allocatable warnings problems reportedAddress reporters silent kubelet behind quarantinedUntil pods pools",
    {
      addresses: fields("type address"),
    },
  ),
});

const rollout = fields("type", { rollingUpdate: fields("maxSurge maxUnavailable") });
const WORKLOAD = fields("apiVersion kind status", {
  metadata: { ...metadata, generation: true },
  spec: fields("replicas minReadySeconds paused", {
    selector: fields("matchLabels"),
    strategy: rollout,
    updateStrategy: rollout,
    template: { metadata: fields("labels"), spec: podSpec },
  }),
});

function visible<T>({ identity }: Call, value: T, allowed: Fields): T {
  return identity.role === "viewer" || identity.role === "ports"
    ? (only(value, allowed) as T)
    : value;
}

export function showPod(call: Call, pod: StoredPod): StoredPod {
  return visible(call, pod, POD);
}

export function showWorkload(call: Call, shown: WorkloadView): StoredWorkload {
  const workload = renderWorkload(shown);
  const { reason } = problemOf(workload) ?? {};
  const status = { ...workload.status, problems: reason && [reason] };
  return visible(call, { ...workload, status }, WORKLOAD);
}

export function showRevision(call: Call, version: Revision): WorkloadRevision {
  return visible(call, renderRevision(version), fields("revision version images createdAt served"));
}

export function showNode(
  call: Call,
  node: { name: string } & Omit<Details, "decisions">,
): StoredNode {
  const { name, record, status } = node;
  const reporters = reportersAt(Date.now(), status);
  const own = currentProblems(node, Date.now()).filter(({ object }) => object.kind !== "Pod");
  const reasons = REASONS.filter((reason) => own.some((each) => each.reason === reason));
  const problems = reasons.length > 0 ? reasons : undefined;
  return visible(call, renderNode(name, record, { ...status, reporters, problems }), NODE);
}
