// From the paths on the command line to what `check` judges. What cannot be read hides nothing else.

import { existsSync } from "node:fs";
import { dirname, join, resolve, sep } from "node:path";
import type { Unit } from "../../check/check";
import { at, objectAt } from "../../core/json";
import { identityOf, isFile } from "../../host/files/read";
import { type FileSource, type SourceFlags, SourceReader } from "../../host/files/sources";
import { excluder } from "../../host/files/walk";
import { upwardsFrom } from "../../host/git";
import { noWorkload } from "../../manifest/read";
import { readBuilt } from "./built";
import { LooseReader } from "./loose";
import { Tally } from "./tally";
import { findUnits } from "./units";
import { merged, type Part, sortVariants } from "./variants";

export interface RepositoryFlags extends SourceFlags {
  namespace?: string;
  allowEmpty?: boolean;
}

export interface Repository {
  /** What meets on one host. */
  together: Omit<Part, "file">;
  apart: Unit[];
  sources: FileSource[];
  /** Compose files that no project uses. */
  leftOut: string[];
  tally: Tally;
}

export async function readRepository(
  paths: readonly string[],
  flags: RepositoryFlags,
): Promise<Repository> {
  const tally = new Tally(flags.namespace);
  const units = findUnits(flags.merge ? [] : paths, flags);
  const loose = new LooseReader(paths, units, tally);
  const instantiated = new Set(units.quadlets.map(({ path }) => path.replace(/@[^./]+\./, "@.*")));
  for (const quadlet of units.quadlets)
    loose.addQuadlet(quadlet, instantiated.has(quadlet.path.replace("@.", "@.*")));
  const reader = new SourceReader(flags);
  const unplayed = units.loose.filter(
    (each) =>
      "files" in each || loose.played.size === 0 || !loose.played.has(identityOf(each.path)),
  );
  const { sources, leftOut } = await (flags.merge ? reader.merge(paths) : reader.read(unplayed));
  const others = units.buildable.length + units.quadlets.length;
  const isAlone = others === 0 && sources.filter(mayDeploy).length === 1;
  for (const source of sources) loose.addSource(source, isAlone);
  loose.warnOfProfiles();
  for (const remark of units.remarks)
    if (!loose.played.has(identityOf(remark.where.document.file ?? ""))) tally.remarks.push(remark);

  const isExcluded = excluder(flags);
  const built = await readBuilt(units.buildable, tally, (file) =>
    paths.some((root) => isExcluded(file, root)),
  );
  warnOfFlux(paths, tally);
  const isPiped = paths.every((path) => path === "-" || !(isFile(path) || existsSync(`${path}/.`)));
  // Whoever pipes a build in has chosen what to render.
  if (isPiped) for (const each of tally.remarks) each.isNote ||= each.topic === "release";
  const isEmpty = tally.judged.length + tally.faults.length === 0;
  const isExplained = !isPiped && tally.remarks.some(({ unread }) => unread);
  if (isEmpty && !isExplained && !flags.allowEmpty)
    throw noWorkload([...tally.skippedKinds], tally.remarks, true);
  const [together, variants] = sortVariants(loose.parts);
  for (const { name = "" } of variants) {
    const message = "has a name and a port that an earlier file has too, so it is judged by itself";
    tally.warnOfFile(name, message, { isNote: true, topic: "variant" });
  }
  return { together: merged(together), apart: [...variants, ...built], sources, leftOut, tally };
}

function mayDeploy({ folder, documents, fault }: FileSource): boolean {
  return Boolean(folder || fault) || documents.some(({ value }) => at(value, "apiVersion"));
}

/** Flux builds a folder, which is a unit here if it is among the paths. */
function warnOfFlux(paths: readonly string[], tally: Tally): void {
  const isChecked = (folder: string): boolean =>
    existsSync(folder) && paths.some((path) => `${folder}${sep}`.startsWith(resolve(path) + sep));
  for (const { kind, where } of tally.skipped) {
    const { value, file = "" } = where.document;
    const isFlux = /^kustomize\.toolkit\.fluxcd\.io\//.test(`${at(value, "apiVersion")}`);
    if (kind !== "Kustomization" || !isFlux) continue;
    const { path = ".", patches, components } = objectAt(value, "spec");
    if (components || /nodePort/.test(JSON.stringify(patches ?? ""))) {
      const message =
        "has patches or components that are not applied; check what flux build prints";
      tally.warn(where, message, { unread: "Flux Kustomization", topic: "Flux patches" });
      continue;
    }
    const roots = upwardsFrom(dirname(resolve(file)));
    if (!roots.some((root) => isChecked(resolve(join(root, `${path}`)))))
      tally.warn(where, "builds a path that is not among those checked", {
        unread: "Flux Kustomization",
        isNote: true,
      });
  }
}
