// Asks every part of the service what needs a person. A part that does not answer is a problem too.

import { StatusError } from "../core/errors";
import { type Finding, type Problem, toProblem, worstFirst } from "../core/fleet/problems";
import { timestamp } from "../core/text";
import { ALL_SHARDS, shardOf } from "../placement/shards";
import type { Env } from "./env";
import { uncheckedFinding } from "./index/ledger-checks";
import { shedFinding } from "./load/shed";
import { within } from "./rpc/liveness";
import { indexOf, OPTIONAL, tokensOf, workloadsOf } from "./rpc/stubs";
import { fullSince } from "./storage/disk";

const PATIENCE_MS = 5_000;

/** By part, since when it has not answered this isolate. */
const failing = new Map<string, string>();

async function ask(part: string, lacks: string, answer: Promise<Finding[]>): Promise<Finding[]> {
  try {
    const findings = await within(PATIENCE_MS, answer);
    failing.delete(part);
    return findings;
  } catch (error) {
    const since = failing.get(part) ?? timestamp(Date.now());
    failing.set(part, since);
    const message = `${part} does not answer, so nothing is known of ${lacks}`;
    const advice = error instanceof StatusError ? error.message : "see the service's log";
    return [
      { reason: "Unanswered", object: { kind: "Service", name: part }, since, message, advice },
    ];
  }
}

const DISK_FULL: Finding = {
  ...{ reason: "DiskFull", object: { kind: "Service", name: "disk" } },
  message: "the disk of the data folder is full, so nothing new is admitted",
  advice: "make room on it; the service then goes on by itself",
};

/** With `node`, only those of that node, its pools and its pods. */
export async function listProblems(env: Env, node?: string): Promise<Problem[]> {
  let unchecked = 0;
  const ofNodes = async (shard: number): Promise<Finding[]> => {
    const answer = await indexOf(env, shard, OPTIONAL).listProblems(node);
    unchecked += answer.unchecked;
    return [...answer.findings, ...(node ? [] : shedFinding(answer.shedding))];
  };
  const ofWorkloads = (shard: number): Promise<Finding[]> =>
    workloadsOf(env, shard, OPTIONAL).listProblems();
  const ofRest = (): Promise<Finding[]>[] => [
    ...ALL_SHARDS.map((shard) =>
      ask(`shard ${shard} of the pod directory`, "its workloads", ofWorkloads(shard)),
    ),
    ask(
      "the list of tokens",
      "revocations",
      tokensOf(env, OPTIONAL)
        .listRevoked()
        .then(() => []),
    ),
    diskFinding(env),
  ];
  const found = await Promise.all([
    ...(node ? [shardOf(node)] : ALL_SHARDS).map((shard) =>
      ask(`shard ${shard} of the fleet index`, "its nodes", ofNodes(shard)),
    ),
    ...(node ? [] : ofRest()),
  ]);
  if (unchecked > 0) found.push([uncheckedFinding(unchecked)]);
  const now = timestamp(Date.now());
  return worstFirst(found.flat().map((each) => toProblem(each, now)));
}

async function diskFinding(env: Env): Promise<Finding[]> {
  const since = await fullSince(env.PORTLEDGER_DATA);
  return since ? [{ ...DISK_FULL, since }] : [];
}
