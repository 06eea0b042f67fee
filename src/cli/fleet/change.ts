import { keyOf } from "../../core/pod/record";
import { describeClaims } from "../../core/ports/claim";
import { connect } from "../connect";
import { EXIT, print, printable, printJson } from "../terminal";
import { findPod, podName } from "./lookup";

interface Flags {
  node?: string;
  namespace: string;
  force?: boolean;
  output: string;
}

function say({ output }: Flags, answer: unknown, text: string): void {
  if (output === "json") printJson(answer ?? {});
  else print(printable(text));
}

export async function remove(kind: string, names: string[], flags: Flags): Promise<number> {
  const client = connect();
  const { force } = flags;
  for (const written of names) {
    if (kind === "node") {
      say(flags, await client.deleteNode(written, { force }), `node ${written} deleted`);
      continue;
    }
    const name = podName(written, flags.namespace);
    const { node, pod } = await findPod(client, name, flags.node);
    const left = await client.deletePod({ ...name, node, uid: pod.metadata.uid }, { force });
    const stopping =
      left?.status.state === "Terminating"
        ? `; it keeps ${describeClaims(left.status.ports)} until its host has stopped it`
        : "";
    say(flags, left, `pod ${keyOf(name)} deleted${node ? ` from ${node}` : ""}${stopping}`);
  }
  return EXIT.fine;
}

function setUnschedulable(
  unschedulable: boolean,
): (names: string[], flags: Flags) => Promise<number> {
  return async (names, flags) => {
    const client = connect();
    for (const name of names) {
      // A patch alone would make a node of a mistyped name.
      const { uid } = (await client.getNode(name)).metadata;
      const node = await client.patchNode(name, { metadata: { uid }, spec: { unschedulable } });
      say(flags, node, `node ${name} ${unschedulable ? "cordoned" : "uncordoned"}`);
    }
    return EXIT.fine;
  };
}

export const cordon = setUnschedulable(true);
export const uncordon = setUnschedulable(false);
