// The variables with which a program reaches this checkout's stack.

import { statSync } from "node:fs";
import { dirname, sep } from "node:path";
import { findFiles } from "../host/files/compose";
import { checkoutOf } from "../host/git";
import type { Connection } from "../host/private-service";
import { correctedValues } from "./compose/addresses";
import { Memory, nameOf, type Remembered } from "./compose/memory";

/** The stack that was last used from here, or from a folder above it in the same checkout. */
function stackAt(cwd: string, project: string | undefined): Remembered | undefined {
  const root = checkoutOf(cwd)?.root;
  const reach = ({ folder, usedIn }: Remembered): number =>
    Math.max(
      ...[folder, usedIn].map((each) =>
        each && `${cwd}${sep}`.startsWith(each + sep) && checkoutOf(each)?.root === root
          ? each.length
          : 0,
      ),
    );
  const [nearest] = Memory.all()
    .map((memory) => memory.read())
    .filter((each) => each.exports && reach(each) > 0 && (!project || nameOf(each) === project))
    .sort((a, b) => reach(b) - reach(a) || (b.usedAt ?? 0) - (a.usedAt ?? 0));
  return nearest;
}

/** A service or a volume that has been added since would still be the main checkout's. */
function isOutdated({ files = [], usedAt = 0 }: Remembered): boolean {
  return files.some((file) => (statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0) > usedAt);
}

/** Empty outside a Compose project. */
export async function checkoutVariables(
  connection: Connection,
  project?: string,
): Promise<Record<string, string>> {
  const cwd = process.cwd();
  const known = stackAt(cwd, project);
  const [file] = known ? [] : findFiles(cwd, {});
  if (
    known ? isOutdated(known) : file && checkoutOf(dirname(file))?.root === checkoutOf(cwd)?.root
  ) {
    const { prepare } = await import("./compose/compose");
    process.chdir(known?.usedIn ?? cwd);
    await prepare(known?.flags ?? (project ? ["-p", project] : []), connection).finally(() =>
      process.chdir(cwd),
    );
  }
  const { exports, addresses } = stackAt(cwd, project) ?? {};
  return { ...(addresses && correctedValues(addresses)), ...exports };
}
