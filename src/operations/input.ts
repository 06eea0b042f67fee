// What `apply` and `delete` read. It is read here, so that Compose gets this machine's variables
// and an error names its file.

import { type Client, collect } from "../client";
import { at, type JsonObject } from "../core/json";
import type { Submission } from "../core/pod/schema";
import { UsageError } from "../host/errors";
import { noteOn, readSources, type SourceFlags } from "../host/files/sources";
import { tell } from "../host/terminal";
import { labels } from "../manifest/fields";
import { type Manifests, readManifests } from "../manifest/read";
import { isEmptyList } from "../manifest/source-set";
import { toSubmissions } from "../manifest/submissions";
import { matching } from "./lookup";

export interface InputFlags extends SourceFlags {
  filename: string[];
  node?: string;
  selector?: string;
  source?: string;
  namespace?: string;
}

export interface Input {
  manifests: Manifests;
  /** False if there is nothing but Nodes, ConfigMaps and Secrets. */
  isAboutPods: boolean;
  pods: Submission[];
  /** The Node documents, by name. */
  nodes: Map<string, JsonObject>;
}

export async function readInput(flags: InputFlags): Promise<Input> {
  if (flags.node !== undefined && flags.selector !== undefined)
    throw new UsageError("pass --node or -l, not both");
  const { sources, leftOut } = await readSources(flags.filename, flags);
  if (leftOut.length > 0) tell(`note: ${noteOn(leftOut)}`);
  const documents = sources.flatMap((source) => source.documents);
  const allowEmpty =
    flags.source !== undefined &&
    documents.length > 0 &&
    documents.every(({ value }) => isEmptyList(value));
  const { namespace } = flags;
  const manifests = readManifests(sources, {
    namespace,
    allowEmpty,
    assumeNodes: true,
    configs: true,
  });
  const { templates, nodeDocuments: nodes } = manifests;
  const isAboutPods = templates.length > 0 || allowEmpty;
  return { manifests, isAboutPods, nodes, pods: toSubmissions(templates) };
}

/** Undefined stands for any node. `changed` are Nodes to take for set, by name. */
export async function targetsOf(
  client: Client,
  { node, selector }: InputFlags,
  changed: ReadonlyMap<string, JsonObject> = new Map(),
): Promise<(string | undefined)[]> {
  if (selector === undefined) return [node];
  const others = (await collect(client.nodes())).filter(
    ({ metadata }) => !changed.has(metadata.name),
  );
  const own = Array.from(changed, ([name, { metadata }]) => ({
    metadata: { name, labels: labels.parse(at(metadata, "labels") ?? {}) },
  }));
  const names = matching([...others, ...own], selector).map(({ metadata }) => metadata.name);
  if (names.length > 0) return names.sort();
  throw new UsageError(
    `no node matches ${selector}; portledger get nodes -o wide shows their labels`,
  );
}
