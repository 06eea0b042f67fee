// Files in a folder that are not manifests as they stand.

import { existsSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { at, objectAt } from "../../core/json";
import { dnsLabel } from "../../manifest/fields";
import { decodeText } from "../../manifest/parse/text";
import { ifPossible } from "../errors";
import { isFile, parseFile, readBytes } from "./read";

/** What a check has not read, and what to do about it. */
export interface Unread {
  file: string;
  message: string;
}

const KUSTOMIZATIONS = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/** The keys of a kustomization that can change a port, a name, or where a pod runs. */
const TRANSFORMS =
  /^(patch|components|helmChart|replacements|transformers|generators|replicas|vars)/;
const CHART_PARTS = /^(templates|ci|Chart\.yaml|.*values.*\.(ya?ml|json))$/;

export const QUADLET = /\.(container|pod|kube)$/;

export function quadlet(file: string): Unread[] {
  if (!/^\s*\[(Container|Pod|Kube)\]/m.test(decodeText(readBytes(file)))) return [];
  return [
    {
      file,
      message:
        "is a Podman quadlet, whose PublishPort lines are not read; list its ports in a PortClaim, or run check --host where it runs",
    },
  ];
}

export const TEMPLATE = /\.(ya?ml|json)\.(j2|jinja2?|tpl|tmpl|gotmpl|template|erb)$/i;
export const RENDER_IT = "is a template; render it, and check the result";

export function template(file: string): Unread[] {
  const text = decodeText(readBytes(file));
  return looksLikeManifest(text) ? [{ file, message: RENDER_IT }] : [];
}

export interface Tooling {
  unread: Unread[];
  /** The files and folders that only mean something to the tool. */
  skipped: string[];
  /** That of a kustomization, for the files below it. */
  namespace?: string;
  kustomized?: boolean;
}

/** What Helm or Kustomize would have to do first in a folder with these `names`. */
export function toolingIn(folder: string, names: readonly string[]): Tooling {
  if (names.includes("Chart.yaml") && names.includes("templates")) {
    const message = `is a Helm chart, whose templates are not read; run: helm template ${folder} | portledger check -`;
    return {
      unread: [{ file: join(folder, "Chart.yaml"), message }],
      skipped: names.filter((name) => CHART_PARTS.test(name)).map((name) => join(folder, name)),
    };
  }
  const name = KUSTOMIZATIONS.find((each) => names.includes(each));
  return name ? kustomization(join(folder, name), names) : { unread: [], skipped: [] };
}

export function isKustomization(path: string): boolean {
  return KUSTOMIZATIONS.includes(basename(path));
}

function kustomization(file: string, names: readonly string[]): Tooling {
  const folder = dirname(file);
  const written = ifPossible(() => parseFile(readBytes(file), file)[0]?.value);
  const {
    resources,
    bases,
    patches,
    patchesStrategicMerge,
    patchesJson6902,
    namespace,
    namePrefix,
    nameSuffix,
  } = objectAt(written);
  const pathsIn = (...lists: unknown[]): string[] =>
    lists
      .flat()
      .map((each) => at(each, "path") ?? each)
      .filter((each) => typeof each === "string")
      .map((path) => join(folder, path));
  const elsewhere = pathsIn(resources, bases).some(
    (path) => relative(folder, path).startsWith("..") || !existsSync(path),
  );
  const transforms = Object.entries(objectAt(written)).some(
    ([key, value]) =>
      TRANSFORMS.test(key) &&
      (Array.isArray(value) || typeof value === "string") &&
      value.length > 0,
  );
  const message = `needs building, and is not read as it would be applied; run: kustomize build ${folder} | portledger check -`;
  // Overlays of one base are alternatives, so their own files would clash with each other's.
  const own =
    elsewhere || namePrefix || nameSuffix
      ? names.map((name) => join(folder, name)).filter(isFile)
      : [];
  return {
    unread:
      !written || elsewhere || transforms || namePrefix || nameSuffix ? [{ file, message }] : [],
    skipped: [file, ...own, ...pathsIn(patches, patchesStrategicMerge, patchesJson6902)],
    namespace: dnsLabel.safeParse(namespace).data,
    kustomized: true,
  };
}

/** A variable where no shell script has one. */
const FOR_ENVSUBST =
  /\b(name|namespace|replicas|(host|container|node)Port|hostIP|nodeName|cpu|memory)"?: *["']?[\w.-]{0,63}\$\{?[A-Za-z_]/;

/** Go, Jinja, ERB and envsubst templates, but not Compose's variables. */
export function hasTemplate(text: string): boolean {
  return /(?<!\$)\{[{%]|<%/.test(text) || (text.includes("apiVersion") && FOR_ENVSUBST.test(text));
}

/** For a file that does not parse. Folders also hold JSON with comments, and YAML of other dialects. */
export function looksLikeManifest(text: string): boolean {
  const kind =
    /^[\s"'{-]{0,40}kind["']?\s*:\s*["']?(Pod|Node|List|PortClaim|Deployment|\w+Set|\w*Job|ReplicationController|Rollout)\b|^\s{0,40}hostPort:/im;
  return (
    (kind.test(text) && /\b(spec|metadata|items|hostPort)["']?\s*:/.test(text)) ||
    /^containers:/m.test(text) ||
    (/^services:/m.test(text) && /^ +(image|build|ports):/m.test(text))
  );
}
