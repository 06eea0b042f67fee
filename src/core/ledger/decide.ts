import { withBudget } from "../budget";
import { isServed } from "../pod/record";
import { noteStrays } from "./behind";
import { releasesOf } from "./binding";
import { type Change, type CommandContext, Draft } from "./draft";
import { replicaChangesOf } from "./replicas";
import { serveQueue } from "./serve-queue";
import type { Ledger } from "./state";
import { watchCrashLoops } from "./timers";

export interface Decided<Answer> {
  answer: Answer;
  /** To be adopted only once `changes` are stored. */
  ledger: Ledger;
  changes: readonly Change[];
}

/** Runs one command on one budget. What it frees goes to the queue in the same step, so nobody can slip in. */
export function decide<Answer>(
  ledger: Ledger,
  context: CommandContext,
  command: (draft: Draft) => Answer,
): Decided<Answer> {
  const draft = new Draft(ledger, context);
  const answer = withBudget(() => {
    const answer = command(draft);
    if (draft.changes.length > 0) serveQueue(draft);
    noteStrays(draft);
    return answer;
  });
  for (const release of [...releasesOf(draft), ...replicaChangesOf(draft)])
    draft.changes.push({ kind: "release", release });
  const serves = (change: Change): boolean => change.kind === "pod" && isServed(change.after);
  if (!draft.ledger.meta.hasServed && draft.changes.some(serves))
    draft.setMeta({ hasServed: true });
  watchCrashLoops(
    draft,
    draft.changes.flatMap((change) =>
      change.kind === "pod" && change.after.health ? change.after : [],
    ),
  );
  const removed = draft.changes.some(({ kind }) => kind === "nodeRemoved");
  if (!removed && !draft.ledger.node && draft.ledger.revision > ledger.revision) createNode(draft);
  return { answer, ledger: draft.ledger, changes: draft.changes };
}

/** A node comes into being at its first write, and shares that write's revision. */
function createNode(draft: Draft): void {
  const { now, newUid } = draft.context;
  const { revision, stated } = draft.ledger;
  const node = { uid: newUid(), revision, createdAt: now, settings: stated, manifest: "{}" };
  draft.ledger = { ...draft.ledger, node };
  draft.changes.push({ kind: "node", node });
}
