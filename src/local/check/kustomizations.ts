// Which files and folders each kustomization draws on. Building it is left to the user's own tool.

import { existsSync } from "node:fs";
import { basename, dirname, isAbsolute, join } from "node:path";
import { at, isObject } from "../../core/json";
import { ifPossible } from "../../host/errors";
import { identityOf, isFile, parseFile, readBytes } from "../../host/files/read";

const NAMES = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/** Their entries are objects, or the settings of a built-in plugin, which may name more files. */
const OBJECT_KEYS = /^(resources|bases|components)$/i;
const PLUGIN_KEYS = /^(generators|transformers|validators)$/i;
const PATH_KEYS =
  /^(crds|configurations|patches(StrategicMerge)?|paths?|files|envs?|valuesFile|additionalValuesFiles|targetFilePath)$/i;
/** Kustomize tries these as a repository first, even if there is such a folder. */
const REMOTE = /^(git::|[a-z][a-z\d+.-]*:\/\/|[\w.-]+@[\w.-]+[:/]|github\.com[:/])/i;

export interface Kustomization {
  file: string;
  isComponent: boolean;
  /** Those that it includes. */
  inner: Kustomization[];
  resources: string[];
  /** Its patches, and the files that it generates objects from. */
  others: string[];
  remote: string[];
  missing: { path: string; isResource: boolean }[];
  hasCharts: boolean;
  fault?: unknown;
}

export function isKustomization(path: string): boolean {
  return NAMES.includes(basename(path));
}

function kustomizationIn(folder: string): string | undefined {
  return NAMES.map((name) => join(folder, name)).find(isFile);
}

/** Itself first, and then all that it includes at any depth, each once. */
export function closureOf(root: Kustomization): Kustomization[] {
  const all = new Set([root]);
  for (const { inner } of all) for (const each of inner) all.add(each);
  return [...all];
}

export class Kustomizations {
  private readonly read = new Map<string, Kustomization>();

  get all(): Kustomization[] {
    return [...this.read.values()];
  }

  /** `ofPlugins` if its resources are the settings of plugins. */
  at(file: string, ofPlugins = false): Kustomization {
    const known = this.read.get(identityOf(file));
    if (known) return known;
    const own: Kustomization = {
      ...{ file, isComponent: false, hasCharts: false },
      ...{ inner: [], resources: [], others: [], remote: [], missing: [] },
    };
    this.read.set(identityOf(file), own);
    try {
      const written = parseFile(readBytes(file), file)[0]?.value;
      own.isComponent = at(written, "kind") === "Component";
      for (const [key, value] of Object.entries(isObject(written) ? written : {})) {
        const entries = [value].flat().filter((each) => typeof each === "string");
        own.hasCharts ||= /^helmChart/i.test(key) && Array.isArray(value) && value.length > 0;
        if (OBJECT_KEYS.test(key) || PLUGIN_KEYS.test(key))
          for (const entry of entries) this.include(own, entry, ofPlugins || PLUGIN_KEYS.test(key));
        else this.gather(own, key, value);
      }
    } catch (fault) {
      own.fault = fault;
    }
    return own;
  }

  private include(own: Kustomization, entry: string, isPlugin: boolean): void {
    const path = entry.includes("\n") ? undefined : this.locate(own, entry, !isPlugin);
    const inner = path && kustomizationIn(path);
    if (inner) own.inner.push(this.at(inner, isPlugin));
    else if (path) own.resources.push(path);
    if (!isPlugin || inner) return;
    const settings = ifPossible(() =>
      parseFile(path ? readBytes(path) : Buffer.from(entry), own.file),
    );
    for (const { value } of settings ?? []) this.gather(own, "", value);
  }

  private gather(own: Kustomization, key: string, value: unknown): void {
    if (Array.isArray(value)) for (const item of value) this.gather(own, key, item);
    // These have a `path` into an object, or are a chart's values.
    else if (/^(fieldSpecs|valuesInline|commonAnnotations|commonLabels|labels)$/i.test(key)) return;
    else if (isObject(value))
      for (const [inner, child] of Object.entries(value)) this.gather(own, inner, child);
    else if (typeof value === "string" && PATH_KEYS.test(key) && !/[\n{]/.test(value)) {
      const path = this.locate(own, /^files$/i.test(key) ? value.replace(/^[^=]*=/, "") : value);
      if (path) own.others.push(path);
    }
  }

  private locate(own: Kustomization, entry: string, isResource = false): string | undefined {
    const path = isAbsolute(entry) ? entry : join(dirname(own.file), entry);
    if (REMOTE.test(entry.trim())) own.remote.push(entry);
    else if (existsSync(path)) return path;
    else own.missing.push({ path, isResource });
    return undefined;
  }
}
