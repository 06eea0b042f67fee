import { spend } from "../budget";
import { isPodsOwnSocket } from "../occupancy";
import { holderOf, isListener, isPod, type Owner } from "../pod/holder";
import { CONTAINER, CONTAINER_ENGINE, originOf } from "../pod/origin";
import {
  ANY_ADDRESS,
  describeClaim,
  describeRange,
  LAST_PORT,
  overlap,
  rangeOf,
} from "../ports/claim";
import { freeRuns, PortIndex } from "../ports/port-index";
import { abridge } from "../text";
import { TIMINGS } from "../timings";
import type { Claim, Conflict, Holder } from "../values";
import type { Rule } from "./rule";

const FIRST_UNPRIVILEGED_PORT = 1024;
const CONFLICT_STEPS = 100;

export const BY_HOST_NETWORK =
  "claims it because hostNetwork makes each container port a host port";

export const hostPorts: Rule = (pod, { node, held }) => {
  const { demand, effort, mayOverlap, asked, rivals = [held] } = pod;
  const blocks = (by: Owner): boolean => !mayOverlap?.(by) && !isPodsOwnSocket(held, by);
  const conflicts: Conflict[] = [];
  const sentences: string[] = [];
  const listed = new Set<string>();
  // Suggestions join the ports asked for, so that two clashes are not sent to one free port.
  let spokenFor: PortIndex<unknown> = asked ?? new PortIndex();
  for (const [position, claim] of demand.claims.entries()) {
    const room = effort - conflicts.length;
    if (room <= 0) break;
    const found = rivals.flatMap((index) => index.conflicting(claim, room, blocks)).slice(0, room);
    if (found.length === 0) continue;
    spend(CONFLICT_STEPS * found.length);
    const freePort = suggest(claim, [held, spokenFor], effort);
    const instead = freePort === undefined ? undefined : { ...claim, hostPort: freePort };
    if (instead) spokenFor = spokenFor.with(-1 - position, [instead], null);

    for (const entry of found) {
      const shared = overlap(entry.claim, claim);
      if (!shared) continue;
      const holder = holderOf(entry.owner);
      // A process that listens on IPv4 and on IPv6 is in the way once.
      const ports = describeClaim(
        isListener(entry.owner) ? { ...shared, hostIP: ANY_ADDRESS } : shared,
      );
      const identity = `${holder.kind} ${holder.uid} ${holder.namespace}/${holder.name} ${ports}`;
      if (listed.has(identity)) continue;
      listed.add(identity);
      conflicts.push({ ...shared, holder, freePort });
      const where = node.name ? ` on ${node.name}` : "";
      const hint =
        instead && entry === found[0] ? `; ${describeRange(rangeOf(instead))} is free` : "";
      const adopt =
        holder.kind === "Listener"
          ? " (if that is this workload, admit it with adopt=true, or --adopt)"
          : "";
      const why = [
        demand.implied?.includes(claim.hostPort) ? `; this pod ${BY_HOST_NETWORK}` : "",
        isPod(entry.owner) && entry.owner.demand.implied?.includes(entry.claim.hostPort)
          ? `; its holder ${BY_HOST_NETWORK}`
          : "",
      ];
      sentences.push(
        `host port ${describeClaim(shared)}${where} is ${describeHold(holder)}${adopt}${why.join("")}${hint}`,
      );
    }
  }
  if (conflicts.length === 0) return [];
  const cut = conflicts.length >= effort ? "; there may be more conflicts than are listed" : "";
  return [{ reason: "HostPortConflict", message: abridge(sentences, 5, "; ") + cut, conflicts }];
};

/** Only a hint, so it is not sought for long. */
function suggest(
  claim: Claim,
  taken: readonly PortIndex<unknown>[],
  effort: number,
): number | undefined {
  const block = { protocols: [claim.protocol], hostIP: claim.hostIP, count: claim.count };
  const firstFrom = (first: number): number | undefined =>
    freeRuns(taken, block, { first, last: LAST_PORT }, 4 * effort).next().value?.first;
  return firstFrom(claim.hostPort) ?? firstFrom(FIRST_UNPRIVILEGED_PORT);
}

function describeProcess(process: string | undefined): string {
  if (!process) return "a process";
  return process.startsWith(CONTAINER) ? process : `process ${process}`;
}

export function describeHold({ kind, namespace, name, process, source, state }: Holder): string {
  if (kind === "Listener") return `in use by ${describeProcess(process)} on the host`;
  if (kind === "Reservation") return `reserved as ${name}`;
  // A quota, or another webhook, may have refused it since.
  if (originOf(source ?? "").ownNames && state === "Granted")
    return `held by pod ${namespace}/${name} (source ${source}), which was allowed but is not confirmed yet and may never exist; if so, its lease lapses within ${TIMINGS.webhookLease / 1000} s`;
  const stopping = state === "Terminating" ? ", which is still stopping" : "";
  return `held by ${source === CONTAINER_ENGINE ? "container" : "pod"} ${namespace}/${name} (source ${source})${stopping}`;
}
