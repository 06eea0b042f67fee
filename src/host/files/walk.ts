import { type Dirent, readdirSync, statSync } from "node:fs";
import { basename, join, normalize, relative } from "node:path";
import picomatch from "picomatch";
import { compareText } from "../../core/text";
import { decodeText } from "../../manifest/parse/text";
import { ifPossible } from "../errors";
import { type ComposeFlags, environmentOfOthers, filesIn, isDefaultFile } from "./compose";
import { access, identityOf, isFile, readBytes } from "./read";

export interface Found {
  path: string;
  /** The command line has it, and not only its folder. */
  named: boolean;
  /** What the command line has. */
  root: string;
  /** A folder above it, or its own, has a Compose project. */
  inProject?: boolean;
  /** Why it cannot be opened. */
  fault?: unknown;
}

export interface FoundProject {
  folder: string;
  files: string[];
  named: boolean;
}

export interface WalkFlags extends ComposeFlags {
  exclude?: string[];
  /** Dumps, which are read apart, even where they lie among the manifests. */
  cluster?: string[];
}

/** Whether to pass over something in a folder. */
export type Sieve = (path: string, isFolder: boolean) => boolean;

export const MANIFEST_FILE = /\.(ya?ml|json)$/i;

/** A pattern without a slash is for any name. One with a slash starts from the named folder, or from here. */
export function excluder({ exclude = [] }: WalkFlags): (path: string, root: string) => boolean {
  const tests = exclude.map((written) => {
    const pattern = normalize(written).replace(/\/$/, "");
    return picomatch(pattern, { dot: true, basename: !pattern.includes("/") });
  });
  return (path, root) =>
    tests.some((matches) =>
      [normalize(path), relative(root, path)].some(
        (each) => each !== "" && each !== "." && matches(each),
      ),
    );
}

/** Finds each file once, however many paths lead to it. */
export class Walk {
  private readonly found = new Map<string, Found | FoundProject>();
  private readonly entered = new Set<string>();
  private readonly projectFiles = new Set<string>();
  private readonly isExcluded: ReturnType<typeof excluder>;

  constructor(
    paths: readonly string[],
    private readonly flags: WalkFlags,
    private readonly passesOver: Sieve = () => false,
  ) {
    this.isExcluded = excluder(flags);
    for (const path of paths) {
      const entry = { path, named: true, root: path };
      if (path === "-") this.found.set(path, entry);
      else if (this.isExcluded(path, path)) continue;
      else if (access(path, () => statSync(path)).isDirectory()) this.enter(entry);
      else this.found.set(keyOf(path), entry);
    }
    for (const dump of flags.cluster?.filter(isFile) ?? []) this.found.delete(keyOf(dump));
  }

  /** In the order of the command line, and by name within a folder. */
  get all(): (Found | FoundProject)[] {
    return [...this.found.values()];
  }

  private visit(entry: Found, listed: Dirent): void {
    const { path, root } = entry;
    if (this.isExcluded(path, root)) return;
    try {
      const stats = listed.isSymbolicLink()
        ? access(path, () => statSync(path, { throwIfNoEntry: MANIFEST_FILE.test(path) }))
        : listed;
      if (!stats || this.passesOver(path, stats.isDirectory())) return;
      if (stats.isDirectory()) this.enter(entry);
      else if (stats.isFile() && !this.found.has(keyOf(path))) this.found.set(keyOf(path), entry);
    } catch (fault) {
      this.found.set(path, { ...entry, fault });
    }
  }

  private enter(entry: Found): void {
    const { path: folder, named, root } = entry;
    if (this.entered.has(identityOf(folder))) return;
    this.entered.add(identityOf(folder));
    const entries = access(folder, () => readdirSync(folder, { withFileTypes: true })).sort(
      (a, b) => compareText(a.name, b.name),
    );
    const listed = named ? filesIn(folder, this.flags) : this.projectBelow(folder, entries);
    const files =
      listed[0] && !this.isExcluded(listed[0], root)
        ? listed.filter((file) => !this.isExcluded(file, root))
        : [];
    if (files.length > 0) this.found.set(`project ${identityOf(folder)}`, { folder, files, named });
    for (const file of files) this.projectFiles.add(identityOf(file));
    const inProject = entry.inProject || listed.length > 0;
    for (const each of entries)
      if (!each.name.startsWith(".") && each.name !== "node_modules")
        this.visit({ path: join(folder, each.name), named: false, root, inProject }, each);
  }

  private projectBelow(folder: string, entries: readonly Dirent[]): string[] {
    if (!entries.some(({ name }) => isDefaultFile(name))) return [];
    const files = filesIn(folder, {}, environmentOfOthers);
    const [first = ""] = files;
    // A COMPOSE_FILE above may have made these files a project already.
    const isTaken = this.projectFiles.has(identityOf(first));
    // An Ansible role has a compose.yml too.
    const text = ifPossible(() => decodeText(readBytes(first))) ?? "";
    const isCompose = /^[\s{]{0,4}["']?(services|include)["']?\s*:/m.test(text);
    return isCompose && !isTaken && !this.passesOver(first, false) ? files : [];
  }
}

/** A link to a manifest is that manifest. Other files, such as quadlets, take meaning from their name. */
function keyOf(path: string): string {
  return MANIFEST_FILE.test(path) ? identityOf(path) : `${identityOf(path)} ${basename(path)}`;
}
