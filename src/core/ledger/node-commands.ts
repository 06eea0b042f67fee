import { conflict, type StatusError } from "../errors";
import type { NodeSettings } from "../node";
import { KUBERNETES } from "../pod/origin";
import { holdsPorts, keyOf } from "../pod/record";
import { abridge, plural } from "../text";
import type { Draft } from "./draft";
import { isDescribed } from "./hosting";
import { withdraw } from "./life";
import { type Preconditions, requirePreconditions } from "./pod-commands";
import { forgetReporter } from "./report";
import { serveQueue } from "./serve-queue";
import { livePods } from "./state";
import { revokesNothing } from "./tombstone";

export interface NodeSubmission extends Preconditions {
  settings: NodeSettings;
  /** Canonical JSON, so that an unchanged node is the same text. */
  manifest: string;
}

export function putNode(draft: Draft, node: NodeSubmission, isCordon = false): void {
  const current = draft.ledger.node;
  requirePreconditions(`node ${node.settings.name}`, node, current);
  const onlyCordoned = (isCordon && current && !isDescribed(draft.ledger)) || undefined;
  if (current?.manifest === node.manifest && current.onlyCordoned === onlyCordoned) return;
  const { uid, createdAt } = current ?? {
    uid: draft.context.newUid(),
    createdAt: draft.now,
  };
  draft.setNode({ uid, createdAt, settings: node.settings, manifest: node.manifest, onlyCordoned });
}

export function nameTaken(node: string): StatusError {
  return conflict(
    `node ${node} exists; join with --node and another name, or take its place with an invitation from portledger invite --node ${node}`,
  );
}

export function deleteNode(draft: Draft, expected: Preconditions, force: boolean): void {
  const what = `node ${draft.ledger.stated.name}`;
  requirePreconditions(what, expected, draft.ledger.node);
  const holders = livePods(draft.ledger).filter(holdsPorts).map(keyOf);
  if (holders.length > 0 && !force) {
    const pods = `${plural(holders.length, "pod")} (${abridge(holders, 3)})`;
    throw conflict(`${what} still has ${pods}; delete them, or pass force=true (--force)`);
  }
  const { meta } = draft.ledger;
  const hadHost = meta.tokenIssued || meta.podReporters?.length || meta.awaitsReport;
  revokeTokens(draft);
  draft.removeNode();
  if (!hadHost && revokesNothing(meta)) draft.setMeta({ tokenless: true });
}

/** By the clock, so that even a ledger that was lost and begun again can revoke what came before. */
export function revokeTokens(draft: Draft): void {
  draft.setMeta({
    tokenEpoch: Math.max(draft.now, (draft.ledger.meta.tokenEpoch ?? 0) + 1),
    tokenless: undefined,
  });
}

/** For a dry run that is to follow a change to the node. */
export function assumeSettings(draft: Draft, settings: NodeSettings): void {
  putNode(draft, { settings, manifest: "" });
  serveQueue(draft);
}

/** Its cluster no longer has the node. What the cluster had there goes, and so does a node that has nothing else. It may come back. */
export function leaveCluster(draft: Draft): void {
  if (draft.ledger.host.some(({ reporter }) => reporter === KUBERNETES))
    forgetReporter(draft, KUBERNETES);
  for (const pod of livePods(draft.ledger))
    if (pod.source === KUBERNETES && !pod.presentIn)
      withdraw(draft, pod, { because: "has lost its node" });
  const { pods, host, stated } = draft.ledger;
  const settings = [...Object.keys(stated.pools ?? {}), ...(stated.reservations ?? [])];
  if (pods.size + host.length + settings.length === 0) deleteNode(draft, {}, false);
}
