import { type Client, collect, type LedgerEvent } from "../client";
import { objectsIn } from "../core/json";
import { keyOf, type PodName, podName } from "../core/pod/record";
import { describeClaim } from "../core/ports/claim";
import { connect } from "../host/connect";
import { EXIT } from "../host/errors";
import { paint, print, printJson, printTable } from "../host/terminal";
import { findPod, fromEach, nodeNames } from "../operations/lookup";
import {
  desiredOf,
  faringOf,
  labelsOf,
  pairs,
  statusOfNode,
  statusOfWorkload,
} from "../protocol/wording";
import {
  ago,
  CONDITION_COLUMNS,
  CONTAINER_COLUMNS,
  type Column,
  EVENT_COLUMNS,
  POD_COLUMNS,
  PORT_COLUMNS,
  toRows,
  yesOrNo,
} from "./columns";
import { readPorts } from "./get";

const LATEST_EVENTS = 15;

interface Flags {
  node?: string;
  namespace: string;
  output: string;
}

export async function describe(kind: string, name: string, flags: Flags): Promise<number> {
  const describeOne = { node: describeNode, workload: describeWorkload }[kind] ?? describePod;
  await describeOne(connect(), name, flags);
  return EXIT.fine;
}

async function describePod(client: Client, written: string, flags: Flags): Promise<void> {
  const name = podName(written, flags.namespace);
  const found = await findPod(client, name, flags.node).catch(async (error) => {
    if (!(await describeRefusal(client, name, flags))) throw error;
  });
  if (!found) return;
  const { node, pod } = found;
  if (flags.output === "json") return printJson(pod);
  const { metadata, status } = pod;
  const { ready, restarts, waiting } = faringOf(pod);
  printFields({
    Name: keyOf(metadata),
    Node: node ?? "none",
    State: `${status.state} (phase ${status.phase})`,
    Ready: yesOrNo(ready),
    Restarts: restarts?.toString(),
    Waiting: waiting,
    "Last crash": status.crashLoop?.exit,
    Container: status.container,
    Reason: status.reason,
    Message: status.message,
    Warning: status.warnings?.join("; "),
    Ports: status.ports
      .map((port) => `${port.name ? `${port.name} ` : ""}${describeClaim(port)}`)
      .join(", "),
    Expires: status.expiresAt,
    Source: status.source,
    [status.allocated ? "Allocated from" : "Kept by"]:
      status.workload &&
      `${status.workload.kind} ${status.workload.name} (version ${status.workload.version})`,
    "Reported by": status.reporters?.join(", "),
    Labels: pairs(labelsOf(pod)),
    Created: `${metadata.creationTimestamp} (${ago(metadata.creationTimestamp)} ago)`,
    UID: metadata.uid,
  });
  const containers = [status.initContainerStatuses, status.containerStatuses].flatMap(objectsIn);
  if (containers.length > 0) printSection("Containers", CONTAINER_COLUMNS, containers);
  if (!node) return;
  const isOwn = ({ involvedObject: about }: LedgerEvent): boolean =>
    about.name === metadata.name && about.namespace === metadata.namespace;
  printEvents("Events", node, (await collect(client.events(node))).filter(isOwn));
}

/** A cluster keeps its refused pods itself, so only the refusal is here. False if there is none. */
async function describeRefusal(client: Client, name: PodName, flags: Flags): Promise<boolean> {
  const { items = [] } = (await client.refusals({ pod: keyOf(name) }).catch(() => undefined)) ?? {};
  const refusal = items.find(
    (each) => keyOf(each) === keyOf(name) && each.node === (flags.node ?? each.node),
  );
  if (!refusal) return false;
  if (flags.output === "json") printJson(refusal);
  else
    printFields({
      Name: keyOf(refusal),
      Node: refusal.node ?? "none",
      State: `${refusal.state} (${ago(refusal.time)} ago)`,
      Reason: refusal.reason,
      Message: refusal.message,
    });
  return true;
}

async function describeWorkload(client: Client, written: string, flags: Flags): Promise<void> {
  const workload = await client.getWorkload(podName(written, flags.namespace));
  if (flags.output === "json") return printJson(workload);
  const { kind, metadata, spec, status } = workload;
  const {
    metadata: own = {},
    spec: { containers = [] },
  } = spec.template;
  const { type, rollingUpdate } = spec.strategy ?? spec.updateStrategy ?? {};
  printFields({
    Name: keyOf(metadata),
    Kind: kind,
    Status: statusOfWorkload(workload).join(", "),
    Replicas: `${desiredOf(workload)} desired, ${status.replicas} in all, ${status.updatedReplicas} up to date, ${status.readyReplicas} ready, ${status.availableReplicas} available`,
    Allocated: status.allocatedReplicas?.toString(),
    Strategy: [type, pairs(rollingUpdate)].filter(Boolean).join(" "),
    Version: status.version,
    Images: containers.map(({ image }) => image).join(", "),
    "Pod labels": pairs(own.labels),
    Warning: status.warnings?.join("; "),
    Created: `${metadata.creationTimestamp} (${ago(metadata.creationTimestamp)} ago)`,
  });
  printSection("Conditions", CONDITION_COLUMNS, status.conditions);
  const pods = await fromEach(await nodeNames(client), async (node) =>
    (await collect(client.pods(node, { live: true }))).filter(
      (pod) =>
        pod.metadata.namespace === metadata.namespace &&
        pod.status.workload?.name === metadata.name,
    ),
  );
  printSection("Pods", POD_COLUMNS, pods, "NAMESPACE");
}

async function describeNode(client: Client, name: string, { output }: Flags): Promise<void> {
  const node = await client.getNode(name);
  if (output === "json") return printJson(node);
  const { metadata, spec, status } = node;

  printFields({
    Name: metadata.name,
    Status: statusOfNode(node).join(", "),
    "Quarantined until": status.quarantinedUntil,
    Warnings: status.warnings?.join("; "),
    Labels: pairs(labelsOf(node)),
    Taints: objectsIn(spec.taints)
      .map(({ key, value, effect }) => `${key}${value ? `=${value}` : ""}:${effect}`)
      .join(", "),
    Addresses:
      objectsIn(status.addresses)
        .map(({ address }) => address)
        .join(", ") || status.reportedAddress,
    Allocatable: pairs(status.allocatable),
    Pools: status.pools
      ?.map(({ name, first, last, used }) => `${name} ${first}-${last} (${used} used)`)
      .join(", "),
    Reporters: status.reporters
      ?.map(({ name, observedAt }) => `${name} (${ago(observedAt)} ago)`)
      .join(", "),
  });
  printSection("Ports", PORT_COLUMNS, await readPorts(client, { node: name }));
  printSection("Pods", POD_COLUMNS, await collect(client.pods(name)));
  printEvents("Events", name, await collect(client.events(name)));
}

function printFields(fields: Record<string, string | undefined>): void {
  printTable(
    Object.entries(fields).flatMap(([title, value]) => (value ? [[`${title}:`, value]] : [])),
  );
}

export function printEvents(title: string, node: string, events: readonly LedgerEvent[]): void {
  const latest = events.slice(-LATEST_EVENTS).map((event) => ({ node, ...event }));
  printSection(title, EVENT_COLUMNS, latest);
}

function printSection<Item>(
  title: string,
  columns: readonly Column<Item>[],
  items: readonly Item[],
  known = "NODE",
): void {
  print(`\n${paint("bold", `${title}:`)}${items.length > 0 ? "" : " none"}`);
  const shown = columns.filter(([name]) => name !== known);
  if (items.length > 0) printTable(toRows(shown, items));
}
