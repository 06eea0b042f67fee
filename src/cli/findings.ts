// A decision, tied back to the files and lines that it is about.

import type { Checked, CheckedPod } from "../check/together";
import type { FileLine } from "../core/errors";
import { holderName } from "../core/pod/holder";
import { type Claimant, describeTemplate } from "../core/pod/template";
import { describeClaim, overlap } from "../core/ports/claim";
import { BY_HOST_NETWORK, describeHold } from "../core/rules/host-ports";
import type { Conflict } from "../core/values";
import type { Manifests } from "../manifest/read";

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
  const findings = new Map<string, Finding>();
  const add = (finding: Finding, identity: string): void => {
    const key = `${finding.file} ${finding.line} ${finding.level} ${identity}`;
    const earlier = findings.get(key);
    findings.set(key, earlier ? { ...earlier, repeats: (earlier.repeats ?? 0) + 1 } : finding);
  };
  for (const pod of pods) {
    const { template, result } = pod;
    const subject = describeTemplate(template);
    const level = result.admitted ? "warning" : "error";
    for (const [index, conflict] of result.conflicts.entries()) {
      const [key, holder] = [holderName(conflict.holder), pod.holders?.[index]];
      const finding = clash(pod, conflict, holder);
      add(
        { ...finding, level },
        `${subject} ${describeClaim(conflict)} ${holder ? describeTemplate(holder) : key}`,
      );
    }
    if (!result.admitted && (result.conflicts.length === 0 || result.reasons.length > 1)) {
      const title = `${subject} does not fit: ${result.reasons.join(", ")}`;
      add({ ...template.where.fileLine, level, title, details: [result.message ?? ""] }, title);
    }
    for (const title of [...pod.remarks.map((each) => `${subject}: ${each}`), ...pod.advice]) {
      add({ ...template.where.fileLine, level: "warning", title }, title);
    }
  }
  for (const title of decision.warnings) {
    const at = warningLocations.get(title)?.fileLine;
    add({ ...at, located: at !== undefined, level: "warning", title }, title);
  }
  return [...findings.values()];
}

function clash(
  { result, template, nowhere }: CheckedPod,
  conflict: Conflict,
  holder: CheckedPod["template"] | undefined,
): Omit<Finding, "level"> {
  const side = (of: Claimant, pod: string | undefined, at: FileLine): string =>
    `${describeTemplate(of)}${pod && pod !== of.name ? ` (pod ${pod})` : ""} at ${describeLocation(at)}`;
  const { kind, name } = conflict.holder;
  const everyNode = nowhere ? ", and no other node fits" : "";
  return {
    file: conflict.file,
    line: conflict.line,
    title: `host port ${describeClaim(conflict)} is taken${result.node ? ` on ${result.node}` : everyNode}`,
    details: [
      `wanted by ${side(template, result.name, conflict)}`,
      holder
        ? `held by   ${side(holder, kind === "Pod" ? name : undefined, conflict.holder)}`
        : describeHold(conflict.holder),
      ...[template, holder].flatMap((each) =>
        each?.demand?.claims.some(
          (claim) => each.demand?.implied?.includes(claim.hostPort) && overlap(claim, conflict),
        )
          ? `${describeTemplate(each)} ${BY_HOST_NETWORK}`
          : [],
      ),
      ...(conflict.freePort ? [`${conflict.freePort} is free`] : []),
    ],
  };
}
