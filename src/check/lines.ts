// Ties the results of a check back to the input.

import { spend } from "../core/budget";
import { zip } from "../core/collections";
import type { FileLine } from "../core/errors";
import { holderName } from "../core/pod/holder";
import { keyOf } from "../core/pod/record";
import type { Claimant, PodTemplate } from "../core/pod/template";
import { overlap } from "../core/ports/claim";
import { type NodePorts, reservationName } from "../core/ports/node-ports";
import type { Claim, Result } from "../core/values";

export interface Traced {
  template: Claimant;
  result: Result;
  /** For each conflict, its holder, if that is in the input. */
  holders?: (Claimant | undefined)[];
}

/** Gives each result, conflict and holder its file and line. */
export function trace(pods: readonly Traced[], services: readonly NodePorts[]): void {
  const holders = new Map<string, NodePorts>();
  // Of Services with one name in two files, the first has the port.
  for (const each of services)
    for (const { claim } of each.claimLocations) {
      const key = `${claim.hostPort} ${reservationName(each)}`;
      const { given, where } = holders.get(key) ?? each;
      if (given || where.document.file === each.where.document.file) holders.set(key, each);
    }
  for (const { template, result } of pods) {
    if (result.admitted && result.state !== "Ended")
      holders.set(`${result.node} ${keyOf(result)}`, template).set(keyOf(result), template);
  }
  for (const pod of pods) {
    const { template, result } = pod;
    // Replicas that are refused alike share their conflicts.
    result.conflicts = result.conflicts.map((each) => ({ ...each }));
    pod.holders = result.conflicts.map((conflict) => {
      const key = conflict.holder.kind === "Listener" ? "" : holderName(conflict.holder);
      const scope = conflict.holder.kind === "Reservation" ? conflict.hostPort : result.node;
      const holder = holders.get(`${scope} ${key}`) ?? holders.get(key);
      Object.assign(conflict, lineOf(template, conflict));
      conflict.holder = { ...conflict.holder, ...(holder && lineOf(holder, conflict)) };
      return holder;
    });
    const { file, line } = result.conflicts[0] ?? template.where.fileLine;
    Object.assign(result, { file, line });
  }
}

/** The results are in the order of the templates' replicas. A sync also has some of pods that it drops. */
export function traceDryRun(templates: readonly PodTemplate[], results: readonly Result[]): void {
  const each = templates.flatMap((template) =>
    Array<PodTemplate>(template.replicas).fill(template),
  );
  if (each.length !== results.length) return;
  trace(
    zip(each, results).map(([template, result]) => ({ template, result })),
    [],
  );
}

export function lineOf({ claimLocations, where }: Claimant, conflict: Claim): FileLine {
  spend(claimLocations.length / 4);
  const { hostPort, protocol } = conflict;
  const exact = claimLocations.find(({ claim }) => overlap(claim, conflict));
  // Two nodePorts clash whatever their protocols.
  return (
    exact ??
    claimLocations.find(
      ({ claim }) => claim.hostPort === hostPort && claim.protocol !== protocol,
    ) ?? { where }
  ).where.fileLine;
}
