// What a node tells the fleet index.

import { issuedBy, straysOf } from "../ledger/behind";
import type { Absence } from "../ledger/health";
import { heldPorts } from "../ledger/held-ports";
import { type Hosting, hostingOf } from "../ledger/hosting";
import { problemsOn } from "../ledger/node-problems";
import { type NodeStatus, nodeStatusOf } from "../ledger/node-status";
import type { NodeRecord } from "../ledger/schema";
import type { Ledger } from "../ledger/state";
import { LIMITS } from "../limits";
import type { NodeSettings } from "../node";
import { type Footprint, isPodsOwnSocket } from "../occupancy";
import { isListener, isPod, type Owner } from "../pod/holder";
import { KUBERNETES } from "../pod/origin";
import type { PodName } from "../pod/record";
import { ALL_PORTS, mergeClaims, type PortRange } from "../ports/claim";
import type { Amounts } from "../quantity";
import { byteLength } from "../text";
import { TIMINGS } from "../timings";
import type { Claim, HeldPort } from "../values";
import { type NamedPod, namedPods } from "./pod-search";
import type { Finding } from "./problems";

/** All that placement needs, and all that the index keeps in memory. */
export interface Summary extends Hosting {
  name: string;
  revision: number;
  /** Without reservations, which are among the runs. */
  settings: NodeSettings;
  used: Amounts;
  footprint: Footprint;
  /** The ports that are taken. Any past the limit look free, and the node will say otherwise. */
  runs: Claim[];
  /** Of those, what the Node itself reserves. */
  reserved?: Claim[];
  /** On a node of a Kubernetes cluster: what it has from elsewhere. */
  besideCluster?: { pools: Record<string, PortRange>; held: Claim[] };
  refusedAt?: number;
  hasWaiters?: true;
  /** It has an agent, and so can go silent. */
  reports?: true;
  absence?: Absence;
  strays?: Stray[];
  /** Why placement skips it. */
  skipped?: "NodeSilent" | "NodeQuarantined" | "NodeTooLarge";
}

export interface Stray extends PodName {
  uid: string;
  issuedBy: number;
}

export interface Details {
  record: Omit<NodeRecord, "settings">;
  status: NodeStatus;
  decisions: Record<string, number>;
  /** Absent from what an earlier release has sent. */
  problems?: Finding[];
}

export interface Publication {
  name: string;
  revision: number;
  /** When the oldest change in it was made, and when it was sent. */
  changedAt: number;
  sentAt: number;
  /** Absent once the node is deleted. `held` and `pods` are absent if there is too much: ask the node. */
  content?: Content;
}

interface Content {
  summary: Summary;
  details: Details;
  held?: HeldPort[];
  pods?: NamedPod[];
}

export function summarize(ledger: Ledger): Omit<Publication, "changedAt" | "sentAt"> {
  const { stated, revision, node } = ledger;
  return { name: stated.name ?? "", revision, content: node && withinRow(contentOf(ledger, node)) };
}

function contentOf(ledger: Ledger, { settings: _stated, ...record }: NodeRecord): Content {
  const { node, held, used, footprint } = ledger.occupancy;
  const { silent, heardAt, absence, quarantine, decisions = {}, refusedAt } = ledger.meta;
  const strays = straysOf(ledger)
    .slice(0, LIMITS.summaryStrays)
    .map((pod) => ({
      namespace: pod.namespace,
      name: pod.name,
      uid: pod.uid,
      issuedBy: issuedBy(pod),
    }));
  const claims = ALL_PORTS.flatMap((all) => held.conflicting(all).map(({ claim }) => claim));
  const limit = LIMITS.summaryHolders;
  const summary: Summary = {
    name: node.name ?? "",
    revision: ledger.revision,
    settings: { ...node, reservations: undefined },
    // What the node does not offer is not judged by its use.
    used: used
      .filter((_, name) => Object.hasOwn(node.allocatable ?? {}, name))
      .map(String)
      .toObject(),
    footprint,
    runs: runsOf(claims),
    reserved:
      ledger.stated.reservations &&
      runsOf(ledger.stated.reservations.flatMap((each) => each.claims)),
    besideCluster: besideCluster(ledger),
    refusedAt,
    hasWaiters: ledger.queue.byResources.size > 0 || undefined,
    ...hostingOf(ledger),
    reports: heardAt === undefined ? undefined : true,
    absence: silent ? { since: (heardAt ?? 0) + TIMINGS.overdue } : absence,
    strays: strays.length > 0 ? strays : undefined,
    skipped: quarantine?.until ? "NodeQuarantined" : silent ? "NodeSilent" : undefined,
  };
  const status = nodeStatusOf(ledger);
  return {
    summary,
    details: { record, status, decisions, problems: problemsOn(ledger, status) },
    pods: footprint.pods <= limit ? namedPods(ledger) : undefined,
    held: claims.length <= limit ? heldPorts(ledger, { limit }).items : undefined,
  };
}

function runsOf(claims: readonly Claim[]): Claim[] {
  return mergeClaims(claims).slice(0, LIMITS.summaryRuns);
}

function besideCluster({
  podsBySource,
  host,
  stated,
  occupancy: { held },
}: Ledger): Summary["besideCluster"] {
  if (!podsBySource.has(KUBERNETES) && !host.some(({ cluster }) => cluster)) return undefined;
  const isForeign = (owner: Owner): boolean =>
    isPod(owner) ? owner.source !== KUBERNETES : isListener(owner) && !isPodsOwnSocket(held, owner);
  const entries = ALL_PORTS.flatMap((all) => held.conflicting(all, undefined, isForeign));
  return { pools: stated.pools ?? {}, held: runsOf(entries.map(({ claim }) => claim)) };
}

/** The index keeps a node in one row. What does not fit is left to the node, the least needed first. */
function withinRow(content: Content): Content {
  const { summary, details } = content;
  const [own = 0, more = 0, held = 0] = [summary, details, [content.held, content.pods]].map(
    (part) => byteLength(JSON.stringify(part)),
  );
  if (own + more + held <= LIMITS.rowBytes) return content;
  if (own + more <= LIMITS.rowBytes) return { summary, details };
  const warnings = [
    "this Node is too large for the fleet view, so placement skips it; read it by its name",
  ];
  return {
    summary: { ...summary, settings: { name: summary.name }, used: {}, skipped: "NodeTooLarge" },
    details: {
      ...details,
      record: { ...details.record, manifest: "{}" },
      status: { ...details.status, allocatable: undefined, warnings },
    },
  };
}
