import { spend } from "../budget";
import type { Occupancy } from "../occupancy";
import type { Claim } from "../values";
import { affinity } from "./affinity";
import { agent } from "./agent";
import { cordon } from "./cordon";
import { hostPorts } from "./host-ports";
import { ledgerLimits } from "./ledger-limits";
import { nodeName } from "./node-name";
import { assignPicks } from "./picks";
import { resources, STANDARD_RESOURCES } from "./resources";
import type { Candidate, Objection, Rule } from "./rule";
import { taints } from "./taints";

const BEFORE_PICKS: readonly Rule[] = [cordon, taints, affinity, nodeName, hostPorts];
const AFTER_PICKS: readonly Rule[] = [ledgerLimits, resources, agent];

const JUDGING_STEPS = 20;

export interface Verdict {
  /** Every one that applies, in reporting order. None means that the pod fits. */
  objections: Objection[];
  picked: Claim[];
}

export function judge(pod: Candidate, on: Occupancy): Verdict {
  spend(JUDGING_STEPS);
  const picked = assignPicks(pod, on);
  const objections = [
    ...BEFORE_PICKS.flatMap((rule) => rule(pod, on)),
    ...(Array.isArray(picked) ? [] : [picked]),
    ...AFTER_PICKS.flatMap((rule) => rule(pod, on)),
  ];
  return { objections, picked: Array.isArray(picked) && objections.length === 0 ? picked : [] };
}

/** Whether `judge` would find no objection, without collecting them all. */
export function fits(pod: Candidate, on: Occupancy): boolean {
  spend(JUDGING_STEPS);
  const passes = (rule: Rule): boolean => rule(pod, on).length === 0;
  return (
    AFTER_PICKS.every(passes) && BEFORE_PICKS.every(passes) && Array.isArray(assignPicks(pod, on))
  );
}

const REPORTING_ORDER = [
  ...["NodeUnschedulable", "TaintToleration", "NodeAffinity", "NodeName"],
  ...["HostPortConflict", "PortRangeExhausted"],
  ...STANDARD_RESOURCES.map((name) => `OutOf${name}`),
];

/** A reason's place in the reporting order. */
export function rankOf(reason: string): number {
  const index = REPORTING_ORDER.indexOf(reason);
  return index < 0 ? REPORTING_ORDER.length : index;
}
