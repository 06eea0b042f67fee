// A check's findings and its summary, as they are printed.

import { groupBy } from "../core/collections";
import { abridge, plural, printable } from "../core/text";
import type { Result } from "../core/values";
import { STANDARD_INPUT } from "../host/files/read";
import { paint, print } from "../host/terminal";
import type { Remark } from "../manifest/context";
import { describeLocation, type Finding } from "./findings";

const COLOURS = { error: "red", warning: "yellow", note: "dim" } as const;
const LABELS_LENGTH = 90;

/** The first finding on each topic stands for the rest. Errors stand for themselves. */
export function folded(findings: readonly Finding[]): Finding[] {
  const topics = groupBy(findings, (each) => (each.topic ? `${each.level} ${each.topic}` : each));
  return Array.from(topics.values()).flatMap(([first, ...rest]) => {
    if (!first || rest.length === 0) return first ?? [];
    const labels = [...new Set(rest.flatMap((each) => each.label ?? each.file ?? []))];
    let length = 0;
    const fitting = labels.filter((label) => {
      length += label.length + 2;
      return length <= LABELS_LENGTH;
    });
    const more = fitting.length < labels.length ? ", ..." : "";
    const names = fitting.length > 0 ? `: ${fitting.join(", ")}${more}` : "";
    const title = `${first.title} (the first of ${rest.length + 1}; --verbose lists the rest${names})`;
    return { ...first, title };
  });
}

function detailsOf({ details = [], repeats = 0 }: Finding): string[] {
  return repeats > 0 ? [...details, `the same goes for ${plural(repeats, "more pod")}`] : details;
}

export function formatFinding(finding: Finding, inColour: boolean): string[] {
  const { file, level, title } = finding;
  const style: typeof paint = (name, text) => (inColour ? paint(name, text) : text);
  const where =
    file && !finding.located ? `${style("bold", printable(describeLocation(finding)))}: ` : "";
  return [
    `${where}${style(COLOURS[level], `${level}:`)} ${printable(title)}`,
    ...detailsOf(finding).map((detail) => `    ${printable(detail)}`),
  ];
}

/** A GitHub Actions workflow command. */
export function annotate(finding: Finding): void {
  const encode = (text: string, special: RegExp): string =>
    printable(text).replace(special, encodeURIComponent);
  const { file, line, level, title } = finding;
  const properties =
    file && file !== STANDARD_INPUT
      ? ` file=${encode(file, /[%:,]/g)}${line ? `,line=${line}` : ""}`
      : "";
  const text = [title, ...detailsOf(finding)].map((each) => encode(each, /%/g)).join("%0A");
  print(`::${level === "note" ? "notice" : level}${properties}::${text}`);
}

/** Manifests and Compose projects that were read whole need no more than the last line. */
export function countsOf(
  judged: readonly string[],
  remarks: readonly Remark[],
  unusedComposeFiles: number,
  brokenFiles: number,
): { lines: string[]; isWhole: boolean } {
  const unread = [
    ...Array<string>(brokenFiles).fill("broken file"),
    ...remarks.flatMap((each) => each.unread ?? []),
    ...Array<string>(unusedComposeFiles).fill("unused Compose file"),
  ];
  const isWhole = unread.length === 0;
  if (isWhole && judged.every((kind) => kind === "manifest file" || kind === "Compose project"))
    return { lines: [], isWhole };
  const lines = [`judged: ${counted(judged) || "nothing"}`];
  return { lines: isWhole ? lines : [...lines, `not judged: ${counted(unread)}`], isWhole };
}

function counted(nouns: readonly string[]): string {
  const counts = Array.from(
    groupBy(nouns, (noun) => noun),
    ([noun, { length }]) => {
      const [head = "", ...tail] = noun.split(/(?= (?:with|under|that) | \()/);
      return plural(length, head) + tail.join("");
    },
  );
  return abridge(counts, 20);
}

export function summaryOf(results: readonly Result[], isWhole: boolean, warnings: number): string {
  const refused = results.filter((result) => !result.admitted).length;
  const fine = isWhole ? "all fit" : "no clash in what was read";
  const verdict = refused > 0 ? `${refused} refused` : fine;
  return `${plural(results.length, "pod")} checked: ${verdict}${warnings > 0 ? `, ${plural(warnings, "warning")}` : ""}`;
}
