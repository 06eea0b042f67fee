// A decision, tied back to the files and lines that it is about.

import type { Verdicts } from "../check/check";
import { lineOf } from "../check/lines";
import { describeParty, describeRival, type Rival, whenTheyClash } from "../check/rivals";
import type { CheckedPod } from "../check/together";
import type { FileLine } from "../core/errors";
import { holderName } from "../core/pod/holder";
import { type Claimant, describeTemplate } from "../core/pod/template";
import { describeClaim, overlap } from "../core/ports/claim";
import { BY_HOST_NETWORK, describeHold } from "../core/rules/host-ports";
import type { Conflict } from "../core/values";
import { describeRemark, type Remark } from "../manifest/context";

export interface Finding extends FileLine {
  level: "error" | "warning" | "note";
  title: string;
  /** Findings on one topic are told in one line, which lists their labels, or else their files. */
  topic?: string;
  label?: string;
  /** The title begins with its place. */
  located?: boolean;
  details?: string[];
  /** Other pods of the same workload with the same finding. */
  repeats?: number;
}

export function describeLocation({ file, line }: FileLine): string {
  return `${file}${line ? `:${line}` : ""}`;
}

/** Several overlays may build one object. */
export function withoutRepeats(remarks: readonly Remark[]): Remark[] {
  return [...new Map(remarks.map((each) => [describeRemark(each), each])).values()];
}

export function findingsOf(
  { decision, pods, rivals }: Verdicts,
  remarks: readonly Remark[],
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
    const told = [
      ...pod.remarks.map((each) => [`${subject}: ${each}`, each]),
      ...pod.advice.map((each) => [each, each.replace(subject, "")]),
    ];
    for (const [title = "", text = ""] of told) {
      const topic = topicOf(text);
      add(
        { ...template.where.fileLine, level: "warning", title, topic, label: template.name },
        title,
      );
    }
  }
  for (const rival of rivals) add(rivalry(rival), describeRival(rival));
  for (const remark of remarks) {
    const { where, message, unread, isNote, topic = unread ?? topicOf(message), label } = remark;
    const [title, level] = [describeRemark(remark), isNote ? "note" : "warning"] as const;
    add({ ...where.fileLine, located: true, level, title, topic, label }, title);
  }
  const ofRivals = new Set(rivals.map(describeRival));
  for (const title of decision.warnings.filter((each) => !ofRivals.has(each)))
    add({ level: "warning", title, topic: topicOf(title) }, title);
  return [...findings.values()];
}

/** The first plain words of a warning. Fields, names and numbers differ between those of one kind. */
function topicOf(warning: string): string {
  const words = warning.split(/[,:;]? /).filter((word) => /^[a-z]+$/.test(word));
  return words.slice(0, 4).join(" ");
}

function rivalry(rival: Rival): Finding {
  const { ports, ours, other } = rival;
  const there = describeLocation(lineOf(other.claimant, ports));
  return {
    ...lineOf(ours.claimant, ports),
    level: "warning",
    title: `host port ${describeClaim(ports)} is wanted by ${describeParty(ours)}, and by ${describeParty(other)} at ${there}; ${whenTheyClash(rival)}`,
    topic: whenTheyClash(rival),
    label: describeClaim(ports),
  };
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
      ...(result.unit ? [`in ${result.unit}`] : []),
      ...(conflict.freePort ? [`${conflict.freePort} is free`] : []),
    ],
  };
}
