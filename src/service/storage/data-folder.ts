// Objects cannot be listed, but under `portledger serve` their files can. That is how a lost index
// or directory is made again, and how a file that no longer opens is got rid of. On Cloudflare there
// is no folder, and no file to lose.

import pMap from "p-map";
import { type ObjectClass, storageKeyOf } from "../../protocol/bindings";
import { HEADER_BYTES, pagesIn } from "../../protocol/database-file";
import type { Env } from "../env";
import type { LedgerLabel } from "../ledger/sql-store";
import { logFault } from "../log";

/** Within the data folder. */
export function fileOf(type: ObjectClass, id: DurableObjectId | string): string {
  return `v3/do/${storageKeyOf(type)}/${id}.sqlite`;
}

function urlOf(path: string): string {
  return path.replace("v3/do", "http://data");
}

export async function removeFile(
  { PORTLEDGER_DATA }: Env,
  type: ObjectClass,
  id: DurableObjectId,
): Promise<void> {
  // The database last, so that no journal can outlive it.
  for (const suffix of ["-wal", "-shm", ""])
    await PORTLEDGER_DATA?.fetch(urlOf(fileOf(type, id) + suffix), { method: "DELETE" });
}

/** A file outside a directory shard's own storage, by which a blank shard knows that it is not new. */
export function markOfShard(
  { PORTLEDGER_DATA }: Env,
  shard: number,
): { exists(): Promise<boolean>; set(): Promise<void> } {
  const url = `http://data/directory-shard-${shard}`;
  const exists = async (): Promise<boolean> =>
    (await PORTLEDGER_DATA?.fetch(url, { method: "HEAD" }))?.ok ?? false;
  const set = async (): Promise<void> => {
    // A full disk must not stop reads.
    if (!(await exists())) await PORTLEDGER_DATA?.fetch(url, { method: "PUT" }).catch(() => {});
  };
  return { exists, set };
}

/** The ids of the ledgers that have erased themselves. Their files are removed when `serve` next starts. */
const erased = new Set<string>();
const MOST_ERASED = 100_000;

export function noteErased(id: DurableObjectId, isErased: boolean): void {
  if (!isErased) erased.delete(`${id}`);
  else if (erased.size < MOST_ERASED) erased.add(`${id}`);
  recent.delete(`${id}`);
}

/** All shards that were lost ask at once, and an answer stays true for long enough. */
const recent = new Map<string, { label: LedgerLabel; at: number }>();
const RECENT_MS = 60_000;

async function ledgerFiles({ PORTLEDGER_DATA }: Env): Promise<string[]> {
  const listing = await PORTLEDGER_DATA?.fetch(`http://data/${storageKeyOf("NodeLedger")}/`);
  const files: { name: string }[] = listing?.ok ? await listing.json() : [];
  return files.map(({ name }) => name);
}

/** By a listing, since closing a second handle on an open file would drop SQLite's locks. */
export async function lacksFile(env: Env, node: string): Promise<boolean> {
  const files = await ledgerFiles(env);
  return !files.includes(`${env.NODE_LEDGER.idFromName(node)}.sqlite`);
}

/** All shards look at once. */
let listed: { at: number; names: Promise<Set<string>> } | undefined;
const LISTED_MS = 250;

/** Those of `nodes` whose files are missing, or do not begin as a whole ledger's does. */
export async function findSuspects(env: Env, nodes: readonly string[]): Promise<string[]> {
  if (nodes.length === 0) return [];
  if (!listed || Math.abs(Date.now() - listed.at) >= LISTED_MS)
    listed = { at: Date.now(), names: ledgerFiles(env).then((names) => new Set(names)) };
  const names = await listed.names;
  const isSuspect = async (node: string): Promise<boolean> => {
    const id = env.NODE_LEDGER.idFromName(node);
    if (!names.has(`${id}.sqlite`)) return true;
    // It is open.
    if (names.has(`${id}.sqlite-wal`)) return false;
    const headers = { Range: `bytes=0-${HEADER_BYTES - 1}` };
    const answer = await env.PORTLEDGER_DATA?.fetch(urlOf(fileOf("NodeLedger", id)), { headers });
    const size = Number(answer?.headers.get("Content-Range")?.split("/")[1]);
    const pages = pagesIn((await answer?.bytes()) ?? new Uint8Array(), size);
    return pages === undefined || pages <= 1;
  };
  const verdicts = await pMap(nodes, isSuspect, { concurrency: 4 });
  return nodes.filter((_, at) => verdicts[at]);
}

/** The ledgers on disk, but for those of `known` nodes. `unreadable` are files. */
export async function findLedgers(
  env: Env,
  known: readonly string[] = [],
): Promise<{ found: LedgerLabel[]; unreadable: string[] }> {
  const files = await ledgerFiles(env);
  const skipped = new Set(
    files.length > 0 ? known.map((name) => `${env.NODE_LEDGER.idFromName(name)}`) : [],
  );
  const ids = files
    .flatMap((name) => /^([\da-f]{64})\.sqlite$/.exec(name)?.[1] ?? [])
    .filter((id) => !skipped.has(id) && !erased.has(id));
  const [found, unreadable]: [LedgerLabel[], string[]] = [[], []];
  const ask = async (id: string): Promise<void> => {
    const earlier = recent.get(id);
    if (earlier && Date.now() - earlier.at < RECENT_MS) return void found.push(earlier.label);
    try {
      const label = await env.NODE_LEDGER.get(env.NODE_LEDGER.idFromString(id)).label();
      if (!label) return;
      recent.set(id, { label, at: Date.now() });
      found.push(label);
    } catch (error) {
      logFault(fileOf("NodeLedger", id), error);
      unreadable.push(fileOf("NodeLedger", id));
    }
  };
  // From anywhere, so that shards which ask at once share the work.
  const start = Math.floor(Math.random() * ids.length);
  await pMap([...ids.slice(start), ...ids.slice(0, start)], ask, { concurrency: 4 });
  return { found, unreadable };
}
