// A Compose file that is deployed to a Swarm. Its routing mesh opens a port once on every node, for
// all replicas. Only a port with `mode: host` is bound by each task.

import { at, objectAt } from "../../core/json";
import type { Document } from "../../core/location";
import type { Requirement } from "../../core/pod/schema";
import { ANY_ADDRESS } from "../../core/ports/claim";
import { boundBy, type MappedPod, toPod } from "./mapped-pod";
import type { PortMapping } from "./ports";

/** Compose takes these, and does nothing with them. */
const ROLLOUT_KEYS = ["update_config", "rollback_config", "endpoint_mode", "mode", "labels"];

/** Under one of Compose's own names, it takes what only a Swarm has: an overlay network, or placement. */
export function isSwarmStack(
  documents: readonly Document[],
  folderAndFile: string,
  isDefaultName: boolean,
): boolean {
  const all = (key: string): unknown[] =>
    documents.flatMap(({ value }) => Object.values(objectAt(value, key)));
  const deploys = all("services").flatMap((each) => Object.keys(objectAt(each, "deploy")));
  if (deploys.includes("placement")) return true;
  if (all("networks").some((each) => at(each, "driver") === "overlay")) return true;
  const isNamedSo = deploys.length > 0 && /(^|[/._-])(stacks?|swarm)[/._-]/i.test(folderAndFile);
  return !isDefaultName && (isNamedSo || deploys.some((key) => ROLLOUT_KEYS.includes(key)));
}

export interface SwarmService {
  container: { name: string; image: string };
  mappings: readonly PortMapping[];
  hostNetwork: boolean;
  replicas: number;
  isGlobal: boolean;
  constraints: readonly string[];
  where: MappedPod["where"];
}

/** Its tasks, its ports in the mesh, or both. */
export function swarmPods(service: SwarmService): MappedPod[] {
  const { container, hostNetwork, replicas, where } = service;
  // A Swarm takes no address to publish on.
  const mappings = service.mappings.map((each) => ({ ...each, hostIP: ANY_ADDRESS }));
  const isOwn = ({ mode }: PortMapping): boolean => hostNetwork || mode === "host";
  const podOf = (ports: PortMapping[]): MappedPod =>
    toPod(container, boundBy(ports, hostNetwork), hostNetwork, where);
  const [own, meshed] = [mappings.filter(isOwn), mappings.filter((each) => !isOwn(each))];
  const mesh: MappedPod = { ...podOf(meshed), replication: "everyNode" };
  if (own.length === 0 && meshed.length > 0) return [mesh];
  const bare = podOf(own);
  const nodeSelector = service.constraints.flatMap(toRequirement);
  const tasks: MappedPod = {
    ...bare,
    demand: { ...bare.demand, nodeSelector: nodeSelector.length > 0 ? nodeSelector : undefined },
    replication: service.isGlobal ? "everyNode" : "spread",
    replicas,
  };
  return meshed.length > 0 ? [tasks, mesh] : [tasks];
}

function toRequirement(constraint: string): Requirement[] {
  const [, key, operator, value = ""] = /^([\w./-]+) *([=!])=(.*)$/.exec(constraint.trim()) ?? [];
  if (!key) return [];
  return [
    {
      key: key === "node.hostname" ? "kubernetes.io/hostname" : key.replace(/^node\.labels\./, ""),
      operator: operator === "=" ? "In" : "NotIn",
      values: [value.trim()],
    },
  ];
}
