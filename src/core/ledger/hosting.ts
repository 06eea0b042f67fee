// A name is not a host. Any claim or report makes a node, so only evidence lets one take containers.

import type { Rejection } from "../pod/schema";
import { straysOf } from "./behind";
import type { Ledger } from "./state";

export const UNWATCHED_ANNOTATION = "portledger/unwatched";

export interface Hosting {
  /** An agent reports its pods, or an administrator vouches for one that has no agent. */
  kubelet?: "reported" | "unwatched";
  /** An administrator has set the Node. */
  described?: true;
  behind?: true;
}

/** What is looking for a node. A port claim needs nothing of it. */
export type Work = "replica" | "pod";

export function kubeletOf({ meta, stated }: Ledger): Hosting["kubelet"] {
  if (meta.podReporters?.length) return "reported";
  return stated.unwatched ? "unwatched" : undefined;
}

export function isDescribed({ node }: Ledger): boolean {
  return node !== undefined && node.manifest !== "{}" && !node.onlyCordoned;
}

export function hostingOf(ledger: Ledger): Hosting {
  return {
    kubelet: kubeletOf(ledger),
    described: isDescribed(ledger) || undefined,
    behind: straysOf(ledger).length > 0 || undefined,
  };
}

export const NO_KUBELET: Rejection = {
  reason: "NoKubelet",
  message: `no agent reports a kubelet's pods there; run portledger agent --kubelet, or annotate the Node with ${UNWATCHED_ANNOTATION}: "true"`,
};

export const NODE_BEHIND: Rejection = {
  reason: "NodeBehind",
  message: "its host runs pods that the ledger lacks; portledger describe node says what to do",
};

/** Why the service must not choose this node for `work`. */
export function unfitFor(work: Work | undefined, node: Hosting): Rejection | undefined {
  if (!work) return undefined;
  if (!node.kubelet && !(work === "pod" && node.described)) return NO_KUBELET;
  return node.behind && NODE_BEHIND;
}
