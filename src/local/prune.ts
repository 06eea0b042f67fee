// `portledger prune`: forgets the checkouts whose folder is gone.

import { existsSync, rmSync } from "node:fs";
import { resolve, sep } from "node:path";
import { plural, printable } from "../core/text";
import { Engine } from "../host/engine";
import { socketOf } from "../host/engine-address";
import { EXIT, reasonOf } from "../host/errors";
import { identityOf } from "../host/files/read";
import { worktreeAt } from "../host/git";
import { isElsewhere } from "../host/listeners";
import { connectOrStart } from "../host/private-service";
import { hasEnded } from "../host/processes";
import { complain, print } from "../host/terminal";
import { CommandLine } from "./compose/command-line";
import { livingStacks, Memory, nameOf, type Remembered } from "./compose/memory";
import { Compose } from "./compose/program";
import { undoExports } from "./exports";
import { Machine } from "./machine";
import { rememberedRuns } from "./run/memory";

interface PruneFlags {
  node: string;
  containers?: boolean;
  volumes?: boolean;
  dryRun?: boolean;
}

/** With `folders`, the checkouts in those, whether or not they are gone. */
export async function prune(folders: string[], flags: PruneFlags): Promise<number> {
  undoExports();
  const { client } = await connectOrStart();
  const named = folders.map((folder) => identityOf(resolve(folder)));
  const isMeant = (folder: string): boolean =>
    named.length > 0 ? named.includes(folder) : !existsSync(folder);
  const lines: string[] = [];
  let code: number = EXIT.fine;
  for (const [file, { folder, command, process }] of rememberedRuns()) {
    if (!isMeant(folder) || !hasEnded(process)) continue;
    if (!flags.dryRun) rmSync(file, { force: true });
    lines.push(`${flags.dryRun ? "would forget" : "forgot"} ${command} in ${folder}`);
  }
  for (const memory of Memory.all()) {
    const stack = memory.read();
    if (!stack.folder || !isMeant(stack.folder)) continue;
    const outcome = await pruneStack(memory, stack, flags).catch((error) => {
      complain("error", `${nameOf(stack)} stays: ${reasonOf(error)}`);
      code = EXIT.failed;
      return [];
    });
    lines.push(...outcome);
  }
  if (!flags.dryRun) await new Machine(client, flags.node).clear();
  for (const line of lines.length > 0 ? lines : ["nothing to prune"]) print(printable(line));
  return code;
}

async function pruneStack(memory: Memory, stack: Remembered, flags: PruneFlags): Promise<string[]> {
  const [name, { folder = "" }, { dryRun }] = [nameOf(stack), stack, flags];
  const socket = socketOf(stack.engine ?? "");
  const engine = socket && existsSync(socket) ? new Engine(socket) : undefined;
  const containers = ((await engine?.containers()) ?? []).filter(
    ({ compose }) => compose?.project === name,
  );
  const volumes = (await engine?.volumesOf(name)) ?? [];
  const heir = heirOf(
    stack,
    containers.map(({ compose }) => compose?.folder),
  );
  const lines = stack.pruned ? [] : [`${dryRun ? "would forget" : "forgot"} ${name} in ${folder}`];
  const [removesVolumes, removes] = [flags.volumes === true, flags.volumes || flags.containers];
  const count = (ofContainers: boolean, ofVolumes: boolean): string =>
    [
      ofContainers && containers.length > 0 && plural(containers.length, "container"),
      ofVolumes && volumes.length > 0 && plural(volumes.length, "volume"),
    ]
      .filter(Boolean)
      .join(" and ");
  const [removed, left] = heir
    ? ["", ""]
    : [removes ? count(true, removesVolumes) : "", count(!removes, !removesVolumes)];
  if (heir && removes)
    lines.push(`${name} is also the project in ${heir}, so its containers and volumes stay`);
  if (removed) lines.push(`${dryRun ? "would remove" : "removed"} ${removed} of ${name}`);
  if (left)
    lines.push(
      `${name} still has ${left}; prune --containers removes containers, and prune --volumes both`,
    );
  if (dryRun) return lines;
  if (removed) {
    const down = new CommandLine([
      "-p",
      name,
      "down",
      "--remove-orphans",
      ...(removesVolumes ? ["--volumes"] : []),
    ]);
    if ((await new Compose(down).run({ variables: { DOCKER_HOST: `unix://${socket}` } })) !== 0)
      throw new Error("Compose could not remove it");
  }
  if (left && !existsSync(folder)) memory.update({ pruned: true });
  else memory.forget();
  return lines;
}

/** A checkout that exists, and has the stack's name or one of its volumes. */
function heirOf(stack: Remembered, startedIn: readonly (string | undefined)[]): string | undefined {
  const shares = (other: Remembered): boolean =>
    nameOf(other) === nameOf(stack) ||
    Object.entries(stack.apart ?? {}).some(
      ([key, apart]) => key.startsWith("volume ") && !apart && other.apart?.[key] === false,
    );
  const moved = stack.gitFolder && worktreeAt(stack.gitFolder);
  const others = [
    ...livingStacks()
      .filter(shares)
      .map(({ folder }) => folder),
    ...startedIn,
    stack.sharesWith,
    moved && !`${stack.folder}${sep}`.startsWith(moved + sep) ? moved : undefined,
  ];
  return others.find((each) => isElsewhere(each, stack.folder));
}
