// Tells a Compose file, and a file that is no manifest at all, by what is in it.

import { at, isObject, type JsonObject } from "../core/json";
import type { Document } from "../core/location";
import type { ComposeOptions } from "./compose/compose";

/** CI pipelines and Helm values have `services` too, so a file that was only found must look the part. */
export function isCompose(value: unknown, discovered = false): boolean {
  if (!isObject(value) || typeof value.kind === "string") return false;
  if (!discovered) return "services" in value || "include" in value;
  return Object.values(isObject(value.services) ? value.services : {}).some(
    (service) =>
      isObject(service) &&
      (typeof service.image === "string" ||
        "build" in service ||
        "extends" in service ||
        Array.isArray(service.ports)),
  );
}

/** Of a document that was only found. Other files have a `kind` too, but no body that goes with it. */
export function isStray(value: JsonObject): boolean {
  const keys = new Map(Object.entries(value).map(([key, child]) => [key.toLowerCase(), child]));
  if (isCompose({ services: keys.get("services") }, true)) return false;
  if (keys.has("containers") && /^v1beta/i.test(`${keys.get("version")}`)) return false;
  const hasBody = ["spec", "metadata", "items", "desiredstate"].some((key) => keys.has(key));
  return keys.has("kind") ? !hasBody : !(keys.has("apiversion") && keys.has("spec"));
}

/**
 * By its first document, the documents of each Compose project. Those of a file are one project. In a
 * request or a pipe, which may hold many files, a document with a new name starts another.
 */
export function projectsIn({
  documents,
  discovered,
  compose,
}: {
  documents: readonly Document[];
  discovered?: boolean;
  compose?: ComposeOptions;
}): Map<Document, Document[]> {
  const projects = new Map<Document, Document[]>();
  if (!documents.some(({ value }) => isCompose(value, discovered))) return projects;
  let current: Document[] = [];
  for (const document of documents) {
    const { value } = document;
    const isLayer =
      isCompose(value) ||
      (isObject(value) && Object.keys(value).every((key) => TOP_LEVEL.test(key)));
    if (!isLayer) continue;
    const [first, name] = [at(current[0]?.value, "name"), at(value, "name")];
    if (current.length === 0 || (!compose?.files && isCompose(value) && name && name !== first)) {
      current = [];
      projects.set(document, current);
    }
    current.push(document);
  }
  return projects;
}

const TOP_LEVEL = /^(version|name|networks|volumes|configs|secrets|models|x-.*)$/;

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
