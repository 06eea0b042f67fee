// The pods of one node that crash, cannot start or wait.

import { finishes, withBudget } from "../budget";
import { groupBy } from "../collections";
import { aboutNode, type Finding } from "../fleet/problems";
import { LIMITS } from "../limits";
import { isTrouble } from "../pod/health";
import { originOf } from "../pod/origin";
import { claimsOf, isWanted, keyOf } from "../pod/record";
import type { PodRecord } from "../pod/schema";
import { describeClaims } from "../ports/claim";
import { judge } from "../rules/judge";
import { plural, timestamp } from "../text";
import { hasVoided, VOIDED } from "./bisect-manifest";
import { awaitsConfig, describeWait } from "./config";
import { type Ledger, livePods } from "./state";

type PodReason = "CrashLoop" | "PodFailing" | "PodWaiting";
type Words = Pick<Finding, "since" | "message" | "advice">;

/** For each reason. The rest are counted in one further problem. */
const MOST_PODS = 20;
const LONGEST_CAUSE = 500;

const OTHERS: Record<PodReason, string> = {
  CrashLoop: "crash",
  PodFailing: "cannot start",
  PodWaiting: "wait",
};

export function podProblems(ledger: Ledger): Finding[] {
  const { name: node = "" } = ledger.stated;
  const describe = { CrashLoop: crashing, PodFailing: failing, PodWaiting: waiting };
  const byReason = groupBy(livePods(ledger), (pod) => reasonOf(pod, ledger));
  return [...byReason].flatMap(([reason, pods]): Finding[] => {
    if (!reason) return [];
    const named = pods.slice(0, MOST_PODS).map((pod): Finding => {
      const { namespace, name, workload } = pod;
      const object = { kind: "Pod", namespace, name, node, workload: workload?.name } as const;
      return { reason, object, ...describe[reason](pod, ledger) };
    });
    if (pods.length <= MOST_PODS) return named;
    const message = `in all, ${pods.length} pods on ${node} ${OTHERS[reason]}, of which ${MOST_PODS} are listed`;
    const advice = `list them with portledger get pods --node ${node}`;
    return [...named, { reason, object: aboutNode(node), message, advice }];
  });
}

function reasonOf(pod: PodRecord, { meta }: Ledger): PodReason | undefined {
  if (pod.state === "Waiting" || awaitsConfig(pod)) return "PodWaiting";
  if (!isWanted(pod) && !(pod.reported && pod.state === "Running")) return undefined;
  // Of a silent host's pods, nothing is known.
  const health = meta.silent && !originOf(pod.source).ownNames ? undefined : pod.health;
  if (health?.crashLoop) return "CrashLoop";
  const isUnserved =
    hasVoided(pod) || (pod.unservable && meta.podReporters?.length && !pod.presentIn);
  return isTrouble(health?.waiting) || isUnserved ? "PodFailing" : undefined;
}

function subject(pod: PodRecord, { stated }: Ledger): string {
  const ports = pod.state === "Waiting" ? [] : claimsOf(pod);
  const holding = ports.length > 0 ? `, which holds ${describeClaims(ports)},` : "";
  return `pod ${keyOf(pod)} on ${stated.name}${holding}`;
}

function crashing(pod: PodRecord, ledger: Ledger): Words {
  const { restarts = 0, crashLoop } = pod.health ?? {};
  const last = crashLoop?.exit ? `; it last ended with ${crashLoop.exit}` : "";
  const command = pod.container
    ? `docker logs ${pod.container} on the host`
    : originOf(pod.source).ownNames
      ? `kubectl logs -n ${pod.namespace} ${pod.name} --previous`
      : `portledger logs pod/${keyOf(pod)} --node ${ledger.stated.name} --previous`;
  return {
    since: crashLoop && timestamp(crashLoop.since),
    message: `${subject(pod, ledger)} keeps crashing (CrashLoopBackOff), and has had ${plural(restarts, "restart")}${last}`,
    advice: `read why with ${command}`,
  };
}

function failing(pod: PodRecord, ledger: Ledger): Words {
  const why = pod.unservable ?? (hasVoided(pod) ? VOIDED : pod.health?.waiting) ?? "";
  return {
    message: `${subject(pod, ledger)} cannot start: ${why.slice(0, LONGEST_CAUSE)}`,
    advice: `check its image and its spec; portledger describe pod ${keyOf(pod)} --node ${ledger.stated.name} has the details`,
  };
}

function waiting(pod: PodRecord, ledger: Ledger): Words {
  const since = timestamp(pod.since);
  if (pod.state !== "Waiting")
    return {
      since,
      message: `${subject(pod, ledger)} ${describeWait(pod.config?.waits)}`,
      advice: "apply the ConfigMap or Secret that it names",
    };
  let why = "others are ahead of it in the queue";
  const ask = (): void => {
    why = judge({ demand: pod.demand, effort: 2 }, ledger.occupancy).objections[0]?.message ?? why;
  };
  withBudget(() => finishes(ask), LIMITS.workStepsPerShard / MOST_PODS);
  return {
    since,
    message: `${subject(pod, ledger)} waits: ${why.slice(0, LONGEST_CAUSE)}`,
    advice: `free what it waits for, or run portledger delete pod ${keyOf(pod)} --node ${ledger.stated.name}`,
  };
}
