import type { StoredNode } from "../client";
import { type JsonObject, objectAt } from "../core/json";
import { quote } from "../core/text";
import { connect } from "../host/connect";
import { EXIT, UsageError } from "../host/errors";
import { say } from "../host/terminal";
import { isLabel } from "../manifest/fields";
import { labelsOf, pairs } from "../protocol/wording";
import { unlessBadNode } from "./lookup";

type Flags = { output: string };

/** `patchFor` gets the node as it is. */
export async function patchNode(
  name: string,
  patchFor: (node: StoredNode) => JsonObject,
): Promise<StoredNode> {
  const client = connect();
  const node = await client.getNode(name);
  // Without the uid, a patch would bring back a node that was deleted meanwhile.
  const { metadata, ...patch } = patchFor(node);
  return client.patchNode(name, {
    ...patch,
    metadata: { ...objectAt(metadata), uid: node.metadata.uid },
  });
}

function setUnschedulable(
  unschedulable: boolean,
): (names: string[], flags: Flags) => Promise<number> {
  return async (names, { output }) => {
    for (const name of names) {
      const node = await patchNode(name, () => ({ spec: { unschedulable } })).catch(unlessBadNode);
      if (node) say(output, node, `node ${name} ${unschedulable ? "cordoned" : "uncordoned"}`);
    }
    return EXIT.fine;
  };
}

export const cordon = setUnschedulable(true);
export const uncordon = setUnschedulable(false);

/** Null stands for a removal. */
export function parseLabels(changes: readonly string[]): Map<string, string | null> {
  const parsed = new Map<string, string | null>();
  for (const change of changes) {
    const [, key = "", value = null] = /^([^=]+)(?:=(.*)|-)$/.exec(change) ?? [];
    if (!isLabel(key, value ?? ""))
      throw new UsageError(
        `${quote(change)} is neither KEY=VALUE nor KEY-; each takes up to 63 letters, digits, and inner dots, hyphens or underscores`,
      );
    if (parsed.has(key)) throw new UsageError(`the label ${key} is given twice`);
    parsed.set(key, value);
  }
  return parsed;
}

export async function label(name: string, changes: string[], { output }: Flags): Promise<number> {
  const parsed = parseLabels(changes);
  const node = await patchNode(name, (current) => {
    // A node that never stated its labels is not judged on them, and removing one must not end that.
    const real = [...parsed].filter(
      ([key, value]) => value !== null || Object.hasOwn(labelsOf(current), key),
    );
    return real.length > 0 ? { metadata: { labels: Object.fromEntries(real) } } : {};
  });
  say(output, node, `node ${name} has ${pairs(labelsOf(node)) || "no labels"}`);
  return EXIT.fine;
}
