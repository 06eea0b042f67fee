// The variables with which a program reaches this checkout's stack.

import { existsSync, statSync } from "node:fs";
import { dirname, join, relative, sep } from "node:path";
import { findFiles } from "../host/files/compose";
import { checkoutOf } from "../host/git";
import type { Connection } from "../host/private-service";
import { correctedValues, envFilesAround } from "./compose/addresses";
import { Memory, nameOf, type Remembered } from "./compose/memory";

/** How a stack was started. */
type Start = Pick<Remembered, "usedIn" | "flags">;

/** Empty outside a Compose project. */
export async function checkoutVariables(
  connection: Connection,
  project?: string,
): Promise<Record<string, string>> {
  const cwd = process.cwd();
  const due = startToSettle(cwd, project);
  if (due) {
    const { prepare } = await import("./compose/compose");
    process.chdir(due.usedIn ?? cwd);
    await prepare(due.flags ?? [], connection).finally(() => process.chdir(cwd));
  }
  const [{ exports, addresses } = {}] = stacksOf(cwd, project);
  return { ...(addresses && correctedValues(addresses, envFilesAround(cwd))), ...exports };
}

/** Undefined if what is remembered will do, or if there is no project. */
function startToSettle(cwd: string, project: string | undefined): Start | undefined {
  const [known] = stacksOf(cwd, project);
  const [file] = known && reachOf(known, cwd) > 0 ? [] : findFiles(cwd, {});
  const checkout = checkoutOf(cwd);
  if (file && checkoutOf(dirname(file))?.root === checkout?.root && !(known && project))
    return { flags: project ? ["-p", project] : [] };
  if (known) return isOutdated(known) ? known : undefined;
  // A new worktree has its project where the main checkout has it.
  const main = checkout?.worktree?.main;
  if (!main || project) return undefined;
  const here = (path: string): string => join(checkout.root, relative(main, path));
  const model = stacksOf(main, undefined).find(
    ({ given, files: [first] = [] }) => !given && first && existsSync(here(first)),
  );
  return model?.usedIn === undefined || checkoutOf(model.usedIn)?.root !== main
    ? undefined
    : {
        usedIn: here(model.usedIn),
        flags: model.flags?.map((flag) => flag.replace(main + sep, checkout.root + sep)),
      };
}

/** Of the same checkout: first those that were used from here or from above, and the latest of equals. */
function stacksOf(cwd: string, project: string | undefined): Remembered[] {
  const root = checkoutOf(cwd)?.root;
  const isInCheckout = ({ folder }: Remembered): boolean =>
    root !== undefined &&
    folder !== undefined &&
    existsSync(folder) &&
    checkoutOf(folder)?.root === root;
  return Memory.all()
    .map((memory) => memory.read())
    .filter((each) => each.exports && (!project || nameOf(each) === project))
    .filter((each) => reachOf(each, cwd) > 0 || isInCheckout(each))
    .sort((a, b) => reachOf(b, cwd) - reachOf(a, cwd) || (b.usedAt ?? 0) - (a.usedAt ?? 0));
}

/** Higher for a nearer folder, and 0 unless the stack is in `cwd` or above it, or was started there. */
function reachOf({ folder, usedIn }: Remembered, cwd: string): number {
  const contains = (each: string): boolean =>
    `${cwd}${sep}`.startsWith(each + sep) && checkoutOf(each)?.root === checkoutOf(cwd)?.root;
  return Math.max(...[folder, usedIn].map((each) => (each && contains(each) ? each.length : 0)));
}

/** A service or a volume that has been added since would still be the main checkout's. */
function isOutdated({ files = [], usedAt = 0 }: Remembered): boolean {
  return files.some((file) => (statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0) > usedAt);
}
