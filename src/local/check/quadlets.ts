// A quadlet's files: its drop-ins, and the YAML that a .kube names.

import { readdirSync } from "node:fs";
import { basename, dirname, extname, isAbsolute, join, relative } from "node:path";
import { compareText } from "../../core/text";
import { ifPossible } from "../../host/errors";
import { isFile, readBytes } from "../../host/files/read";
import type { Found } from "../../host/files/walk";
import { decodeText, readText } from "../../manifest/parse/text";
import { type Quadlet, SECTIONS } from "../../manifest/quadlet/quadlet";
import { parseUnitFile } from "../../manifest/quadlet/unit-file";

/** Perl's manuals end in .pod too. An empty file may have all in its drop-ins. */
export function isQuadlet({ path, named }: Found): boolean {
  if (!SECTIONS.has(extname(path).slice(1)) || !isFile(path)) return false;
  const text = ifPossible(() => decodeText(readBytes(path))) ?? "[Unit]";
  const isUnitFile = /^\s*\[(Container|Pod|Kube|Unit|Service|Install)\]\s*$/im.test(text);
  return isUnitFile || /^\s*PublishPort\s*=/m.test(text) || (!named && text.trim() === "");
}

export function openQuadlet({ path, root }: Found): Omit<Quadlet, "readYaml"> {
  const [stem, type] = [basename(path, extname(path)), extname(path).slice(1)];
  const files = [path, ...dropInsOf(stem, type, foldersOf(path, root))];
  const settings = files.flatMap((file) => parseUnitFile(readText(readBytes(file), file), file));
  return { file: path, stem, type, settings };
}

/** A path on the host that runs it is looked for beside the quadlet. */
export function yamlOf(quadlet: string, written: string): string | undefined {
  const folder = dirname(quadlet);
  const isOnHost = isAbsolute(written) || written.startsWith("%");
  const beside = join(folder, basename(written));
  return (isOnHost ? [beside, written] : [join(folder, written)]).find(isFile);
}

/** Its own, and those above it within what the user named. */
function foldersOf(path: string, root: string): string[] {
  const folder = dirname(path);
  const isInside = /^(?!\.\.($|[\\/]))./.test(relative(root, folder));
  return isInside ? [folder, ...foldersOf(folder, root)] : [folder];
}

/** By name. Of two with one name, the one in the more particular folder counts. */
function dropInsOf(stem: string, type: string, folders: readonly string[]): string[] {
  const [prefix = "", instance] = stem.split("@");
  const cuts = Array.from(prefix.matchAll(/-/g), ({ index }) => prefix.slice(0, index + 1));
  const stems = [stem, ...(instance ? [`${prefix}@`] : []), ...cuts.reverse()];
  const byName = new Map<string, string>();
  for (const name of [...stems.map((each) => `${each}.${type}.d`), `${type}.d`])
    for (const folder of folders)
      for (const file of ifPossible(() => readdirSync(join(folder, name))) ?? [])
        if (file.endsWith(".conf") && !byName.has(file)) byName.set(file, join(folder, name, file));
  // One that is linked to /dev/null only hides its namesakes.
  return [...byName]
    .sort(([a], [b]) => compareText(a, b))
    .map(([, path]) => path)
    .filter(isFile);
}
