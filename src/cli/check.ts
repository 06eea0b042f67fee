import { dirname, relative } from "node:path";
import { check } from "../check/together";
import { StatusError } from "../core/errors";
import { plural, printable } from "../core/text";
import { EXIT, UsageError } from "../host/errors";
import { STANDARD_INPUT } from "../host/files/read";
import { noteOn, readSources, type SourceFlags } from "../host/files/sources";
import { paint, print, printJson, tell } from "../host/terminal";
import { readDump } from "../local/check/cluster-dump";
import { onThisHost } from "../local/check/host";
import { dnsLabel } from "../manifest/fields";
import { readManifests } from "../manifest/read";
import { describeLocation, type Finding, findingsOf } from "./findings";

interface CheckFlags extends SourceFlags {
  cluster?: string[];
  portsOnly?: boolean;
  host?: boolean;
  output: "text" | "json" | "github";
  strict?: boolean;
  nodes?: number;
  allowEmpty?: boolean;
  namespace?: string;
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
    const { file } = error.location;
    if (file && liesDeepIn(paths, file))
      error.message += `; to check the rest, add --exclude ${file}`;
    throw error;
  }
}

function liesDeepIn(folders: readonly string[], file: string): boolean {
  return folders.some((folder) => /^(?!\.\.)./.test(relative(folder, dirname(file))));
}

async function judgeFiles(paths: string[], flags: CheckFlags): Promise<number> {
  const { sources, unread, leftOut } = await readSources(paths, { ...flags, lenient: true });
  if (leftOut.length > 0)
    (flags.output === "json" ? tell : print)(printable(`note: ${noteOn(leftOut)}`));
  const manifests = readManifests(sources, {
    namespace: flags.namespace,
    allowEmpty: flags.allowEmpty,
    facts: true,
    unread,
  });
  const dump = await readDump(flags.cluster ?? []);
  const host = flags.host ? await onThisHost(manifests.templates, sources) : undefined;
  const described = new Set(manifests.nodes.map(({ name }) => name));
  const input = {
    templates: [...dump.templates, ...(host ?? manifests).templates],
    nodes: [...new Map(dump.nodes.map((node) => [node.name, node])).values()]
      .filter(({ name }) => !described.has(name))
      .concat(manifests.nodes),
    services: [...dump.services, ...manifests.services],
    warnings: [...manifests.warnings, ...(host?.warnings ?? [])],
  };
  const checked = check(input, {
    now: Date.now(),
    blankNodes: flags.nodes,
    offline: true,
    portsOnly: flags.portsOnly,
    listeners: host?.listeners,
  });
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
    const fine =
      manifests.partial || host?.warnings.length ? "no clash in what was read" : "all fit";
    const summary = `${plural(results.length, "pod")} checked: ${refused > 0 ? `${refused} refused` : fine}`;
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
