// A workload's replicas that hosts run and the data lacks. They show that the workload itself may
// be older than what runs, so it then moves nothing until somebody has applied it again.

import type { Stray, Summary } from "../core/fleet/summary";
import type { PodName } from "../core/pod/record";
import type { Rejection } from "../core/pod/schema";
import { versionInName } from "../core/pod/template";
import { abridge, plural } from "../core/text";
import { runsVersion } from "./config";
import { activeBackoff } from "./record";
import {
  countOf,
  isUnsure,
  type PlanInput,
  type ReplicaState,
  type Start,
  type StrayReplica,
} from "./replicas";

export interface StrayPlan {
  adopt: Start[];
  /** Nothing else may start or stop. */
  frozen: boolean;
  trouble?: Rejection;
}

export function planStrays(input: PlanInput, members: readonly ReplicaState[]): StrayPlan {
  const { workload, progress, nodeReplicas, now } = input;
  const known = new Set(members.map(({ name }) => name));
  const strays = (workload.deleted ? [] : input.strays).filter(({ name }) => !known.has(name));
  if (strays.length === 0) return { adopt: [], frozen: false };
  const [current] = workload.versions;
  const wasApplied = ({ issuedBy }: Stray): boolean => (progress.appliedAt ?? 0) > issuedBy;
  // Without a person's word, only where adopting them leads to no stop.
  const haveRoom =
    workload.kind === "DaemonSet" ||
    countOf(members, ({ missing }) => !missing) + strays.length <= workload.policy.replicas;
  const isWanted = (stray: StrayReplica): boolean =>
    wasApplied(stray) || (stray.version === current.id && haveRoom);
  const adopt = strays.filter(isWanted).flatMap((stray): Start[] => {
    const { node, name } = stray;
    const version =
      workload.versions.find(({ id }) => id === stray.version) ??
      (runsVersion(stray, stray.version, current) ? current : undefined);
    const onNode = nodeReplicas.find((each) => each.node === node);
    if (!version) return [];
    const mustWait =
      onNode && (isUnsure(onNode) || activeBackoff(onNode.backoffs, version.id, now));
    return mustWait ? [] : [{ node, version, name }];
  });
  const where = abridge(
    strays.map(({ name, node }) => `${name} on ${node}`),
    5,
  );
  const message = `the data lacks ${plural(strays.length, "replica")} (${where}); apply the version that runs with portledger apply --keep, or stop each with portledger delete pod`;
  const frozen = adopt.length > 0 || !strays.every(isWanted);
  return { adopt, frozen, trouble: { reason: "NodeBehind", message } };
}

export function straysAmong(nodes: readonly Summary[], workload: PodName): StrayReplica[] {
  return nodes.flatMap(({ name: node, strays = [] }) =>
    strays.flatMap((stray) => {
      const version = versionInName(workload, stray);
      return version ? { ...stray, node, version } : [];
    }),
  );
}
