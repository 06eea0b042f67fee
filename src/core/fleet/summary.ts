// What a node tells the fleet index.

import { heldPorts } from "../ledger/held-ports";
import { type NodeStatus, nodeStatusOf } from "../ledger/node-status";
import type { Ledger, NodeRecord } from "../ledger/state";
import { LIMITS } from "../limits";
import type { NodeSettings } from "../node";
import type { Footprint } from "../occupancy";
import { ANY_ADDRESS, LAST_PORT, mergeClaims, PROTOCOLS } from "../ports/claim";
import type { Amounts } from "../quantity";
import type { Claim, HeldPort } from "../values";

/** All that placement needs, and all that the index keeps in memory. */
export interface Summary {
  name: string;
  revision: number;
  /** Without reservations, which are among the runs. */
  settings: NodeSettings;
  used: Amounts;
  footprint: Footprint;
  /** The ports that are taken. Any past the limit look free, and the node will say otherwise. */
  runs: Claim[];
  /** Why placement skips it. */
  skipped?: "NodeSilent" | "NodeQuarantined";
}

export interface Details {
  record: Omit<NodeRecord, "settings">;
  status: NodeStatus;
  decisions: Record<string, number>;
}

export interface Publication {
  name: string;
  revision: number;
  /** When the oldest change in it was made, and when it was sent. */
  changedAt: number;
  sentAt: number;
  /** Absent once the node is deleted. `held` is absent if there is too much: ask the node. */
  content?: { summary: Summary; details: Details; held?: HeldPort[] };
}

export function summarize(ledger: Ledger): Omit<Publication, "changedAt" | "sentAt"> {
  const { stated, revision, node } = ledger;
  return { name: stated.name ?? "", revision, content: node && contentOf(ledger, node) };
}

function contentOf(
  ledger: Ledger,
  { settings: _stated, ...record }: NodeRecord,
): Publication["content"] {
  const { node, held, used, footprint } = ledger.occupancy;
  const { silent, quarantine, decisions = {} } = ledger.meta;
  const everything = { hostIP: ANY_ADDRESS, hostPort: 1, count: LAST_PORT };
  const claims = PROTOCOLS.flatMap((protocol) =>
    held.conflicting({ ...everything, protocol }).map(({ claim }) => claim),
  );
  const limit = LIMITS.summaryHolders;
  const summary: Summary = {
    name: node.name ?? "",
    revision: ledger.revision,
    settings: { ...node, reservations: undefined },
    used: used.map(String).toObject(),
    footprint,
    runs: mergeClaims(claims).slice(0, LIMITS.summaryRuns),
    skipped: quarantine?.until ? "NodeQuarantined" : silent ? "NodeSilent" : undefined,
  };
  return {
    summary,
    details: { record, status: nodeStatusOf(ledger), decisions },
    held: claims.length <= limit ? heldPorts(ledger, { limit }).items : undefined,
  };
}
