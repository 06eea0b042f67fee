// A bundle is the values that one pod uses, and no others, as they were at one moment. It travels
// with its pod, so a host needs no other object to start it, and an old version keeps its own.

import { digest } from "../digest";
import { type JsonObject, objectsIn } from "../json";
import { LIMITS } from "../limits";
import type { PodConfig } from "../pod/schema";
import { abridge, byteLength, compareText, quote } from "../text";
import { type Reference, referenceOfVariable } from "./references";
import { type ConfigEntry, describeConfig, textOfValue } from "./schema";

/** By `KIND/NAME`. */
export type Bundle = Record<string, ConfigEntry[]>;

export interface Resolution {
  config: PodConfig;
  /** The bundle as JSON. Absent if the pod has to wait. */
  bundle?: string;
  warnings: string[];
}

/** Around a variable's name and value, in a manifest. */
const VARIABLE_BYTES = 24;

export function sourceOf({ kind, name }: Pick<Reference, "kind" | "name">): string {
  return `${kind}/${name}`;
}

export function entriesOf(reference: Reference, bundle: Bundle): ConfigEntry[] {
  return (bundle[sourceOf(reference)] ?? []).filter(
    ({ key, binary }) => key === (reference.key ?? key) && !(binary && reference.as === "variable"),
  );
}

/** No message has a value in it. */
export function resolve(
  namespace: string,
  references: readonly Reference[],
  find: (reference: Reference) => ConfigEntry[] | undefined,
): Resolution {
  const stored: Bundle = {};
  const used = new Map<string, Set<ConfigEntry>>();
  const [faults, warnings] = [new Set<string>(), new Set<string>()];
  let [envBytes, expandedBytes] = [0, 0];
  for (const reference of references) {
    const [source, what] = [sourceOf(reference), describeConfig({ ...reference, namespace })];
    const all = stored[source] ?? find(reference);
    if (!all && reference.as === "login")
      warnings.add(`${what} does not exist, so images are pulled without it`);
    if (!all && !reference.optional) faults.add(`${what} does not exist`);
    if (!all) continue;
    stored[source] = all;
    const entries = entriesOf(reference, stored);
    if (entries.length === 0 && reference.key !== undefined && !reference.optional)
      faults.add(`${what} has no key ${quote(reference.key)}`);
    for (const entry of entries) {
      used.set(source, (used.get(source) ?? new Set()).add(entry));
      const around = reference.target.length + entry.key.length + VARIABLE_BYTES;
      expandedBytes += around + entry.value.length;
      if (reference.as !== "variable") continue;
      const text = textOfValue(entry.value);
      if (text === undefined || text.includes("\0"))
        faults.add(`the key ${entry.key} of ${what} is not text, so only a volume can have it`);
      envBytes += around + byteLength(JSON.stringify(escaped(text ?? "")));
    }
    if (envBytes > LIMITS.podBytes || expandedBytes > LIMITS.expandedBundleBytes) break;
  }
  const bundle = JSON.stringify(
    Object.fromEntries(
      Array.from(used, ([source, own]) => [
        source,
        [...own].sort((a, b) => compareText(a.key, b.key)),
      ]),
    ),
  );
  for (const [bytes, limit, what] of [
    [envBytes, LIMITS.podBytes, "as variables"],
    [expandedBytes, LIMITS.expandedBundleBytes, "where they are repeated"],
    [bundle.length, LIMITS.bundleBytes, "in base64"],
  ] as const)
    if (bytes > limit) faults.add(`the values that it uses are over ${limit} bytes ${what}`);
  if (faults.size > 0) return { config: { waits: abridge([...faults], 5, "; ") }, warnings: [] };
  const config = { id: digest(bundle), bytes: bundle.length, envBytes };
  return { config, bundle, warnings: [...warnings] };
}

/** A kubelet expands `$(NAME)` in a written value, and never in one that it has looked up. */
function escaped(text: string): string {
  return text.replaceAll("$", "$$$$");
}

/** A static pod can refer to nothing, so its variables are written out. Of two with one name, the later counts. */
export function withVariables(spec: JsonObject, bundle: Bundle): JsonObject {
  const writeOut = (item: JsonObject): JsonObject[] => {
    const reference = referenceOfVariable(item);
    if (!reference) return [item];
    return entriesOf(reference, bundle).map(({ key, value }) => ({
      name: reference.target + (reference.key === undefined ? key : ""),
      value: escaped(textOfValue(value) ?? ""),
    }));
  };
  return mapContainers(spec, ({ envFrom, ...container }) => {
    const env = [envFrom, container.env].flatMap(objectsIn).flatMap(writeOut);
    return { ...container, env: env.length > 0 ? env : undefined };
  });
}

export function mapContainers(
  spec: JsonObject,
  change: (container: JsonObject) => JsonObject,
): JsonObject {
  const each = (list: unknown): unknown => list && objectsIn(list).map(change);
  return { ...spec, containers: each(spec.containers), initContainers: each(spec.initContainers) };
}
