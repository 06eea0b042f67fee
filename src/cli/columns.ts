import type { FleetPort, LedgerEvent, StoredNode, StoredPod } from "../client";
import { type JsonObject, objectAt } from "../core/json";
import { holderName } from "../core/pod/holder";
import { keyOf } from "../core/pod/record";
import { describeClaim, describeClaims } from "../core/ports/claim";
import { abridge } from "../core/text";
import type { Endpoint } from "../core/values";
import type { StoredConfig, StoredWorkload, WorkloadStatus } from "../protocol/schemas";
import {
  age,
  desiredOf,
  faringOf,
  labelsOf,
  pairs,
  rolloutOf,
  statusOfNode,
  statusOfWorkload,
} from "../protocol/wording";

export type Column<Item> = [
  title: string,
  cell: (item: Item) => string | number | undefined,
  wide?: "wide",
];
export type NodeEvent = LedgerEvent & { node: string };

export const ago = (time: string | undefined): string => age(time, Date.now());

export function yesOrNo(value: boolean | undefined): string | undefined {
  return value === undefined ? undefined : value ? "yes" : "no";
}

export const NODE_COLUMNS: Column<StoredNode>[] = [
  ["NAME", ({ metadata }) => metadata.name],
  ["STATUS", (node) => statusOfNode(node).join(",")],
  ["PODS", ({ status }) => status.pods?.holding],
  ["WAITING", ({ status }) => status.pods?.waiting],
  ["AGE", ({ metadata }) => ago(metadata.creationTimestamp)],
  [
    "POOLS",
    ({ status }) =>
      status.pools
        ?.map(({ name, used, first, last }) => `${name}:${used}/${last - first + 1}`)
        .join(","),
    "wide",
  ],
  ["LABELS", (node) => pairs(labelsOf(node)), "wide"],
];

export const POD_COLUMNS: Column<StoredPod>[] = [
  ["NAMESPACE", ({ metadata }) => metadata.namespace],
  ["NAME", ({ metadata }) => metadata.name],
  ["NODE", ({ spec }) => spec.nodeName],
  ["STATE", ({ status }) => status.state],
  ["PORTS", ({ status }) => (status.ports.length > 0 ? describeClaims(status.ports) : undefined)],
  ["READY", (pod) => yesOrNo(faringOf(pod).ready)],
  ["RESTARTS", (pod) => faringOf(pod).restarts],
  [
    "REASON",
    (pod) => pod.status.reason ?? faringOf(pod).waiting ?? (pod.status.allocated && "Allocated"),
  ],
  ["AGE", ({ metadata }) => ago(metadata.creationTimestamp)],
  ["SOURCE", ({ status }) => status.source, "wide"],
  ["UID", ({ metadata }) => metadata.uid, "wide"],
  [
    "MESSAGE",
    ({ status }) => status.crashLoop?.exit ?? status.message ?? status.warnings?.[0],
    "wide",
  ],
];

/** Such as `Terminated: OOMKilled, exit code 137, 5m ago`. */
function containerState(states: unknown): string | undefined {
  const kind = ["Terminated", "Waiting", "Running"].find(
    (each) => objectAt(states)[each.toLowerCase()],
  );
  if (!kind) return undefined;
  const { reason, exitCode, startedAt, finishedAt } = objectAt(states, kind.toLowerCase());
  const time = finishedAt ?? startedAt;
  const facts = [
    reason,
    exitCode !== undefined && `exit code ${exitCode}`,
    time && `${finishedAt ? "" : "started "}${ago(`${time}`)} ago`,
  ].filter(Boolean);
  return facts.length > 0 ? `${kind}: ${facts.join(", ")}` : kind;
}

export const CONTAINER_COLUMNS: Column<JsonObject>[] = [
  ["NAME", ({ name }) => `${name}`],
  ["READY", ({ ready }) => yesOrNo(ready === true)],
  ["RESTARTS", ({ restartCount }) => Number(restartCount) || 0],
  ["STATE", ({ state }) => containerState(state)],
  ["LAST STATE", ({ lastState }) => containerState(lastState)],
];

export const WORKLOAD_COLUMNS: Column<StoredWorkload>[] = [
  ["NAMESPACE", ({ metadata }) => metadata.namespace],
  ["NAME", ({ metadata }) => metadata.name],
  ["KIND", ({ kind }) => kind],
  ["READY", (workload) => `${workload.status.readyReplicas}/${desiredOf(workload)}`],
  ["UP-TO-DATE", ({ status }) => status.updatedReplicas],
  ["AVAILABLE", ({ status }) => status.availableReplicas],
  ["STATUS", (workload) => statusOfWorkload(workload).join(",")],
  ["AGE", ({ metadata }) => ago(metadata.creationTimestamp)],
  ["ALLOCATED", ({ status }) => status.allocatedReplicas, "wide"],
  ["VERSION", ({ status }) => status.version, "wide"],
  ["MESSAGE", (workload) => rolloutOf(workload).message, "wide"],
];

function configKeys({ data, binaryData, sizes }: StoredConfig): string[] {
  return Object.keys({ ...data, ...binaryData, ...sizes });
}

export const CONFIG_COLUMNS: Column<StoredConfig>[] = [
  ["NAMESPACE", ({ metadata }) => metadata.namespace],
  ["NAME", ({ metadata }) => metadata.name],
  ["KEYS", (config) => abridge(configKeys(config), 5, ",")],
  ["AGE", ({ metadata }) => ago(metadata.creationTimestamp)],
  ["TYPE", ({ type }) => type, "wide"],
  ["LABELS", (config) => pairs(labelsOf(config)), "wide"],
];

export const CONDITION_COLUMNS: Column<WorkloadStatus["conditions"][number]>[] = [
  ["TYPE", ({ type }) => type],
  ["STATUS", ({ status }) => status],
  ["REASON", ({ reason }) => reason],
  ["AGE", ({ lastTransitionTime }) => ago(lastTransitionTime)],
  ["MESSAGE", ({ message }) => message],
];

export const ENDPOINT_COLUMNS: Column<Endpoint>[] = [
  ["NAMESPACE", ({ namespace }) => namespace],
  ["NAME", ({ name }) => name],
  ["NODE", ({ node }) => node],
  ["ADDRESS", ({ address }) => address],
  [
    "PORTS",
    ({ ports }) =>
      ports.map((port) => `${port.name ? `${port.name}=` : ""}${describeClaim(port)}`).join(","),
  ],
  ["LABELS", ({ labels }) => pairs(labels), "wide"],
];

export const PORT_COLUMNS: Column<FleetPort>[] = [
  ["NODE", ({ node }) => node],
  ["PORT", describeClaim],
  ["KIND", ({ holder }) => holder.kind],
  ["HOLDER", ({ holder }) => holderName(holder)],
  ["SOURCE", ({ holder }) => holder.source],
  ["STATE", ({ holder }) => holder.state],
  ["AGE", ({ holder }) => ago(holder.since)],
  ["NAME", ({ name }) => name, "wide"],
  ["EXPIRES", ({ holder }) => holder.expiresAt, "wide"],
];

export const EVENT_COLUMNS: Column<NodeEvent>[] = [
  ["AGE", ({ lastTimestamp }) => ago(lastTimestamp)],
  ["NODE", ({ node }) => node],
  ["TYPE", ({ type }) => type],
  ["REASON", ({ reason, count }) => (count > 1 ? `${reason} (x${count})` : reason)],
  [
    "OBJECT",
    ({ involvedObject: { namespace, name } }) => (namespace ? keyOf({ namespace, name }) : name),
  ],
  ["REVISION", ({ revision }) => revision, "wide"],
  ["MESSAGE", ({ message }) => message],
];

/** The titles, and then a row for each item. */
export function toRows<Item>(
  columns: readonly Column<Item>[],
  items: readonly Item[],
  wide = false,
): string[][] {
  const shown = columns.filter(([, , only]) => wide || !only);
  return [
    shown.map(([title]) => title),
    ...items.map((item) => shown.map(([, cell]) => `${cell(item) ?? ""}` || "-")),
  ];
}
