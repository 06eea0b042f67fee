// `scale`, and what `rollout` changes and follows.

import type { Client } from "../client/client";
import { pollUntil } from "../client/time";
import { type JsonObject, mergePatch, objectAt } from "../core/json";
import { keyOf, type PodName, podName } from "../core/pod/record";
import { printable } from "../core/text";
import { connect } from "../host/connect";
import { EXIT, UsageError } from "../host/errors";
import { complain, print, printJson, say, tell } from "../host/terminal";
import type { StoredWorkload } from "../protocol/schemas";
import { rolloutOf } from "../protocol/wording";
import { untilUncontested } from "./lookup";

interface Flags {
  namespace: string;
  output: string;
}

const KIND_WORD =
  /^(workload|deploy|deployment|replicaset|rs|replicationcontroller|rc|daemonset|ds)s?(\.apps)?$/i;

/** `web` or `shop/web`; as for kubectl, also `deployment/web` and `deployment web`. */
export function workloadName(words: readonly string[], namespace: string): PodName {
  const parts = words.flatMap((word) => word.split("/"));
  const named =
    parts.length > 1 && KIND_WORD.test(parts[0] ?? "") && namespace !== parts[0]
      ? parts.slice(1)
      : parts;
  if (named.length > 2 || (words.length > 1 && named === parts))
    throw new UsageError("name one workload, as NAME or NAMESPACE/NAME");
  return podName(named.join("/"), namespace);
}

export function titleOf({ kind, metadata }: StoredWorkload): string {
  return `${kind.toLowerCase()} ${keyOf(metadata)}`;
}

export async function scale(
  words: string[],
  flags: Flags & { replicas?: number },
): Promise<number> {
  const count =
    flags.replicas === undefined && words.length > 1 && /^\d{1,9}$/.test(`${words.at(-1)}`)
      ? Number(words.pop())
      : flags.replicas;
  if (count === undefined) throw new UsageError("say how many, as in `scale web --replicas 3`");
  const [client, name] = [connect(), workloadName(words, flags.namespace)];
  const scaled = await untilUncontested(async () => {
    const current = await client.getWorkload(name);
    if (current.kind === "DaemonSet")
      throw new UsageError(
        `${titleOf(current)} runs on every matching node, so it has no count to set`,
      );
    return client.putWorkload(name, { ...current, spec: { ...current.spec, replicas: count } });
  });
  say(flags.output, scaled, `${titleOf(scaled)} scaled to ${count}`);
  return EXIT.fine;
}

/** kubectl's, so that a manifest which it has restarted means the same here. */
export const RESTARTED_AT = "kubectl.kubernetes.io/restartedAt";

export function restartedAt(workload: JsonObject, time: unknown): JsonObject {
  const metadata = { annotations: { [RESTARTED_AT]: time } };
  return objectAt(mergePatch(workload, { spec: { template: { metadata } } }));
}

export async function restart(words: string[], { namespace, output }: Flags): Promise<number> {
  const [client, name] = [connect(), workloadName(words, namespace)];
  const workload = await untilUncontested(async () => {
    const current = await client.getWorkload(name);
    const { paused, updateStrategy } = current.spec;
    if (
      paused === true ||
      updateStrategy?.type === "OnDelete" ||
      current.kind.startsWith("Replica")
    )
      throw new UsageError(
        `${titleOf(current)} ${paused === true ? "is paused" : "does not roll"}, so nothing would restart; delete its pods one by one instead`,
      );
    return client.putWorkload(name, restartedAt(current, new Date().toISOString()));
  });
  say(output, workload, `${titleOf(workload)} restarted`);
  return EXIT.fine;
}

export async function undo(
  words: string[],
  { namespace, output, toRevision }: Flags & { toRevision?: number },
): Promise<number> {
  // As with kubectl, 0 stands for none.
  const workload = await connect().undoWorkload(workloadName(words, namespace), {
    toRevision: toRevision || undefined,
  });
  say(output, workload, `${titleOf(workload)} rolled back to version ${workload.status.version}`);
  return EXIT.fine;
}

export async function status(words: string[], flags: Flags & { timeout: number }): Promise<number> {
  const { workload, code } = await followRollout(
    connect(),
    workloadName(words, flags.namespace),
    flags,
  );
  if (flags.output === "json") printJson(workload);
  return code;
}

/** Tells each step, until the rollout is complete, past its own deadline, or past `timeout`. */
export async function followRollout(
  client: Client,
  name: PodName,
  { timeout, output }: { timeout: number; output: string },
): Promise<{ workload: StoredWorkload; code: number }> {
  let told = "";
  const workload = await pollUntil(
    async (isLate) => {
      const current = await client.getWorkload(name);
      const { word, message, overdue } = rolloutOf(current);
      if (word === "Complete" || word === "Unconfirmed" || overdue || isLate) return current;
      if (message !== told) tell(`waiting for ${titleOf(current)}: ${message}`);
      told = message;
      return undefined;
    },
    { timeoutMs: timeout * 1000 },
  );
  const { word, message, overdue } = rolloutOf(workload);
  if (word !== "Complete" && word !== "Unconfirmed") {
    const why = overdue ? "has passed its progress deadline" : `has not rolled out in ${timeout} s`;
    complain("error", `${titleOf(workload)} ${why}: ${message}`);
    return { workload, code: EXIT.refused };
  }
  const outcome = word === "Complete" ? "successfully rolled out" : "was handed to its nodes";
  if (output === "text") print(printable(`${titleOf(workload)} ${outcome}: ${message}`));
  return { workload, code: EXIT.fine };
}
