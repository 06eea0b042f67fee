// The problems that one ledger can see: of its node, its pools and its pods.

import { finishes, withBudget } from "../budget";
import { aboutNode, type Finding } from "../fleet/problems";
import { LIMITS } from "../limits";
import { isClaim } from "../pod/demand";
import { type HoldingPod, isPod, type Owner } from "../pod/holder";
import { CONTAINER_ENGINE, originOf, scopedName } from "../pod/origin";
import { keyOf } from "../pod/record";
import { ALL_PORTS, describeClaim, describeRange, overlap, widthOf } from "../ports/claim";
import { abridge, plural, timestamp } from "../text";
import { TIMINGS } from "../timings";
import { straysOf, warningsOfHold } from "./behind";
import { type NodeStatus, reportersAt } from "./node-status";
import { podProblems } from "./pod-problems";
import type { Ledger } from "./state";

const MOST_CLASHES = 10;

export function problemsOn(ledger: Ledger, status: NodeStatus): Finding[] {
  const clashes: Finding[] = [];
  withBudget(() => finishes(() => twoHolders(ledger, clashes)), LIMITS.workStepsPerShard);
  return [
    ...hostProblems(ledger, status),
    ...clashes,
    ...fullPools(ledger, status),
    ...podProblems(ledger),
  ];
}

function hostProblems(ledger: Ledger, { warnings = [], quarantinedUntil }: NodeStatus): Finding[] {
  const { name = "" } = ledger.stated;
  const { silent, heardAt = 0, quarantine } = ledger.meta;
  const object = aboutNode(name);
  const found: Finding[] = [];
  if (silent)
    found.push({
      ...{ reason: "NodeSilent", object, since: timestamp(heardAt) },
      message: `node ${name} has stopped reporting, so placement skips it, and its pods keep their ports`,
      advice: `check the host and its agent; if it is gone for good, run portledger delete node ${name} --force`,
    });
  const strays = straysOf(ledger).map(keyOf);
  const [hold] = warningsOfHold(ledger);
  if (hold)
    found.push({
      ...{ reason: "NodeBehind", object },
      message:
        strays.length > 0
          ? `node ${name} is Behind: its host runs ${plural(strays.length, "pod")} that the ledger does not know (${abridge(strays, 3)}), so nothing starts or stops there`
          : `node ${name} gives its kubelet no pods until its agent has reported, since data may have been lost`,
      advice: `apply or import what runs there again; portledger describe node ${name} has the commands`,
    });
  if (quarantinedUntil && quarantine?.last)
    found.push({
      ...{ reason: "NodeQuarantined", object },
      since: timestamp(quarantine.last.endedAt - quarantine.last.lengthMs),
      message: `node ${name} has rejected pods that its ledger admitted, so placement skips it until ${quarantinedUntil}`,
      advice: `see why with portledger get events --node ${name}`,
    });
  const ofKubelet = ledger.host
    .flatMap((each) => each.warnings ?? [])
    .find(({ reason }) => reason === "KubeletUnreadable")?.message;
  for (const warning of warnings.filter((each) => each !== hold))
    found.push(
      warning === ofKubelet
        ? {
            ...{ reason: "KubeletDown", object, message: `the agent of node ${name} ${warning}` },
            advice: "on the host, run systemctl status kubelet, and read the kubelet's log",
          }
        : {
            ...{ reason: "HostWarning", object, message: `node ${name} warns: ${warning}` },
            advice: `mend that on the host or in its Node; portledger describe node ${name} shows both`,
          },
    );
  return found;
}

/** With those that come by time alone. */
export function currentProblems(
  { name, status, problems = [] }: { name: string; status: NodeStatus; problems?: Finding[] },
  now: number,
): Finding[] {
  return [...problems, ...staleReporters(name, { ...status, reporters: reportersAt(now, status) })];
}

function staleReporters(node: string, { reporters = [], silent }: NodeStatus): Finding[] {
  return reporters.flatMap(({ name, observedAt: since, stale }): Finding[] => {
    const { speaksForHost, ownNames } = originOf(name);
    if (!stale || (silent && speaksForHost)) return [];
    const about = { object: aboutNode(node), since };
    const lately = `for over ${TIMINGS.stale / 60_000} minutes`;
    return [
      ownNames
        ? {
            ...{ reason: "KubernetesGuardBroken", ...about },
            message: `kube-sync has not reported node ${node} ${lately}, so its host ports are not judged by what runs now`,
            advice:
              "check that kube-sync runs, and read its log: it has to reach both the API server and this service",
          }
        : {
            ...{ reason: "ReporterStale", ...about },
            message: `the reporter ${name} has not been heard on node ${node} ${lately}, and what it last said still holds ports`,
            advice: `start it again; if it is retired, call DELETE /v1/nodes/${node}/reports/${name}`,
          },
    ];
  });
}

/** Not a pod that waits for its predecessor to go, nor a container on the port that was claimed for it. */
function areRivals(a: HoldingPod, b: HoldingPod): boolean {
  const both = [a, b];
  return (
    scopedName(a) !== scopedName(b) &&
    !both.some(({ state }, at) => state === "Terminating" && both[1 - at]?.state === "Granted") &&
    !(
      both.some(({ source, reported }) => source === CONTAINER_ENGINE && reported) &&
      both.some(({ demand, reported }) => !reported && isClaim(demand))
    )
  );
}

function twoHolders({ occupancy: { held }, stated }: Ledger, found: Finding[]): void {
  const { name = "" } = stated;
  const told = new Set<Owner>();
  for (const all of ALL_PORTS) {
    let reach = 0;
    for (const { claim, owner, first, last } of held.conflicting(all, undefined, isPod)) {
      const mayMeet = first <= reach && !told.has(owner) && found.length < MOST_CLASHES;
      reach = Math.max(reach, last);
      if (!mayMeet || !isPod(owner)) continue;
      const [rival] = held.conflicting(claim, 1, (each) => isPod(each) && areRivals(owner, each));
      if (!rival || !isPod(rival.owner)) continue;
      told.add(owner).add(rival.owner);
      const port = describeClaim(overlap(rival.claim, claim) ?? claim);
      found.push({
        ...{ reason: "PortHeldTwice", object: aboutNode(name) },
        since: timestamp(Math.max(owner.since, rival.owner.since)),
        message: `host port ${port} on ${name} is held by both pod ${keyOf(rival.owner)} and pod ${keyOf(owner)}, and only one can listen`,
        advice: "stop one of them where it was started, or give it another port",
      });
    }
  }
}

/** One that is only reserved was closed on purpose. */
function fullPools({ occupancy: { held }, stated }: Ledger, { pools = [] }: NodeStatus): Finding[] {
  const { name: node = "" } = stated;
  return pools
    .filter((pool) => pool.used >= widthOf(pool))
    .flatMap((pool): Finding[] => {
      const span = { hostPort: pool.first, count: widthOf(pool) };
      const [one] = ALL_PORTS.flatMap((all) => held.conflicting({ ...all, ...span }, 1, isPod));
      if (!one || !isPod(one.owner)) return [];
      return [
        {
          ...{ reason: "PoolFull", object: { kind: "Pool", name: pool.name, node } },
          message: `pool ${pool.name} (${describeRange(pool)}) on ${node} is full; pod ${keyOf(one.owner)}, for one, holds ${describeClaim(one.claim)}`,
          advice: "release ports, or widen the pool in the Node's spec.portPools",
        },
      ];
    });
}
