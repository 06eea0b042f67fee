import { check } from "../../core/check/check";
import { StatusError } from "../../core/errors";
import { plural } from "../../core/text";
import { dnsLabel } from "../../manifest/fields";
import { readManifests } from "../../manifest/read";
import { readSources, STANDARD_INPUT } from "../files";
import { EXIT, paint, print, printable, printJson, UsageError } from "../terminal";
import { describeLocation, type Finding, findingsOf } from "./findings";

interface CheckFlags {
  output: "text" | "json" | "github";
  strict?: boolean;
  nodes?: number;
  allowEmpty?: boolean;
  namespace?: string;
  profile?: string[];
}

export async function checkFiles(paths: string[], flags: CheckFlags): Promise<number> {
  if (paths.length === 0 && process.stdin.isTTY)
    throw new UsageError("name files or folders to check, or pipe manifests in");
  if (flags.namespace !== undefined && !dnsLabel.safeParse(flags.namespace).success) {
    throw new UsageError("--namespace must be lower-case letters, digits and inner hyphens");
  }
  try {
    return await judgeFiles(paths.length > 0 ? paths : ["-"], flags);
  } catch (error) {
    if (!(error instanceof StatusError)) throw error;
    if (flags.output === "json") printJson(error.toStatus());
    if (flags.output === "github")
      annotate({ ...error.location, level: "error", title: error.message });
    throw error;
  }
}

async function judgeFiles(paths: string[], flags: CheckFlags): Promise<number> {
  const { namespace, allowEmpty } = flags;
  const manifests = readManifests(await readSources(paths, flags.profile), {
    namespace,
    allowEmpty,
    facts: true,
  });
  const checked = check(manifests, { now: Date.now(), blankNodes: flags.nodes, offline: true });
  const { admitted, results, warnings } = checked.decision;
  const warned = warnings.length > 0 || results.some((result) => result.warnings.length > 0);
  const failed = !admitted || (flags.strict && warned);
  if (flags.output === "json") {
    printJson(checked.decision);
  } else {
    const findings = findingsOf(checked, manifests);
    for (const finding of findings) (flags.output === "github" ? annotate : printFinding)(finding);
    const refused = results.filter((result) => !result.admitted).length;
    const count = findings.filter(({ level }) => level === "warning").length;
    const summary = `${plural(results.length, "pod")} checked: ${refused > 0 ? `${refused} refused` : "all fit"}`;
    print(
      paint(failed ? "red" : "green", summary + (count > 0 ? `, ${plural(count, "warning")}` : "")),
    );
  }
  return failed ? EXIT.refused : EXIT.fine;
}

function detailsOf({ details = [], repeats = 0 }: Finding): string[] {
  return repeats > 0 ? [...details, `the same goes for ${plural(repeats, "more pod")}`] : details;
}

function printFinding(finding: Finding): void {
  const { file, level, title } = finding;
  const where =
    file && !finding.located ? `${paint("bold", printable(describeLocation(finding)))}: ` : "";
  print(`${where}${paint(level === "error" ? "red" : "yellow", `${level}:`)} ${printable(title)}`);
  for (const detail of detailsOf(finding)) print(`    ${printable(detail)}`);
}

/** A GitHub Actions workflow command. */
function annotate(finding: Finding): void {
  const encode = (text: string, special: RegExp): string =>
    printable(text).replace(special, encodeURIComponent);
  const { file, line, level, title } = finding;
  const properties =
    file && file !== STANDARD_INPUT
      ? ` file=${encode(file, /[%:,]/g)}${line ? `,line=${line}` : ""}`
      : "";
  print(
    `::${level}${properties}::${[title, ...detailsOf(finding)].map((text) => encode(text, /%/g)).join("%0A")}`,
  );
}
