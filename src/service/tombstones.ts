// The fleet index answers for deleted nodes. It can be lost and made again, so the list of tokens has a copy.

import type { Tombstone } from "../core/ledger/tombstone";
import { LIMITS } from "../core/limits";
import { inGroups, shardOf } from "../placement/shards";
import type { Env } from "./env";
import { indexOf, tokensOf } from "./rpc/stubs";

/** Returns those whose nodes are there again. */
export async function bury(env: Env, tombstones: readonly Tombstone[]): Promise<Tombstone[]> {
  await tokensOf(env).keepTombstones(tombstones);
  const living: Tombstone[] = [];
  await inGroups(
    tombstones,
    ({ name }) => shardOf(name),
    async (shard, group) => void living.push(...(await indexOf(env, shard).bury(group))),
  );
  return living;
}

export async function copiesFor(env: Env, shard: number): Promise<Tombstone[]> {
  const own: Tombstone[] = [];
  for (let after: [string] | undefined = [""]; after; ) {
    const page = await tokensOf(env).listTombstones({ after, limit: LIMITS.pageItems });
    own.push(...page.items.filter(({ name }) => shardOf(name) === shard));
    after = page.next as [string] | undefined;
  }
  return own;
}
