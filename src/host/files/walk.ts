import { readdirSync, statSync } from "node:fs";
import { join, normalize, relative } from "node:path";
import picomatch from "picomatch";
import { decodeText } from "../../manifest/parse/text";
import { ifPossible, reasonOf } from "../errors";
import { type ComposeFlags, environmentOfOthers, filesIn, isDefaultFile } from "./compose";
import { access, identityOf, isFile, readBytes } from "./read";
import {
  isKustomization,
  QUADLET,
  quadlet,
  TEMPLATE,
  type Tooling,
  template,
  toolingIn,
  type Unread,
} from "./strays";

export interface Found {
  path: string;
  /** The command line has it, and not only its folder. */
  named: boolean;
  /** A folder above it, or its own, has a Compose project. */
  inProject?: boolean;
  kustomized?: boolean;
  namespace?: string;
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
  /** For a check, which says what it cannot read and goes on. `apply` must not leave a pod out. */
  lenient?: boolean;
}

const MANIFEST_FILE = /\.(ya?ml|json)$/i;

/** Finds each file once, however many paths lead to it. */
export class Walk {
  readonly unread: Unread[] = [];
  private readonly found = new Map<string, Found | FoundProject>();
  private readonly entered = new Set<string>();
  private readonly skipped = new Set<string>();

  constructor(
    paths: readonly string[],
    private readonly flags: WalkFlags,
  ) {
    for (const path of paths) {
      if (path === "-") this.found.set(path, { path, named: true });
      else this.visit({ path, named: true }, path);
    }
    for (const dump of flags.cluster?.filter(isFile) ?? []) this.found.delete(identityOf(dump));
  }

  /** In the order of the command line, and by name within a folder. */
  get all(): (Found | FoundProject)[] {
    return [...this.found.values()].filter(
      (each) => each.named || "files" in each || !this.skipped.has(normalize(each.path)),
    );
  }

  private visit(entry: Found, root: string): void {
    const { path, named } = entry;
    const { lenient } = this.flags;
    if (this.isExcluded(path, root) || (!named && this.skipped.has(path))) return;
    const stats = this.attempt(entry, () =>
      statSync(path, { throwIfNoEntry: named || MANIFEST_FILE.test(path) }),
    );
    if (stats?.isDirectory()) this.enter(entry, root);
    else if (lenient && stats?.isFile() && QUADLET.test(path))
      this.unread.push(...(this.attempt(entry, () => quadlet(path)) ?? []));
    else if (lenient && !named && stats?.isFile() && TEMPLATE.test(path))
      this.unread.push(...(ifPossible(() => template(path)) ?? []));
    else if (lenient && named && isKustomization(path))
      this.unread.push({
        file: path,
        message: `is not read; run: kustomize build ${join(path, "..")} | portledger check -`,
      });
    else if (
      named ||
      (stats?.isFile() && MANIFEST_FILE.test(path) && !this.found.has(identityOf(path)))
    )
      this.found.set(identityOf(path), entry);
  }

  private enter(entry: Found, root: string): void {
    const { path: folder, named } = entry;
    if (this.entered.has(identityOf(folder))) return;
    this.entered.add(identityOf(folder));
    const names = this.attempt(entry, () => readdirSync(folder).sort()) ?? [];
    const { unread, skipped, ...below }: Tooling = this.flags.lenient
      ? toolingIn(folder, names)
      : { unread: [], skipped: [] };
    this.unread.push(...unread.filter(({ file }) => !this.isExcluded(file, root)));
    for (const path of skipped) this.skipped.add(path);

    const listed = named ? filesIn(folder, this.flags) : this.projectBelow(folder, names);
    const files =
      listed[0] && !this.isExcluded(listed[0], root)
        ? listed.filter((file) => !this.isExcluded(file, root))
        : [];
    if (files.length > 0) this.found.set(`project ${identityOf(folder)}`, { folder, files, named });
    const inherited = {
      ...entry,
      ...below,
      namespace: entry.namespace ?? below.namespace,
      named: false,
      inProject: entry.inProject || listed.length > 0,
    };
    for (const name of names)
      if (!name.startsWith(".") && name !== "node_modules")
        this.visit({ ...inherited, path: join(folder, name) }, root);
  }

  /** An Ansible role has a compose.yml too. */
  private projectBelow(folder: string, names: readonly string[]): string[] {
    if (!names.some(isDefaultFile)) return [];
    const files = filesIn(folder, {}, environmentOfOthers);
    const text = ifPossible(() => decodeText(readBytes(files[0] ?? ""))) ?? "";
    return /^[\s{]{0,4}["']?(services|include)["']?\s*:/m.test(text) ? files : [];
  }

  /** A pattern without a slash is for any name. One with a slash starts from the named folder, or from here. */
  private isExcluded(path: string, root: string): boolean {
    return (this.flags.exclude ?? []).some((written) => {
      const pattern = normalize(written).replace(/\/$/, "");
      const matches = picomatch(pattern, { dot: true, basename: !pattern.includes("/") });
      return [normalize(path), relative(root, path)].some(
        (each) => each !== "" && each !== "." && matches(each),
      );
    });
  }

  private attempt<T>({ path, named }: Found, action: () => T): T | undefined {
    if (named || !this.flags.lenient) return access(path, action);
    try {
      return action();
    } catch (error) {
      this.unread.push({
        file: path,
        message: `cannot be read: ${reasonOf(error)}; --exclude leaves it out`,
      });
      return undefined;
    }
  }
}
