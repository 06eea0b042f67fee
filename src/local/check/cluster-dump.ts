// A dump of a cluster is what is so. Whatever Kubernetes has let through is read, and never judged.

import * as z from "zod";
import { at, isObject, type JsonObject, objectAt } from "../../core/json";
import { Location } from "../../core/location";
import type { NodeSettings } from "../../core/node";
import { fields, only } from "../../core/pick-fields";
import { isFinished } from "../../core/pod/record";
import type { PodTemplate } from "../../core/pod/template";
import type { NodePorts } from "../../core/ports/node-ports";
import { UsageError } from "../../host/errors";
import { documentsAt } from "../../host/files/sources";
import { orNothing } from "../../manifest/kubernetes/annotated-ports";
import {
  claimsOfExisting,
  controllerOf,
  existingPodSchema,
} from "../../manifest/kubernetes/existing-pod";
import { nodeName, readNode } from "../../manifest/kubernetes/node";
import { readResources, runningStatusSchema } from "../../manifest/kubernetes/resources";
import { readNodePorts } from "../../manifest/kubernetes/service";

export interface Dump {
  templates: PodTemplate[];
  nodes: NodeSettings[];
  services: NodePorts[];
}

export async function readDump(paths: readonly string[]): Promise<Dump> {
  const dump: Dump = { templates: [], nodes: [], services: [] };
  for (const path of paths) {
    const documents = await documentsAt(path);
    for (const document of documents) add(dump, document.value, new Location(document));
    const isKubernetes = documents.some(({ value }) => Array.isArray(value) || at(value, "kind"));
    if (!isKubernetes)
      throw new UsageError(
        `${path} is no dump of a cluster; make one with: kubectl get nodes,pods,services -A -o yaml`,
      );
  }
  return dump;
}

function add(dump: Dump, value: unknown, where: Location, impliedKind?: string): void {
  const { kind = impliedKind, items } = objectAt(value);
  if (Array.isArray(value))
    for (const [index, item] of value.entries()) add(dump, item, where.at(index), impliedKind);
  if (!isObject(value)) return;
  if (Array.isArray(items)) add(dump, items, where.at("items"), `${kind}`.replace(/List$/, ""));
  if (kind === "Pod") dump.templates.push(...readFact(value, where));
  if (kind === "Node") {
    const name = nodeName.safeParse(at(value.metadata, "name")).data;
    if (name)
      dump.nodes.push(
        orNothing(
          () =>
            readNode(
              {
                ...value,
                metadata: only(value.metadata, fields("name labels")),
                status: only(value.status, fields("allocatable")),
              },
              where,
            ).settings,
        ) ?? { name },
      );
  }
  const context = { namespace: "default", facts: true, warn: () => {} };
  const service = kind === "Service" && orNothing(() => readNodePorts(value, where, context));
  if (service) dump.services.push({ ...service, given: true });
}

/** A pod holds its ports from its binding until it has finished. */
function readFact(value: JsonObject, where: Location): PodTemplate[] {
  const pod = existingPodSchema.safeParse(value).data;
  const phase = z.string().safeParse(at(value.status, "phase")).data;
  if (!pod || isFinished(phase) || !(pod.spec?.nodeName || phase === "Running")) return [];
  const { name, namespace, labels } = pod.metadata;
  const { claims, implied } = claimsOfExisting(pod);
  const resources = orNothing(() =>
    readResources(pod.spec ?? {}, where, runningStatusSchema.safeParse(value.status).data),
  );
  const demand = {
    claims,
    implied,
    picks: [],
    resources: { ...resources, pods: "1" },
    nodeName: pod.spec?.nodeName || undefined,
  };
  return [
    {
      ...{
        kind: "Pod",
        namespace: namespace || "default",
        name,
        podName: name,
        phase: "Running",
        given: true,
      },
      ...{
        labels: z.record(z.string(), z.string()).catch({}).parse(labels),
        controller: controllerOf(pod),
      },
      ...{ demand, pools: [], replication: "none" as const, replicas: 1, warnings: [] },
      ...{
        manifest: { metadata: {}, spec: {} },
        bytes: 0,
        served: false,
        where,
        claimLocations: [],
      },
    },
  ];
}
