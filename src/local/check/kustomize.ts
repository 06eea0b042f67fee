// Builds a kustomization, and ties what comes out to the files that it came from.

import { mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, isAbsolute, join, relative, resolve } from "node:path";
import type { FileLine } from "../../core/errors";
import { at } from "../../core/json";
import type { Document, Path } from "../../core/location";
import { quote } from "../../core/text";
import { ifPossible, reasonOf } from "../../host/errors";
import { identityOf, isFile, parseFile, readBytes } from "../../host/files/read";
import { MANIFEST_FILE } from "../../host/files/walk";
import { shellQuote } from "../../host/terminal";
import { hasTemplate } from "../../manifest/formats";
import type { Ignored } from "./ignored";
import { closureOf, type Kustomization } from "./kustomizations";
import { type Built, endOf, hasWord, Lines, leafAt, type Origin } from "./rendered";
import { isInstalled, type Run, runTool } from "./tool";

/** What Kustomize refuses unless it is given a flag. */
const NEEDS: [RegExp, what: string, flags: string][] = [
  [/--enable-helm/, "renders a chart", "--enable-helm"],
  [/external plugins disabled/, "uses a plugin", "--enable-alpha-plugins --enable-exec"],
  [/security; file/, "reads a file outside its folder", "--load-restrictor LoadRestrictionsNone"],
];

export class Kustomize {
  private readonly tool = [
    ["kustomize", "build"],
    ["kubectl", "kustomize"],
  ].find(([program = ""]) => isInstalled(program));
  private readonly lines = new Lines();
  private readonly parsed = new Map<string, Document[]>();

  constructor(private readonly ignored: Ignored) {}

  async build(root: Kustomization): Promise<Built> {
    const all = closureOf(root);
    const folder = dirname(root.file);
    const hasCharts = all.some((each) => each.hasCharts);
    const unread = (topic: string, why: string, flags = ""): Built => {
      const more = new Set([hasCharts ? "--enable-helm" : "", flags].filter(Boolean));
      const path = shellQuote(folder.replace(/^-/, "./-"));
      const command = [...(this.tool ?? ["kustomize", "build"]), ...more, path].join(" ");
      return { topic, unread: `is not built, since ${why}; run: ${command} | portledger check -` };
    };
    const { file = "", fault } = all.find((each) => each.fault) ?? {};
    if (fault && hasTemplate(this.lines.of(file).join("\n")))
      return { topic: "template", unread: "is a template; render it, and check the result" };
    if (fault) throw fault;
    const [remote] = all.flatMap((each) => each.remote);
    // A user name and password may be in it.
    if (remote) return unread("remote", `it fetches ${quote(remote.replace(/\/\/[^/]*@/, "//"))}`);
    if (hasCharts) return unread("--enable-helm", "it renders a chart");
    if (!this.tool) return unread("tool", "neither kustomize nor kubectl is installed");

    const run = await runWithOrigins(this.tool, folder);
    if ("output" in run) {
      const originOf = (document: Document): Origin => this.originOf(document, all, run.base);
      return { output: run.output, tool: this.tool.join(" "), originOf };
    }
    const { failure } = run;
    if (run.stopped) return unread("stopped", failure);
    if (/ is empty$/.test(failure))
      return { topic: "empty", unread: `is not built: ${endOf(failure)}` };
    const [, what, flags] = NEEDS.find(([pattern]) => pattern.test(failure)) ?? [];
    if (flags) return unread(flags, `it ${what}`, flags);
    const missing = all.flatMap(({ file, missing }) => missing.map((each) => ({ file, ...each })));
    // A submodule, a secret or a generated patch may be there when it is deployed.
    const lost = missing.find(
      ({ path, isResource }) =>
        isResource && MANIFEST_FILE.test(path) && !this.ignored.passesOver(path, false),
    );
    if (lost) return this.blame(lost.file, lost.path);
    if (missing[0]) return unread("missing", `${missing[0].path} is not here yet`);
    // Our own parser names the line.
    if (/yaml: /i.test(failure))
      for (const each of all.flatMap(({ resources }) => resources).filter(isFile))
        if (!hasTemplate(this.lines.of(each).join("\n"))) parseFile(readBytes(each), each);
        else return { topic: "template", unread: `is not built, since ${each} is a template` };
    return { broken: `${this.tool.join(" ")} fails: ${endOf(failure)}` };
  }

  private blame(file: string, path: string): Built {
    const written = relative(dirname(file), path);
    const at = this.lines.find([file], (line) => line.includes(written)) ?? { file };
    return { broken: `lists ${quote(written)}, but there is no such file`, at };
  }

  private originOf(built: Document, all: readonly Kustomization[], base: string): Origin {
    const note = at(built.value, "metadata", "annotations", "config.kubernetes.io/origin");
    const written = /^path: ["']?(.+?)["']?$/m.exec(`${note}`)?.[1];
    const root = all[0]?.file ?? "";
    const real = written && resolve(base, written);
    const file = !real ? root : isAbsolute(root) ? real : relative(identityOf("."), real);
    const originOf = (path: Path): FileLine => {
      const source = this.sourceOf(built, file);
      const leaf = leafAt(built.value, path);
      const there = { file, line: source?.lineOf(path) ?? 1 };
      if (!leaf || leafAt(source?.value, path)?.value === leaf.value) return there;
      // A patch has set it, and the outermost has the last word. Or it has only moved in a list.
      const files = [...all.flatMap((each) => [each.file, ...each.others]), file];
      const hasKey = (line: string): boolean => hasWord(line, leaf.key);
      const hasValue = (line: string): boolean => hasWord(line, leaf.value);
      // A patch that is written as an object is about the one that it names.
      const isOfOthers = (each: string): boolean =>
        this.documentsOf(each).some(({ value }) => at(value, "spec")) &&
        !this.sourceOf(built, each);
      const speaking = files.filter(
        (each) => this.lines.of(each).some(hasKey) && !isOfOthers(each),
      );
      const name = `${at(source?.value, "metadata", "name")}`;
      const naming = speaking.filter((each) => this.lines.of(each).some((l) => hasWord(l, name)));
      const tests = [
        (line: string) => hasKey(line) && hasValue(line),
        (line: string) => hasWord(line, "value") && hasValue(line),
      ];
      return this.lines.find(naming, ...tests) ?? this.lines.find(speaking, ...tests) ?? there;
    };
    return { file, originOf };
  }

  private documentsOf(file: string): Document[] {
    const documents = this.parsed.get(file) ?? ifPossible(() => parseFile(readBytes(file), file));
    this.parsed.set(file, documents ?? []);
    return documents ?? [];
  }

  /** Its name may have gained a prefix and a suffix. */
  private sourceOf({ value }: Document, file: string): Document | undefined {
    const nameOf = (each: unknown): string => `${at(each, "metadata", "name")}`;
    const [best] = this.documentsOf(file)
      .filter((each) => at(each.value, "kind") === at(value, "kind"))
      .filter((each) => nameOf(value).includes(nameOf(each.value)))
      .sort((a, b) => nameOf(b.value).length - nameOf(a.value).length);
    return best;
  }
}

/**
 * Builds it from inside another kustomization, which asks for each object's origin. If that fails,
 * it is built by itself: the tool may be too old, and its error then speaks of the user's files alone.
 */
async function runWithOrigins(tool: string[], folder: string): Promise<Run & { base: string }> {
  let base = "";
  try {
    base = realpathSync(mkdtempSync(join(tmpdir(), "portledger-")));
    const resources = [relative(base, identityOf(folder))];
    const outer = JSON.stringify({ resources, buildMetadata: ["originAnnotations"] });
    writeFileSync(join(base, "kustomization.yaml"), outer);
    const run = await runTool([...tool, base]);
    if ("output" in run || run.stopped) return { ...run, base };
  } catch (error) {
    if (base) return { failure: reasonOf(error), stopped: true, base };
  } finally {
    if (base) rmSync(base, { recursive: true, force: true });
  }
  return { ...(await runTool([...tool, resolve(folder)])), base: identityOf(folder) };
}
