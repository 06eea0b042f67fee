// Sorts the files of a repository into the things that somebody deploys.

import { basename, dirname, relative, resolve, sep } from "node:path";
import { Location } from "../../core/location";
import { identityOf } from "../../host/files/read";
import {
  type Found,
  type FoundProject,
  MANIFEST_FILE,
  Walk,
  type WalkFlags,
} from "../../host/files/walk";
import { upwardsFrom } from "../../host/git";
import type { Remark } from "../../manifest/context";
import { CHART_PARTS, isChart, isLibrary, renderChart } from "./helm";
import { Ignored } from "./ignored";
import { closureOf, isKustomization, type Kustomization, Kustomizations } from "./kustomizations";
import { Kustomize } from "./kustomize";
import { isQuadlet } from "./quadlets";
import type { Buildable } from "./rendered";
import { strayRemark } from "./strays";

export interface Units {
  buildable: Buildable[];
  quadlets: Found[];
  /** Compose projects, and files that may be manifests. */
  loose: (Found | FoundProject)[];
  /** Whether a kustomization lists other files of its folder, so that it is not deployed. */
  isUnlisted(path: string): boolean;
  /** Whether it lies below a kustomization or a chart, where it may be a part of something. */
  isNearTool(path: string): boolean;
  remarks: Remark[];
}

export function findUnits(
  paths: readonly string[],
  flags: WalkFlags & { namespace?: string },
): Units {
  const ignored = new Ignored();
  const found = walk(paths, flags, ignored);
  const files = found.filter((each): each is Found => "path" in each && !each.fault);
  const chartFolders = new Set(files.filter(({ path }) => isChart(path)).map(folderOf));
  const isChartPart = ({ path, named }: Found): boolean =>
    !named &&
    upwardsFrom(resolve(path)).some(
      (each) => chartFolders.has(dirname(each)) && CHART_PARTS.test(basename(each)),
    );
  const parts = new Set(chartFolders.size > 0 ? files.filter(isChartPart) : []);
  const own = files.filter((each) => !parts.has(each));

  const graph = new Kustomizations();
  const kustomizations = own.flatMap(({ path }) => (isKustomization(path) ? graph.at(path) : []));
  const listed = graph.all.flatMap(({ resources, others }) => [...resources, ...others]);
  const isListed = new Set(listed.map(identityOf));
  const homes = graph.all.map(({ file }) => dirname(resolve(file)));
  const toolFolders = new Set([...homes, ...chartFolders]);
  const isNearTool = (path: string): boolean =>
    upwardsFrom(dirname(resolve(path))).some((each) => toolFolders.has(each));
  const owned = new Set(graph.all.flatMap(foldersOf));

  const kustomize = new Kustomize(ignored);
  const roots = rootsOf(kustomizations);
  const remarks: Remark[] = roots
    .filter(({ isComponent }) => isComponent)
    .map(({ file }) => ({
      where: Location.of(null, file),
      message: "is a component that no kustomization includes",
      unread: "unused component",
      isNote: true,
    }));
  const buildable = [
    ...roots
      .filter(({ isComponent }) => !isComponent)
      .map((root) => unit("kustomization", root.file, () => kustomize.build(root))),
    ...own
      .filter(({ path }) => isChart(path) && !isLibrary(path))
      .map(({ path }) => unit("Helm chart", path, () => renderChart(path, flags.namespace))),
  ];

  const quadlets: Found[] = [];
  const loose = found.filter((each) => {
    if ("files" in each || each.fault) return true;
    const { path, named } = each;
    if (parts.has(each) || isChart(path) || isKustomization(path)) return false;
    if (!named && isListed.size > 0 && isListed.has(identityOf(path))) return false;
    if (isQuadlet(each)) return quadlets.push(each) < 0;
    const remark = named ? undefined : strayRemark(path);
    if (remark) remarks.push(remark);
    return !remark;
  });
  const isUnlisted = (path: string): boolean => owned.has(dirname(resolve(path)));
  return { buildable, quadlets, loose, remarks, isUnlisted, isNearTool };
}

/** A named folder that has nothing else, such as one of rendered output, is read whole. */
function walk(paths: readonly string[], flags: WalkFlags, ignored: Ignored): Walk["all"] {
  const sifted = new Walk(paths, flags, (path, isFolder) => ignored.passesOver(path, isFolder)).all;
  const fruitful = new Set(
    sifted.flatMap((each) => {
      if ("files" in each) return upwardsFrom(resolve(each.folder));
      const counts = each.named || MANIFEST_FILE.test(each.path) || isQuadlet(each);
      return counts ? upwardsFrom(resolve(each.path)) : [];
    }),
  );
  const bare = paths.map((path) => resolve(path)).filter((path) => !fruitful.has(path));
  if (bare.length === 0) return sifted;
  const isInBare = (path: string): boolean =>
    bare.some((folder) => resolve(path).startsWith(folder + sep));
  return new Walk(paths, flags, (...at) => !isInBare(at[0]) && ignored.passesOver(...at)).all;
}

function folderOf({ path }: Found): string {
  return dirname(resolve(path));
}

function unit(kind: Buildable["kind"], file: string, build: Buildable["build"]): Buildable {
  return { kind, file, folder: dirname(file), build };
}

/** Those that no other includes. Of some that only include each other, one is built, to fail. */
function rootsOf(all: readonly Kustomization[]): Kustomization[] {
  const included = new Set(
    all.flatMap((each) => (each.isComponent ? [] : closureOf(each).slice(1))),
  );
  const roots = all.filter((each) => !included.has(each));
  const reached = new Set(roots.flatMap(closureOf));
  for (const each of all) {
    if (reached.has(each)) continue;
    roots.push(each);
    for (const inner of closureOf(each)) reached.add(inner);
  }
  return roots;
}

/** Its own, and those below it that it takes files from. */
function foldersOf({ file, resources, others }: Kustomization): string[] {
  const home = dirname(resolve(file));
  const used = [...resources, ...others].map((path) => dirname(resolve(path)));
  return [home, ...used.filter((folder) => !relative(home, folder).startsWith(".."))];
}
