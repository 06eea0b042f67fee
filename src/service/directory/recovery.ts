// A shard that forgot its pods would place each on a second node, so a blank one asks the ledgers.

import { StatusError, withCause } from "../../core/errors";
import type { DirectoryEntry } from "../../core/fleet/schema";
import { LIMITS } from "../../core/limits";
import { isBound, type PodName } from "../../core/pod/record";
import { fencesOf } from "../../placement/shards";
import { entryOf } from "../../protocol/backup";
import type { Env } from "../env";
import type { PodCursor } from "../ledger/stored-ledger";
import { log } from "../log";
import { nodeOfFiles } from "../repair";
import { readsOf } from "../rpc/stubs";
import { findLedgers, markOfShard } from "../storage/data-folder";

interface Recovered {
  entries: DirectoryEntry[];
  replicas: [node: string, workload: PodName][];
}

export async function recoverShard(env: Env, shard: number): Promise<Recovered> {
  const { entries, replicas }: Recovered = { entries: [], replicas: [] };
  const waitFor = (node: string): StatusError =>
    withCause(
      "ServiceUnavailable",
      "LedgerLost",
      `shard ${shard} of the pod directory is being made again, and waits for node ${node}, which does not answer and may have some of its pods; if that ledger is damaged, delete its node by force`,
    );
  const { found, unreadable } = await findLedgers(env);
  // A shard that is merely new has nothing on any node.
  const isLost = await markOfShard(env, shard).exists();
  const unread = isLost && (await nodeOfFiles(env, unreadable));
  if (unread) throw waitFor(unread);
  for (const { name: node, boundBy } of found) {
    if (!Object.values(fencesOf(shard)).some((fence) => boundBy.includes(fence))) continue;
    let after: PodCursor | undefined;
    do {
      const page = await readsOf(env, { node, role: "admin" })
        .listPods({ after, limit: LIMITS.pageItems, live: true })
        .catch((error) => {
          // It was deleted, and has nothing.
          if (error instanceof StatusError && error.reason === "NotFound") return undefined;
          throw waitFor(node);
        });
      for (const row of page?.items ?? []) {
        const { namespace, workload } = row.record;
        if (isBound(row.record) && row.record.attempt.shard === shard)
          entries.push(entryOf(row, node));
        if (workload?.shard === shard) replicas.push([node, { namespace, name: workload.name }]);
      }
      after = page?.next;
    } while (after);
  }
  const object = `shard ${shard} of the pod directory`;
  if (entries.length > 0) log("error", "recovered", { object, pods: entries.length });
  return { entries, replicas };
}
