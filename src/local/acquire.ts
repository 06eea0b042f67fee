// Gets one claim granted, for `claim` and `run`.

import type { AdmitOptions, Client } from "../client/client";
import type { PodVersion } from "../client/refs";
import { pollUntil } from "../client/time";
import type { Listener } from "../core/pod/holder";
import { holdsPorts } from "../core/pod/record";
import { meetsAny } from "../core/ports/claim";
import { portSet } from "../core/ports/port-index";
import type { Decision, Result } from "../core/values";
import { UsageError } from "../host/errors";
import { interruption } from "../host/interruption";
import { complain, tell } from "../host/terminal";
import { exitCodeOf } from "../host/tied-process";
import { explain } from "./holders";
import { listWith, type Machine, type Survey } from "./machine";
import type { ClaimFlags } from "./request";

export interface Acquired {
  decision: Decision;
  result: Result;
  pod: PodVersion;
}

/** It may ask for something else, once it has been refused for these `reasons`. */
export type ClaimMaker = (survey: Survey | undefined, reasons: ReadonlySet<string>) => object;

/** The others change nothing, and a game host may have more of them than a request takes. */
function unclaimed({ pods, listeners }: Survey): Listener[] {
  const held = portSet(pods.flatMap(({ status }) => (holdsPorts(status) ? status.ports : [])));
  return listeners.filter(({ socket }) => !held.covers(socket, () => true));
}

/** Tells of a refusal, and returns it too. After an interruption, it returns the exit code. */
export async function acquire(
  client: Client,
  machine: Machine | undefined,
  { node, namespace, ttl, wait }: ClaimFlags,
  make: ClaimMaker,
): Promise<Acquired | number> {
  const post = async (
    claim: object,
    survey: Survey | undefined,
    more: AdmitOptions,
  ): Promise<Acquired> => {
    const options = { namespace, ttlSeconds: ttl, assumeListeners: survey && true, ...more };
    const decision = await client.admit(
      node,
      survey ? listWith([claim], unclaimed(survey)) : claim,
      options,
    );
    const [result] = decision.results;
    if (!result) throw new Error("the service answered without a result");
    return { decision, result, pod: { node, namespace, name: result.name, uid: result.uid ?? "" } };
  };

  /** Undefined if it has to ask anew. The queue knows nothing of this machine's sockets. */
  const leaveQueue = async (
    claim: object,
    { pod }: Acquired,
    signal: AbortSignal,
  ): Promise<Acquired | undefined> => {
    const look = async (): Promise<[Acquired | undefined] | undefined> => {
      const survey = await machine?.clear();
      const now = await post(claim, survey, { dryRun: true, onReject: "wait" });
      const { uid, admitted, reasons, ports } = now.result;
      if (uid !== pod.uid) throw new UsageError(`claim ${pod.name} was taken out of the queue`);
      if (!admitted) return survey && reasons.length === 0 ? [undefined] : undefined;
      const isTaken = (await machine?.survey())?.listeners.some(({ socket }) =>
        meetsAny([socket], ports),
      );
      return [isTaken ? undefined : now];
    };
    let granted: Acquired | undefined;
    try {
      [granted] = await pollUntil(look, { signal });
      return granted;
    } finally {
      // Left in the queue, it would later take ports that nobody knows of.
      if (!granted)
        await client
          .deletePod(pod)
          .catch(() => complain("warning", `claim ${pod.name} may still be queued`));
    }
  };

  const interrupted = wait ? interruption() : undefined;
  for (const reasons = new Set<string>(); ; ) {
    const survey = await machine?.clear();
    const claim = make(survey, reasons);
    let answer: Acquired | undefined = await post(claim, survey, { dryRun: wait });
    for (const reason of answer.result.reasons) reasons.add(reason);
    if (!answer.result.admitted && JSON.stringify(make(survey, reasons)) !== JSON.stringify(claim))
      continue;
    if (wait) answer = await post(claim, survey, { onReject: "wait" });
    if (interrupted && answer.result.state === "Waiting") {
      tell(`waiting: ${await explain(answer.result, machine)}`);
      try {
        answer = await leaveQueue(claim, answer, interrupted);
      } catch (error) {
        if (interrupted.aborted) return exitCodeOf(interrupted.reason);
        throw error;
      }
    }
    if (!answer) continue;
    const { result, pod } = answer;
    if (!result.admitted)
      complain("refused", `${result.reason}: ${await explain(result, machine)}`);
    else if (ttl)
      result.expiresAt = (await client.renew(pod, { ttlSeconds: ttl })).status.expiresAt;
    return answer;
  }
}
