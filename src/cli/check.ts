import { dirname, relative } from "node:path";
import { check } from "../check/check";
import { StatusError } from "../core/errors";
import { printable } from "../core/text";
import { EXIT, UsageError } from "../host/errors";
import { noteOn } from "../host/files/sources";
import { complain, paint, print, printJson, shellQuote, tell } from "../host/terminal";
import { readDump } from "../local/check/cluster-dump";
import { onThisHost } from "../local/check/host";
import { type RepositoryFlags, readRepository } from "../local/check/repository";
import { warningsIn } from "../manifest/context";
import { dnsLabel } from "../manifest/fields";
import { annotate, countsOf, folded, formatFinding, summaryOf } from "./check-report";
import { findingsOf, withoutRepeats } from "./findings";

interface CheckFlags extends RepositoryFlags {
  portsOnly?: boolean;
  host?: boolean;
  output: "text" | "json" | "github";
  strict?: boolean;
  verbose?: boolean;
  nodes?: number;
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
    tellOfFaults([error], paths, flags);
    return EXIT.failed;
  }
}

async function judgeFiles(paths: string[], flags: CheckFlags): Promise<number> {
  const repository = await readRepository(paths, flags);
  const { together, apart, sources, leftOut, tally } = repository;
  const say = flags.output === "json" ? tell : print;
  if (leftOut.length > 0) say(printable(`note: ${noteOn(leftOut)}`));
  const faults = [...new Map(tally.faults.map((each) => [each.message, each])).values()];
  const remarks = withoutRepeats(tally.remarks);
  if (faults[0] && tally.judged.length + remarks.length === 0) {
    if (flags.output === "json") printJson(faults[0].toStatus());
    tellOfFaults(faults, paths, flags);
    return EXIT.failed;
  }

  const dump = await readDump(flags.cluster ?? []);
  const host = flags.host ? await onThisHost(together.templates, sources) : undefined;
  const described = new Set(together.nodes.map(({ name }) => name));
  const input = {
    templates: [...dump.templates, ...(host ?? together).templates],
    nodes: [...new Map(dump.nodes.map((node) => [node.name, node])).values()]
      .filter(({ name }) => !described.has(name))
      .concat(together.nodes),
    services: [...dump.services, ...together.services],
    warnings: host?.warnings ?? [],
  };
  const options = { now: Date.now(), blankNodes: flags.nodes, offline: true };
  const checked = check(
    input,
    { ...options, portsOnly: flags.portsOnly, listeners: host?.listeners },
    apart,
  );
  const findings = findingsOf(checked, remarks);
  const { admitted, results } = checked.decision;
  const warnings = findings.filter(({ level }) => level === "warning").length;
  const verdict = flags.strict && warnings > 0 ? EXIT.refused : EXIT.fine;
  const code = !admitted ? EXIT.refused : faults.length > 0 ? EXIT.failed : verdict;

  const told = findings.filter(({ level }) => flags.output !== "json" || level === "note");
  if (flags.output === "github") for (const finding of told) annotate(finding);
  else
    for (const finding of flags.verbose ? told : folded(told))
      for (const line of formatFinding(finding, flags.output === "text")) say(line);
  tellOfFaults(faults, paths, flags);
  const counts = countsOf(tally.judged, remarks, leftOut.length, faults.length);
  for (const line of counts.lines) say(line);
  if (flags.output === "json") {
    const broken = faults.map(({ message }) => message);
    printJson({
      ...checked.decision,
      admitted: admitted && faults.length === 0,
      warnings: [...broken, ...warningsIn(remarks), ...checked.decision.warnings],
    });
  } else {
    const isWhole = counts.isWhole && !host?.warnings.length;
    print(paint(code === EXIT.fine ? "green" : "red", summaryOf(results, isWhole, warnings)));
  }
  return code;
}

function tellOfFaults(
  faults: readonly StatusError[],
  folders: readonly string[],
  { output }: CheckFlags,
): void {
  for (const { message, location } of faults) {
    if (output === "github") annotate({ ...location, level: "error", title: message });
    const { file } = location;
    const isDeep = file && folders.some((each) => /^(?!\.\.)./.test(relative(each, dirname(file))));
    complain(
      "error",
      isDeep ? `${message}; to leave it out, add --exclude ${shellQuote(file)}` : message,
    );
  }
}
