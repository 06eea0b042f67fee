// Which checkout a folder is in. Read from git's own files, since git refuses a folder of another owner.

import { existsSync, readdirSync, readFileSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { ifPossible } from "./errors";
import { identityOf } from "./files/read";

export interface Checkout {
  root: string;
  gitFolder: string;
  /** Only of a linked worktree. `main` is absent in a bare repository. */
  worktree?: { id: string; main?: string };
}

const read = (...parts: string[]): string | undefined =>
  ifPossible(() => readFileSync(join(...parts), "utf8").trim());

/** The folder itself, and then each one above it. */
export function upwardsFrom(folder: string): string[] {
  return folder === dirname(folder) ? [folder] : [folder, ...upwardsFrom(dirname(folder))];
}

export function checkoutOf(folder: string): Checkout | undefined {
  const root = upwardsFrom(folder).find((each) => existsSync(join(each, ".git")));
  if (!root) return undefined;
  const gitFolder = identityOf(
    resolve(root, read(root, ".git")?.replace(/^gitdir: /, "") ?? ".git"),
  );
  if (gitFolder === join(root, ".git")) return { root, gitFolder };
  const common = read(gitFolder, "commondir");
  if (common === undefined) {
    // A submodule is linked if the checkout around it is.
    const { root: outer = root, worktree } = checkoutOf(dirname(root)) ?? {};
    const main = worktree?.main && join(worktree.main, relative(outer, root));
    return { root, gitFolder, worktree: worktree && { id: worktree.id, main } };
  }
  const shared = resolve(gitFolder, common);
  const main = basename(shared) === ".git" ? dirname(shared) : undefined;
  return { root, gitFolder, worktree: { id: basename(gitFolder), main } };
}

/** Or the start of its commit, if it is on no branch. */
export function branchOf(folder: string): string | undefined {
  const checkout = existsSync(folder) ? checkoutOf(folder) : undefined;
  const head = checkout && read(checkout.gitFolder, "HEAD");
  return head?.startsWith("ref: ") ? head.replace(/^ref: (refs\/heads\/)?/, "") : head?.slice(0, 7);
}

/** Where git has a linked worktree now, which `git worktree move` changes. */
export function worktreeAt(gitFolder: string): string | undefined {
  const link = read(gitFolder, "gitdir");
  return link && dirname(resolve(gitFolder, link));
}

export function worktreesOf({ gitFolder }: Checkout): string[] {
  const ids = ifPossible(() => readdirSync(join(gitFolder, "worktrees"))) ?? [];
  return ids.flatMap((id) => worktreeAt(join(gitFolder, "worktrees", id)) ?? []);
}
