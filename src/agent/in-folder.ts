// The folder of manifests that the gate admits.
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { requireWithin } from "../core/errors";
import type { JsonObject } from "../core/json";
import { LIMITS } from "../core/limits";
import { keyOf } from "../core/pod/record";
import { reasonOf } from "../host/errors";
import { parseDocuments } from "../manifest/parse/documents";
import { readText } from "../manifest/parse/text";
import { readSourceSet } from "../manifest/source-set";
import { asManifest, toSubmissions } from "../manifest/submissions";
import { ORIGIN_ANNOTATION } from "./out-folder";

const MANIFEST_FILE = /^[^.].*\.(ya?ml|json)$/i;

export interface Folder {
  /** By name. */
  pods: Map<string, JsonObject>;
  /** Why a file could not be read, by its name. */
  broken: Map<string, string>;
}

function manifestFiles(folder: string): string[] {
  return readdirSync(folder)
    .filter((name) => MANIFEST_FILE.test(name))
    .sort();
}

/** Changes whenever a file does. Throws if the folder is missing, which is not the same as empty. */
export function fingerprint(folder: string): string {
  const stamps = manifestFiles(folder).map((name) => {
    const stats = statSync(join(folder, name), { throwIfNoEntry: false });
    return [name, stats?.ino, stats?.size, stats?.ctimeMs];
  });
  return JSON.stringify(stamps);
}

export function readFolder(folder: string): Folder {
  const read: Folder = { pods: new Map(), broken: new Map() };
  for (const name of manifestFiles(folder)) {
    try {
      const pods = readPods(folder, name);
      const repeated = pods.find(([key]) => read.pods.has(key));
      if (repeated) throw new Error(`pod ${repeated[0]} is also in an earlier file`);
      for (const [key, pod] of pods) read.pods.set(key, pod);
    } catch (error) {
      read.broken.set(name, reasonOf(error));
    }
  }
  return read;
}

function readPods(folder: string, file: string): [string, JsonObject][] {
  const path = join(folder, file);
  const stats = statSync(path);
  if (!stats.isFile()) throw new Error("it is not a file");
  requireWithin("bytes in the file", stats.size, LIMITS.bodyBytes);
  const documents = parseDocuments(readText(readFileSync(path), file), file);
  if (documents.length === 0) throw new Error("it is empty; to remove its pods, remove the file");
  const { templates } = readSourceSet(documents, {});
  if (templates.some(({ replication }) => replication === "compose"))
    throw new Error("a Compose file is run by Compose; admit it with portledger apply");
  return toSubmissions(templates).map((pod) => {
    if (pod.unservable)
      throw new Error(`a kubelet would refuse pod ${keyOf(pod)}: ${pod.unservable}`);
    if (pod.config)
      throw new Error(
        `pod ${keyOf(pod)} uses a ConfigMap or a Secret, which a host's own folder may not; admit it with portledger apply`,
      );
    return [keyOf(pod), asManifest(pod, { [ORIGIN_ANNOTATION]: file })];
  });
}
