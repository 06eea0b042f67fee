import pMap from "p-map";
import { type Client, collect, type StoredPod } from "../client";
import { isBadNode, isGone, unlessMissing } from "../client/errors";
import { originOf } from "../core/pod/origin";
import { keyOf, type PodName } from "../core/pod/record";
import { matchesLabels, parseSelector } from "../core/selectors";
import { abridge } from "../core/text";
import { EXIT, UsageError } from "../host/errors";
import { complain, progress } from "../host/terminal";
import { type Labelled, labelsOf } from "../protocol/wording";

export function matching<Item extends Labelled>(
  items: readonly Item[],
  selector: string | undefined,
): Item[] {
  const requirements = selector === undefined ? [] : parseSelector(selector);
  return items.filter((item) => matchesLabels(requirements, labelsOf(item)));
}

export async function nodeNames(client: Client, selector?: string): Promise<string[]> {
  return matching(await collect(client.nodes()), selector).map(({ metadata }) => metadata.name);
}

const MOST_TRIES = 5;

/** For a read and a write with a precondition: someone may change the object between the two. */
export async function untilUncontested<T>(change: () => Promise<T>, tries = 1): Promise<T> {
  try {
    return await change();
  } catch (error) {
    if (!isGone(error) || tries === MOST_TRIES) throw error;
    return untilUncontested(change, tries + 1);
  }
}

/** A command for many nodes goes on past one whose ledger fails. It names the node, and fails at the end. */
/** A list gives what it can, and the command fails all the same. */
export const AS_MUCH_AS_ANSWERS = {
  onUnanswered(error: string): void {
    complain("error", error);
    process.exitCode = EXIT.failed;
  },
};

export function unlessBadNode(error: unknown): undefined {
  if (!isBadNode(error)) throw error;
  AS_MUCH_AS_ANSWERS.onUnanswered(error.message);
  return undefined;
}

/** In the order of `nodes`. A node that was deleted meanwhile has nothing. */
export async function fromEach<Item>(
  nodes: readonly string[],
  read: (node: string) => Promise<Item[]>,
): Promise<Item[]> {
  const { step, clear } = progress("asking nodes", nodes.length);
  const one = (node: string): Promise<Item[] | undefined> =>
    read(node).catch(unlessMissing).catch(unlessBadNode).finally(step);
  return (await pMap(nodes, one, { concurrency: 16 }).finally(clear)).flatMap(
    (items) => items ?? [],
  );
}

export interface Found {
  /** Absent for a pod that has no node. */
  node?: string;
  pod: StoredPod;
}

export async function findPod(
  client: Client,
  name: PodName,
  node: string | undefined,
): Promise<Found> {
  if (node !== undefined) return { node, pod: await client.getPod({ ...name, node }) };
  const found = await lookForPod(client, name, node);
  if (found) return found;
  throw new UsageError(`pod ${keyOf(name)} not found on any node; portledger get pods lists them`);
}

/** Without a node, the pod of that name wherever it is, provided there is only one. */
export async function lookForPod(
  client: Client,
  name: PodName,
  node: string | undefined,
): Promise<Found | undefined> {
  const read = client.getPod({ ...name, node }).catch(unlessMissing);
  // The nodes can be asked without the directory.
  const pod = await (node === undefined ? read.catch(unlessBadNode) : read);
  if (pod || node !== undefined) return pod && { node: node ?? pod.spec.nodeName, pod };
  const all = await fromEach(await nodeNames(client), async (each) => [
    { node: each, pod: await client.getPod({ ...name, node: each }) },
  ]);
  const ours = all.filter((each) => !originOf(each.pod.status.source).ownNames);
  const found = ours.length > 0 ? ours : all;
  if (found.length <= 1) return found[0];
  const nodes = found.map((each) => each.node);
  throw new UsageError(`pod ${keyOf(name)} is on ${abridge(nodes, 5)}; choose one with --node`);
}
