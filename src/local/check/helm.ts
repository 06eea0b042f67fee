// Renders a chart with its default values, and ties what comes out to its templates.

import { existsSync, readdirSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import type { FileLine } from "../../core/errors";
import { at, objectsIn } from "../../core/json";
import type { Document, Path } from "../../core/location";
import { ifPossible } from "../../host/errors";
import { isFile, parseFile, readBytes } from "../../host/files/read";
import { shellQuote } from "../../host/terminal";
import { toLabel } from "../../manifest/compose/names";
import { hasTemplate } from "../../manifest/formats";
import { type Built, endOf, hasWord, Lines, leafAt, type Origin } from "./rendered";
import { isInstalled, runTool } from "./tool";

/** The files and folders in a chart that only mean something to Helm. */
export const CHART_PARTS = /^(templates|charts|crds|ci|.*values.*\.(ya?ml|json))$/;

/** Any other failure may be mended by values. */
const BROKEN = /parse error|cannot load|validation: |error converting YAML/;

export function isChart(path: string): boolean {
  return basename(path) === "Chart.yaml";
}

export function isLibrary(chart: string): boolean {
  return at(valueIn(chart), "type") === "library";
}

export async function renderChart(chart: string, namespace = "default"): Promise<Built> {
  const folder = dirname(chart);
  const path = shellQuote(folder.replace(/^-/, "./-"));
  const unread = (topic: string, why: string, flags = "", before = ""): Built => ({
    topic,
    unread: `is not rendered, since ${why}; run: ${before}helm template ${path}${flags} | portledger check -`,
  });
  const lines = new Lines();
  if (!valueIn(chart) && hasTemplate(lines.of(chart).join("\n")))
    return { topic: "template", unread: "is a template; render it, and check the result" };
  const update = `helm dependency update ${path} && `;
  if (!isInstalled("helm"))
    return unread("tool", "helm is not installed", "", lacksDependencies(chart) ? update : "");

  const release =
    toLabel(basename(resolve(folder)))
      .slice(0, 40)
      .replace(/-$/, "") || "release";
  const command = ["helm", "template", release, resolve(folder), "--namespace", namespace];
  // Helm would fetch what a schema refers to. The flag came with 3.16.
  let run = await runTool([...command, "--skip-schema-validation"]);
  if ("failure" in run && run.failure.includes("unknown flag")) {
    if (lines.find([join(folder, "values.schema.json")], (line) => /"\$ref": *"http/.test(line)))
      return unread("remote", "its schema has a remote part");
    run = await runTool(command);
  }
  if ("output" in run) {
    const originOf = (document: Document, text: string): Origin =>
      templateOf(document, text, chart, lines);
    return { output: run.output, tool: "helm template", originOf };
  }
  const { failure, stopped } = run;
  if (stopped) return unread("stopped", failure);
  if (/missing in charts\/ directory|helm dependency/.test(failure))
    return unread("dependency", "its dependencies are not in charts/", "", update);
  if (!BROKEN.test(failure))
    return unread("values", `it fails with its own values (${endOf(failure)})`, " -f VALUES");
  const [, inner = "", line] = /[^/\s(]+\/(templates\/[^\s:)]+)(?::(\d+))?/.exec(failure) ?? [];
  const file = join(folder, /load values\.yaml/.test(failure) ? "values.yaml" : inner);
  const at = isFile(file) ? { file, line: Number(line) || undefined } : undefined;
  return { broken: `helm template fails: ${endOf(failure)}`, at };
}

function valueIn(file: string): unknown {
  return ifPossible(() => parseFile(readBytes(file), file)[0]?.value);
}

function lacksDependencies(chart: string): boolean {
  const folder = join(dirname(chart), "charts");
  const there = existsSync(folder) ? readdirSync(folder).length : 0;
  return there === 0 && objectsIn(at(valueIn(chart), "dependencies")).length > 0;
}

/** A dependency's templates are packed, so the user sets its values instead. */
function templateOf(rendered: Document, text: string, chart: string, lines: Lines): Origin {
  const values = join(dirname(chart), "values.yaml");
  const template = join(dirname(chart), /^# Source: [^/]+\/(.+)$/m.exec(text)?.[1] ?? "");
  const file = [template, values].find(isFile) ?? chart;
  const originOf = (path: Path): FileLine => {
    const kind = `${at(rendered.value, "kind")}`;
    const { key, value } = leafAt(rendered.value, path) ?? { key: "kind", value: kind };
    const hasKey = (line: string): boolean => hasWord(line, key);
    const hasValue = (line: string): boolean => hasWord(line, value);
    const hasBoth = (line: string): boolean => hasKey(line) && hasValue(line);
    const takesValue = (line: string): boolean =>
      hasKey(line) &&
      [...line.matchAll(/\.Values\.([\w.]+)/g)].some(
        ([, name = ""]) => `${at(valueIn(values), ...name.split("."))}` === value,
      );
    return (
      lines.find([template], hasBoth, takesValue, hasKey) ??
      (key === "kind" ? undefined : lines.find([values], hasBoth, hasValue)) ?? { file, line: 1 }
    );
  };
  return { file, originOf };
}
