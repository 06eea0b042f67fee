import { isObject } from "../core/json";
import type { Document } from "../core/location";
import { type Manifests, type ReadOptions, readManifests } from "./read";

/** All that a source wants. An empty set drops every pod, so it must be spelt out as one. */
export function readSourceSet(
  documents: readonly Document[],
  { profile, ...options }: ReadOptions & { profile?: string[] },
): Manifests {
  const allowEmpty = documents.every(({ value }) => isEmptyList(value));
  const manifests = readManifests([{ documents, compose: { profiles: profile } }], {
    ...options,
    allowEmpty,
  });
  requireNames(manifests);
  return manifests;
}

function requireNames({ templates }: Manifests): void {
  const unnamed = templates.find(({ generateName }) => generateName);
  if (!unnamed) return;
  throw unnamed.where
    .at("metadata", "name")
    .invalid("is required in a sync, which knows its pods by name", "FieldValueRequired");
}

export function isEmptyList(value: unknown): boolean {
  const items = isObject(value) && `${value.kind}`.endsWith("List") ? value.items : value;
  return Array.isArray(items) && items.length === 0;
}
