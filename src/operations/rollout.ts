// `scale`, `rollout status` and `rollout undo`.

import type { Client } from "../client/client";
import { sleep } from "../client/transport";
import { keyOf, type PodName } from "../core/pod/record";
import { connect } from "../host/connect";
import {
  complain,
  EXIT,
  print,
  printable,
  printJson,
  say,
  tell,
  UsageError,
} from "../host/terminal";
import type { StoredWorkload } from "../protocol/schemas";
import { rolloutOf } from "../protocol/wording";
import { podName, untilUncontested } from "./lookup";

interface Flags {
  namespace: string;
  output: string;
}

const POLL_MS = 500;

const KIND_WORD =
  /^(workload|deploy|deployment|replicaset|rs|replicationcontroller|rc|daemonset|ds)s?(\.apps)?$/i;

/** `web` or `shop/web`; as for kubectl, also `deployment/web` and `deployment web`. */
function workloadName(words: readonly string[], namespace: string): PodName {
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

export async function undo(words: string[], { namespace, output }: Flags): Promise<number> {
  const workload = await connect().undoWorkload(workloadName(words, namespace));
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
  const deadline = Date.now() + timeout * 1000;
  for (let told = ""; ; await sleep(POLL_MS)) {
    const workload = await client.getWorkload(name);
    const { word, message, overdue } = rolloutOf(workload);
    const title = titleOf(workload);
    if (word === "Complete" || word === "Unconfirmed") {
      const outcome = word === "Complete" ? "successfully rolled out" : "was handed to its nodes";
      if (output === "text") print(printable(`${title} ${outcome}: ${message}`));
      return { workload, code: EXIT.fine };
    }
    if (overdue || Date.now() >= deadline) {
      complain(
        "error",
        `${title} ${overdue ? "has passed its progress deadline" : `has not rolled out in ${timeout} s`}: ${message}`,
      );
      return { workload, code: EXIT.refused };
    }
    if (message !== told) tell(`waiting for ${title}: ${message}`);
    told = message;
  }
}
