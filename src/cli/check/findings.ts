// A decision, tied back to the files and lines that it is about.

import type { Checked, CheckedPod } from "../../core/check/check";
import type { FileLine } from "../../core/errors";
import { describeWorkload, type Workload } from "../../core/pod/workload";
import { describeClaim, overlap } from "../../core/ports/claim";
import { BY_HOST_NETWORK } from "../../core/rules/host-ports";
import type { Conflict } from "../../core/values";
import type { Manifests } from "../../manifest/read";

export interface Finding extends FileLine {
  level: "error" | "warning";
  title: string;
  /** The title begins with its place. */
  located?: boolean;
  details?: string[];
  /** Other pods of the same workload with the same finding. */
  repeats?: number;
}

export function describeLocation({ file, line }: FileLine): string {
  return `${file}${line ? `:${line}` : ""}`;
}

export function findingsOf(
  { decision, pods }: Checked,
  { warningLocations }: Manifests,
): Finding[] {
  const holders = new Map<string, Workload>();
  for (const { workload, result } of pods) {
    const { namespace, name, node, admitted, state } = result;
    if (admitted && state !== "Ended")
      holders.set(`${node} ${namespace}/${name}`, workload).set(`${namespace}/${name}`, workload);
  }
  const findings = new Map<string, Finding>();
  const add = (finding: Finding, identity: string): void => {
    const key = `${finding.file} ${finding.line} ${finding.level} ${identity}`;
    const earlier = findings.get(key);
    findings.set(key, earlier ? { ...earlier, repeats: (earlier.repeats ?? 0) + 1 } : finding);
  };
  for (const pod of pods) {
    const { workload, result } = pod;
    const subject = describeWorkload(workload);
    const level = result.admitted ? "warning" : "error";
    for (const conflict of result.conflicts) {
      const key = `${conflict.holder.namespace}/${conflict.holder.name}`;
      const holder = holders.get(`${result.node} ${key}`) ?? holders.get(key);
      const finding = clash(pod, conflict, holder);
      add(
        { ...finding, level },
        `${subject} ${describeClaim(conflict)} ${holder ? describeWorkload(holder) : key}`,
      );
    }
    if (!result.admitted && (result.conflicts.length === 0 || result.reasons.length > 1)) {
      const title = `${subject} does not fit: ${result.reasons.join(", ")}`;
      add({ ...workload.where.fileLine, level, title, details: [result.message ?? ""] }, title);
    }
    for (const title of [...pod.remarks.map((each) => `${subject}: ${each}`), ...pod.advice]) {
      add({ ...workload.where.fileLine, level: "warning", title }, title);
    }
  }
  for (const title of decision.warnings) {
    const at = warningLocations.get(title)?.fileLine;
    add({ ...at, located: true, level: "warning", title }, title);
  }
  return [...findings.values()];
}

function clash(
  { result, workload, nowhere }: CheckedPod,
  conflict: Conflict,
  holder: Workload | undefined,
): Omit<Finding, "level"> {
  const lineOf = (of: Workload): FileLine =>
    (of.claimLocations.find(({ claim }) => overlap(claim, conflict))?.where ?? of.where).fileLine;
  const side = (of: Workload, pod: string): string =>
    `${describeWorkload(of)}${pod === of.name ? "" : ` (pod ${pod})`} at ${describeLocation(lineOf(of))}`;
  const everyNode = nowhere ? ", and no other node fits" : "";
  return {
    ...lineOf(workload),
    title: `host port ${describeClaim(conflict)} is taken${result.node ? ` on ${result.node}` : everyNode}`,
    details: [
      `wanted by ${side(workload, result.name)}`,
      holder
        ? `held by   ${side(holder, conflict.holder.name)}`
        : `reserved as ${conflict.holder.name}`,
      ...[workload, holder].flatMap((each) =>
        each?.demand.claims.some(
          (claim) => each.demand.implied?.includes(claim.hostPort) && overlap(claim, conflict),
        )
          ? `${describeWorkload(each)} ${BY_HOST_NETWORK}`
          : [],
      ),
      ...(conflict.freePort ? [`${conflict.freePort} is free`] : []),
    ],
  };
}
