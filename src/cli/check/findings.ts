// A decision, tied back to the files and lines that it is about.

import type { Checked } from "../../core/check/check";
import type { Location } from "../../core/location";
import type { Workload } from "../../core/pod/workload";
import { describeWorkload } from "../../core/pod/workload";
import { describeClaim, overlap } from "../../core/ports/claim";
import { BY_HOST_NETWORK } from "../../core/rules/host-ports";
import type { Conflict, Result } from "../../core/values";

export interface FileLine {
  file?: string;
  line?: number;
}

export interface Finding extends FileLine {
  level: "error" | "warning";
  title: string;
  details: string[];
  /** Other pods of the same workload with the same finding. */
  repeats: number;
}

export function describeLocation({ file, line }: FileLine): string {
  return `${file}${line ? `:${line}` : ""}`;
}

/** Messages about the input begin with their place. */
export function locationIn(message: string): FileLine {
  const [, file, line] = /^(.+?\.(?:ya?ml|json|env))(?::(\d+))?[: ]/i.exec(message) ?? [];
  return { file, line: line ? Number(line) : undefined };
}

export function findingsOf({ decision, workloads }: Checked): Finding[] {
  const holders = new Map<string, Workload>();
  for (const [index, { namespace, name, node, admitted, state }] of decision.results.entries()) {
    const workload = workloads[index];
    if (workload && admitted && state !== "Ended")
      holders.set(`${node} ${namespace}/${name}`, workload).set(`${namespace}/${name}`, workload);
  }
  const findings = new Map<string, Finding>();
  const add = (finding: Omit<Finding, "repeats">, identity: string): void => {
    const key = `${finding.file} ${finding.line} ${finding.level} ${identity}`;
    const earlier = findings.get(key);
    if (earlier) earlier.repeats++;
    else findings.set(key, { ...finding, repeats: 0 });
  };
  for (const [index, result] of decision.results.entries()) {
    const workload = workloads[index];
    if (!workload) continue;
    const subject = describeWorkload(workload);
    const level = result.admitted ? "warning" : "error";
    for (const conflict of result.conflicts) {
      const key = `${conflict.holder.namespace}/${conflict.holder.name}`;
      const holder = holders.get(`${result.node} ${key}`) ?? holders.get(key);
      const finding = clash(result, conflict, workload, holder);
      add(
        { ...finding, level },
        `${subject} ${describeClaim(conflict)} ${holder ? describeWorkload(holder) : key}`,
      );
    }
    if (!result.admitted && (result.conflicts.length === 0 || result.reasons.length > 1)) {
      const title = `${subject} does not fit: ${result.reasons.join(", ")}`;
      add({ ...locate(workload.where), level, title, details: [result.message ?? ""] }, title);
    }
    // The warning that two running pods clash is already among the findings above.
    for (const warning of result.warnings.filter(
      (each) => !result.message || !each.endsWith(result.message),
    )) {
      const title = warning.includes(subject) ? warning : `${subject}: ${warning}`;
      add({ ...locate(workload.where), level: "warning", title, details: [] }, title);
    }
  }
  for (const title of decision.warnings)
    add({ ...locationIn(title), level: "warning", title, details: [] }, title);
  return [...findings.values()];
}

function clash(
  result: Result,
  conflict: Conflict,
  workload: Workload,
  holder: Workload | undefined,
): Omit<Finding, "level" | "repeats"> {
  const lineOf = (of: Workload): FileLine =>
    locate(of.claimLocations.find(({ claim }) => overlap(claim, conflict))?.where ?? of.where);
  const side = (of: Workload, pod: string): string =>
    `${describeWorkload(of)}${pod === of.name ? "" : ` (pod ${pod})`} at ${describeLocation(lineOf(of))}`;
  const everyNode =
    result.node === undefined && result.message?.startsWith("none of")
      ? ", and no other node fits"
      : "";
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

function locate(where: Location): FileLine {
  return { file: where.document.file, line: where.line };
}
