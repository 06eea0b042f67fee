import { ApiError, type Client, collect, type StoredNode, type StoredPod } from "../../client";
import { keyOf, type PodName } from "../../core/pod/record";
import { matchesLabels, type Requirement } from "../../core/selectors";
import { abridge } from "../../core/text";
import { labelsOf } from "../../wire/wording";
import { inParallel } from "../parallel";
import { progress, UsageError } from "../terminal";

const KEY = "[\\w./-]+";

/** As kubectl reads it: `a=b`, `a!=b`, `a in (b,c)`, `a notin (b)`, `a` and `!a`, joined by commas. */
function parseSelector(text: string): Requirement[] {
  return text.split(/,(?![^(]*\))/).map((part): Requirement => {
    const [, not, key = "", sign, value = "", word, values = ""] =
      new RegExp(
        `^\\s*(!?)(${KEY})(?:\\s*(==?|!=)\\s*([\\w.-]*)|\\s+(in|notin)\\s*\\(([\\w.,\\s-]*)\\))?\\s*$`,
      ).exec(part) ?? [];
    if (!key || (not && (sign || word)))
      throw new UsageError(
        `cannot read ${JSON.stringify(part)} in the selector; write it as zone=a, zone!=a, zone in (a,b), zone or !zone`,
      );
    if (sign) return { key, operator: sign === "!=" ? "NotIn" : "In", values: [value] };
    if (word)
      return {
        key,
        operator: word === "in" ? "In" : "NotIn",
        values: values.split(",").map((each) => each.trim()),
      };
    return { key, operator: not ? "DoesNotExist" : "Exists", values: [] };
  });
}

export function matching<Item extends StoredNode | StoredPod>(
  items: readonly Item[],
  selector: string | undefined,
): Item[] {
  const requirements = selector === undefined ? [] : parseSelector(selector);
  return items.filter((item) => matchesLabels(requirements, labelsOf(item)));
}

export async function nodeNames(client: Client, selector?: string): Promise<string[]> {
  return matching(await collect(client.nodes()), selector).map(({ metadata }) => metadata.name);
}

export function unlessMissing(error: unknown): undefined {
  if (error instanceof ApiError && error.status.code === 404) return undefined;
  throw error;
}

/** In the order of `nodes`. A node that was deleted meanwhile has nothing. */
export async function fromEach<Item>(
  nodes: readonly string[],
  read: (node: string) => Promise<Item[]>,
): Promise<Item[]> {
  const found = new Map<string, Item[] | undefined>();
  const { step, clear } = progress("asking nodes", nodes.length);
  await inParallel(nodes, 16, async (node) => {
    found.set(node, await read(node).catch(unlessMissing));
    step();
  }).finally(clear);
  return nodes.flatMap((node) => found.get(node) ?? []);
}

export function podName(written: string, namespace: string): PodName {
  const slash = written.indexOf("/");
  return {
    namespace: slash < 0 ? namespace : written.slice(0, slash),
    name: written.slice(slash + 1),
  };
}

export interface Found {
  /** Absent for a pod that has no node. */
  node?: string;
  pod: StoredPod;
}

/** Without a node, the pod of that name wherever it is, provided there is only one. */
export async function findPod(
  client: Client,
  name: PodName,
  node: string | undefined,
): Promise<Found> {
  if (node !== undefined) return { node, pod: await client.getPod({ ...name, node }) };
  const scheduled = await client.getPod(name).catch(unlessMissing);
  if (scheduled) return { node: scheduled.spec.nodeName, pod: scheduled };
  const found = await fromEach(await nodeNames(client), async (each) => [
    { node: each, pod: await client.getPod({ ...name, node: each }) },
  ]);
  if (found.length > 1)
    throw new UsageError(
      `pod ${keyOf(name)} is on ${abridge(
        found.map((each) => each.node),
        5,
      )}; choose one with --node`,
    );
  if (!found[0])
    throw new UsageError(
      `pod ${keyOf(name)} not found on any node; portledger get pods lists them`,
    );
  return found[0];
}
