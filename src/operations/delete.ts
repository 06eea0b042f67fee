import pMap from "p-map";
import { ApiError, type Client, collect } from "../client";
import { unlessMissing } from "../client/errors";
import { CONFIG_KINDS, type ConfigName } from "../core/config/schema";
import { originOf } from "../core/pod/origin";
import { keyOf, type PodName, podName } from "../core/pod/record";
import { KEPT_KINDS, type PodTemplate } from "../core/pod/template";
import { describeClaims } from "../core/ports/claim";
import { connect } from "../host/connect";
import { deleteNamed } from "../host/delete-pod";
import { EXIT, UsageError } from "../host/errors";
import { complain, say } from "../host/terminal";
import { toSubmissions } from "../manifest/submissions";
import { titleOfConfig } from "./apply-configs";
import { type InputFlags, readInput, targetsOf } from "./input";
import { type Found, findPod, lookForPod, unlessBadNode } from "./lookup";
import { titleOf } from "./rollout";

interface DeleteFlags extends Partial<InputFlags> {
  namespace: string;
  force?: boolean;
  ignoreNotFound?: boolean;
  output: string;
}

export async function remove(
  kind: string | undefined,
  names: string[],
  flags: DeleteFlags,
): Promise<number> {
  const { filename } = flags;
  if (filename ? kind !== undefined : names.length === 0)
    throw new UsageError("name what to delete, as in `delete pod web`, or else pass -f FILE");
  if (filename) return removeWritten({ ...flags, filename });
  if (flags.selector !== undefined || flags.ignoreNotFound)
    throw new UsageError("-l and --ignore-not-found need -f");
  const client = connect();
  const configKind = CONFIG_KINDS.find((each) => each.toLowerCase() === kind);
  for (const written of names) {
    if (configKind)
      await deleteConfig(client, { ...podName(written, flags.namespace), kind: configKind }, flags);
    else if (kind === "node") await deleteNode(client, written, flags).catch(unlessBadNode);
    else if (kind === "workload")
      await deleteWorkload(client, podName(written, flags.namespace), flags);
    else
      await deletePod(
        client,
        await findPod(client, podName(written, flags.namespace), flags.node),
        flags,
      );
  }
  return EXIT.fine;
}

/** What `apply` makes of the same files. All is looked for first, so that a doubt deletes nothing. */
async function removeWritten(flags: DeleteFlags & InputFlags): Promise<number> {
  const { manifests, isAboutPods, nodes } = await readInput(flags);
  const unnamed = manifests.templates.find(({ generateName }) => generateName);
  if (unnamed)
    throw unnamed.where.at("metadata", "name").invalid("is required to find the pods to delete");
  const client = connect();
  let code: number = EXIT.fine;
  const missing = (what: string): undefined => {
    if (flags.ignoreNotFound) return;
    complain("error", `${what} not found`);
    code = EXIT.failed;
  };
  // What `apply --keep` has made of them.
  const placing = flags.node === undefined && flags.selector === undefined;
  const kept: PodTemplate[] = [];
  for (const each of manifests.templates) {
    const stored =
      placing &&
      KEPT_KINDS.includes(each.kind) &&
      (await client.getWorkload(each).catch(unlessMissing));
    if (stored && stored.kind === each.kind) kept.push(each);
  }
  const pods = toSubmissions(manifests.templates.filter((each) => !kept.includes(each)));
  const targets = pods.length > 0 ? await targetsOf(client, flags) : [];
  const sought = targets.flatMap((node) =>
    pods.map(({ namespace, name }) => ({ node, namespace, name })),
  );
  const look = async ({ node, ...name }: (typeof sought)[number]): Promise<Found | undefined> => {
    const found = await lookForPod(client, name, node);
    // A namesake that Kubernetes keeps came from no file.
    if (found && !originOf(found.pod.status.source).ownNames) return found;
    return missing(`pod ${keyOf(name)}${node ? ` on ${node}` : ""}`);
  };
  const found = (
    await pMap(sought, (each) => look(each).catch(unlessBadNode), { concurrency: 8 })
  ).filter((each) => each !== undefined);
  for (const each of kept) await deleteWorkload(client, each, flags);
  // Waiters first, or they would be granted what the others give up.
  const rank = ({ pod }: Found): number => Number(pod.status.state !== "Waiting");
  for (const each of found.sort((a, b) => rank(a) - rank(b))) await deletePod(client, each, flags);
  for (const [config] of manifests.configs)
    await deleteConfig(client, config, flags).catch((error) => {
      // The pods' token may never have been able to store it.
      if (isAboutPods && error instanceof ApiError && [403, 404].includes(error.status.code))
        return complain("warning", `${titleOfConfig(config)} was not deleted: ${error.message}`);
      return unlessMissing(error) ?? missing(titleOfConfig(config));
    });
  for (const name of nodes.keys())
    await deleteReplicas(client, name, kept)
      .then(() => deleteNode(client, name, flags))
      .catch((error) => unlessMissing(error) ?? missing(`node ${name}`));
  return code;
}

/** The service stops them a moment after their workload is deleted, which is too late for their node. */
async function deleteReplicas(client: Client, node: string, kept: PodTemplate[]): Promise<void> {
  if (kept.length === 0) return;
  const owners = new Set(kept.map(keyOf));
  for (const { metadata, status } of await collect(client.pods(node, { live: true }))) {
    const { namespace, name, uid } = metadata;
    if (status.workload && owners.has(keyOf({ namespace, name: status.workload.name })))
      await client.deletePod({ namespace, name, node, uid }).catch(unlessMissing);
  }
}

async function deleteWorkload(
  client: Client,
  name: PodName,
  { output }: DeleteFlags,
): Promise<void> {
  const workload = await client.deleteWorkload(name);
  say(output, workload, `${titleOf(workload)} deleted`);
}

async function deleteConfig(
  client: Client,
  name: ConfigName,
  { output }: DeleteFlags,
): Promise<void> {
  say(output, await client.deleteConfig(name), `${titleOfConfig(name)} deleted`);
}

async function deleteNode(
  client: Client,
  name: string,
  { force, output }: DeleteFlags,
): Promise<void> {
  say(output, await client.deleteNode(name, { force }), `node ${name} deleted`);
}

async function deletePod(
  client: Client,
  { node, pod }: Found,
  { force, output }: DeleteFlags,
): Promise<void> {
  const { namespace, name, uid } = pod.metadata;
  const left = await deleteNamed(client, { namespace, name, node, uid }, pod, force);
  const stopping =
    left?.status.state === "Terminating"
      ? `; it keeps ${describeClaims(left.status.ports)} until its host has stopped it`
      : "";
  say(output, left, `pod ${keyOf(pod.metadata)} deleted${node ? ` from ${node}` : ""}${stopping}`);
  const { status } = (stopping && node && (await client.getNode(node).catch(unlessMissing))) || {};
  if (status?.behind) complain("warning", `${status.warnings?.[0]}`);
}
