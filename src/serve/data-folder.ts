import { appendFileSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { ifPossible, reasonOf, UsageError } from "../host/errors";
import { storageKeyOf } from "../protocol/bindings";
import { pagesIn } from "../protocol/database-file";

/** The layout of `wrangler dev --persist-to`, so that either can open the other's data. */
export const OBJECTS_FOLDER = "v3/do";
/** An instance's copies of the objects that it runs. The bucket has the real ones. */
export const COPIES_FOLDER = "cluster-cache";

/** By name and not as `*`, since the folder may be one that has the user's files too. */
const IGNORED = ["/admin-token*", "/tls/", "/v3/", `/${COPIES_FOLDER}/`, "/lock/", "/run/"];

/** The other kind of `serve` would start on it with empty ledgers, and grant every port again. */
export function enterFolder(folder: string, inCluster: boolean): string {
  const [own, other] = inCluster
    ? [COPIES_FOLDER, OBJECTS_FOLDER]
    : [OBJECTS_FOLDER, COPIES_FOLDER];
  if (ifPossible(() => readdirSync(resolve(folder, other)).length))
    throw new UsageError(
      `${folder} is the data folder of ${inCluster ? "a single serve, which a cluster cannot open" : "a cluster's instance, which needs --cluster"}; it is left as it is. Pass another --data, and move the data with portledger export and portledger import`,
    );
  try {
    mkdirSync(resolve(folder, own), { recursive: true, mode: 0o700 });
    process.chdir(folder);
    return folder;
  } catch (error) {
    throw new UsageError(`cannot use ${folder} as the data folder: ${reasonOf(error)}`);
  }
}

const PAGE_BYTES = 4096;
/** A deleted node leaves a database of one page, which has no table. Only while workerd is stopped is it safe to remove. */
export function removeEmptyLedgers(): void {
  const folder = resolve(OBJECTS_FOLDER, storageKeyOf("NodeLedger"));
  const names = new Set(ifPossible(() => readdirSync(folder)));
  for (const name of names) {
    if (!/^[\da-f]{64}\.sqlite$/.test(name) || names.has(`${name}-wal`)) continue;
    const file = resolve(folder, name);
    ifPossible(() => {
      const isEmpty =
        statSync(file).size === PAGE_BYTES && pagesIn(readFileSync(file), PAGE_BYTES) === 1;
      if (isEmpty) rmSync(file);
    });
  }
}

/** The working directory has tokens, keys and the pods' environments. */
export function hideFromGit(): void {
  const known = ifPossible(() => readFileSync(".gitignore", "utf8"));
  const lines = new Set(known?.split(/\r?\n/));
  const missing = [...(known ? [] : ["/.gitignore"]), ...IGNORED].filter(
    (line) => !lines.has(line),
  );
  if (missing.length > 0)
    appendFileSync(".gitignore", `${known ? "\n" : ""}${missing.join("\n")}\n`);
}
