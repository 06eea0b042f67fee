// What an administrator can have done about damaged storage.

import { hasCause } from "../core/errors";
import { type Preconditions, requirePreconditions } from "../core/ledger/pod-commands";
import { LIMITS } from "../core/limits";
import type { Cursor, Page, PageQuery } from "../core/page";
import { ALL_SHARDS, inGroups, mergedPage, shardOf } from "../placement/shards";
import type { Env } from "./env";
import type { Remembered } from "./index/node-table";
import type { NodeView } from "./ledger/reads";
import type { Caller } from "./ledger/stored-ledger";
import { indexOf, indexShardOf, ledgerOf, writesOf } from "./rpc/stubs";
import { fileOf, findLedgers, removeFile } from "./storage/data-folder";

const NAMES_PER_CALL = 500;

export function namePage(env: Env, query: PageQuery<[string]>): Promise<Page<string>> {
  return mergedPage<string>(
    query,
    (name) => [name],
    (shard, limit) => indexOf(env, shard).listNames({ ...query, limit }),
  );
}

async function allNames(env: Env): Promise<string[]> {
  const names: string[] = [];
  for (let after: Cursor | undefined = [""]; after; ) {
    const page: Page<string> = await namePage(env, {
      after: [`${after[0]}`],
      limit: LIMITS.pageItems,
    });
    names.push(...page.items);
    after = page.next;
  }
  return names;
}

async function recordOf(env: Env, node: string): Promise<Remembered["record"] | undefined> {
  const known = await indexOf(env, shardOf(node)).lookUp(node);
  return known && "record" in known ? known.record : undefined;
}

/** One of the nodes whose ledgers are in these files, unless they have all been deleted. */
export async function nodeOfFiles(env: Env, files: readonly string[]): Promise<string | undefined> {
  for (const name of files.length > 0 ? await allNames(env) : []) {
    if (!files.includes(fileOf("NodeLedger", env.NODE_LEDGER.idFromName(name)))) continue;
    if (await recordOf(env, name)) return name;
  }
  return undefined;
}

/** Returns the nodes that did not answer. */
async function refresh(env: Env, names: readonly string[]): Promise<string[]> {
  const failed: string[] = [];
  await inGroups(names, shardOf, async (shard, group) => {
    for (let at = 0; at < group.length; at += NAMES_PER_CALL)
      failed.push(...(await indexOf(env, shard).refresh(group.slice(at, at + NAMES_PER_CALL))));
  });
  return failed.sort();
}

/** Gives the index the ledgers on disk that it lacks. Returns those that it cannot, as nodes or files. */
export async function completeIndex(env: Env): Promise<string[]> {
  if (!env.PORTLEDGER_DATA) return [];
  const { found, unreadable } = await findLedgers(env, await allNames(env));
  return [
    ...(await refresh(
      env,
      found.map(({ name }) => name),
    )),
    ...unreadable,
  ];
}

/** The index holds nothing that the ledgers do not, so a shard that fails is begun afresh. */
export async function rebuildIndex(env: Env): Promise<{ asked: number; failed: string[] }> {
  for (const shard of ALL_SHARDS) {
    const probe = (): Promise<unknown> =>
      indexOf(env, shard).listNodes({ limit: LIMITS.pageItems });
    await probe()
      .catch(probe)
      .catch(async (error) => {
        // Only the folder has the names again.
        if (!env.PORTLEDGER_DATA || !hasCause(error, "ObjectFailed")) throw error;
        await indexShardOf(env, shard)
          .stub()
          .wipe()
          .catch(() => {});
        await probe().catch(() =>
          removeFile(env, "FleetIndex", env.FLEET_INDEX.idFromName(`${shard}`)),
        );
      });
  }
  const unlisted = await completeIndex(env);
  const names = await allNames(env);
  return { asked: names.length, failed: [...(await refresh(env, names)), ...unlisted] };
}

/** A ledger that cannot be read is thrown away, and then deleted as a lost one is. */
export async function deleteNodeByForce(
  env: Env,
  caller: Caller,
  expected: Preconditions,
): Promise<NodeView> {
  const { node } = caller;
  const attempt = (): Promise<NodeView> => writesOf(env, caller).deleteNode(expected, true);
  const after =
    (remedy: () => Promise<unknown>) =>
    async (error: unknown): Promise<NodeView> => {
      if (!hasCause(error, "ObjectFailed")) throw error;
      // If it is the index that has failed, this throws too, and the ledger is left alone.
      requirePreconditions(`node ${node}`, expected, await recordOf(env, node));
      await remedy();
      return attempt();
    };
  const wipe = (): Promise<void> =>
    ledgerOf(env, node)
      .stub()
      .wipe()
      .catch(() => {});
  return attempt()
    .catch(after(wipe))
    .catch(after(() => removeFile(env, "NodeLedger", env.NODE_LEDGER.idFromName(node))));
}
