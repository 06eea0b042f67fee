// From paths on the command line to parsed sources, with Compose projects put together.

import { basename, dirname, extname } from "node:path";
import { isObject } from "../../core/json";
import type { Document } from "../../core/location";
import { abridge } from "../../core/text";
import { namespaceOf } from "../../manifest/compose/names";
import { isCompose, looksLikeManifest } from "../../manifest/formats";
import { decodeText } from "../../manifest/parse/text";
import type { Source } from "../../manifest/read";
import { ifPossible, UsageError } from "../errors";
import {
  ComposeFiles,
  environment,
  environmentOfOthers,
  isDefaultFile,
  variablesOf,
  withOverride,
} from "./compose";
import {
  identityOf,
  isFile,
  parseFile,
  readBytes,
  readStream,
  STANDARD_INPUT,
  withHelmSource,
} from "./read";
import { type Found, type FoundProject, MANIFEST_FILE, Walk, type WalkFlags } from "./walk";

export interface SourceFlags extends WalkFlags {
  merge?: boolean;
}

export interface FileSource extends Source {
  /** What it was read from. */
  files: string[];
  named: boolean;
  /** Of a Compose project: where Compose would run it. */
  folder?: string;
  /** Why it has no documents. */
  fault?: unknown;
}

export interface Sources {
  sources: FileSource[];
  /** Compose files that no project uses. */
  leftOut: string[];
}

const COMPOSE_NAME = /(^|[._-])compose([._-].*)?\.ya?ml$/;

/** All of them or none, since `apply` must not leave a pod out. */
export async function readSources(paths: readonly string[], flags: SourceFlags): Promise<Sources> {
  const reader = new SourceReader(flags);
  const read = await (flags.merge ? reader.merge(paths) : reader.read(new Walk(paths, flags).all));
  const broken = read.sources.find(({ fault }) => fault);
  if (broken) throw broken.fault;
  return read;
}

export function noteOn(leftOut: readonly string[]): string {
  return `left out, since Compose would not use them: ${abridge(leftOut, 20)}; to use some, name them with --merge`;
}

export class SourceReader {
  private readonly files = new ComposeFiles();
  private readonly leftOut: string[] = [];

  constructor(private readonly flags: SourceFlags) {}

  async merge(paths: readonly string[]): Promise<Sources> {
    const documents: Document[] = [];
    for (const path of paths) {
      const own = await documentsAt(path);
      const other = own.find(({ value }) => !isObject(value) || "kind" in value);
      if (other) throw new UsageError(`--merge takes Compose files, and ${other.file} is none`);
      documents.push(...own);
    }
    const folder = dirname(paths.find(isFile) ?? "-");
    const compose = this.files.optionsFor(folder, this.flags, environment);
    return {
      sources: [{ documents, folder, compose, files: [...paths], named: true }],
      leftOut: [],
    };
  }

  async read(found: readonly (Found | FoundProject)[]): Promise<Sources> {
    const layers = new Set(
      found
        .flatMap((each) =>
          "files" in each ? each.files : each.named ? withOverride(each.path).slice(1) : [],
        )
        .map(identityOf),
    );
    const candidates: FileSource[] = [];
    for (const each of found) {
      if ("files" in each) candidates.push(this.project(each));
      else if (each.fault) candidates.push({ ...each, files: [each.path], documents: [] });
      else if ((each.named || MANIFEST_FILE.test(each.path)) && !layers.has(identityOf(each.path)))
        candidates.push(...(await this.file(each)));
    }
    const referred = new Set(
      candidates.flatMap((each) =>
        each.folder
          ? this.files
              .referredBy(each, each.folder)
              .filter((path) => path !== identityOf(each.files[0] ?? ""))
          : [],
      ),
    );
    const isOwn = (path = ""): boolean => !referred.has(identityOf(path));
    // Files that only include each other are read, so that this is told.
    const sources = candidates.some(({ files }) => isOwn(files[0]))
      ? candidates.filter(({ files }) => isOwn(files[0]))
      : candidates;
    this.name(sources.filter(({ folder }) => folder !== undefined));
    return { sources, leftOut: this.leftOut.filter(isOwn) };
  }

  /** A fault is put off, since it may not be one where another project includes this one. */
  private project(
    { folder: home, files, named }: FoundProject,
    documents?: Document[],
  ): FileSource {
    const folder = dirname(files[0] ?? home);
    try {
      const flags = { ...this.flags, projectName: undefined };
      const outer = variablesOf(home, flags, named ? environment : environmentOfOthers);
      const all = [
        ...(documents ?? []),
        ...files.slice(documents ? 1 : 0).flatMap((file) => this.files.documentsOf(file)),
      ];
      const compose = this.files.optionsFor(folder, flags, outer);
      const [first = "-"] = files;
      if (documents && !isDefaultFile(first))
        compose.project = isFile(first) ? basename(first, extname(first)) : undefined;
      // A pipe may hold several projects.
      if (documents && !isFile(first) && documents.length > 1) compose.files = undefined;
      return { documents: all, compose, folder, files, named };
    } catch (fault) {
      return { documents: [], folder, files, named, fault };
    }
  }

  private async file({ path, named, inProject }: Found): Promise<FileSource[]> {
    const found = { files: [path], named, discovered: !named };
    let documents: Document[];
    try {
      documents = await documentsAt(path);
    } catch (fault) {
      if (named) return [{ ...found, documents: [], fault }];
      const text = ifPossible(() => decodeText(readBytes(path)));
      if (inProject && (COMPOSE_NAME.test(basename(path)) || /^services:/m.test(text ?? "")))
        return this.leaveOut(path);
      return text === undefined || looksLikeManifest(text)
        ? [{ ...found, documents: [], fault }]
        : [];
    }
    if (
      !documents.some(({ value }) => isCompose(value, !named && !COMPOSE_NAME.test(basename(path))))
    )
      return [{ ...found, documents }];
    if (inProject && !named) return this.leaveOut(path);
    return [this.project({ folder: dirname(path), files: withOverride(path), named }, documents)];
  }

  private leaveOut(path: string): [] {
    this.leftOut.push(path);
    return [];
  }

  private name(projects: readonly FileSource[]): void {
    const { projectName } = this.flags;
    const [meant, another] = projects.length > 1 ? projects.filter(({ named }) => named) : projects;
    if (projectName && (!meant || another))
      throw new UsageError(
        `-p names one Compose project, and the input has ${projects.length}; with --merge, the named files are one`,
      );
    const taken = new Set<string>();
    for (const project of projects) {
      const { compose = {} } = project;
      if (projectName && project === meant) compose.forcedName = projectName;
      if (compose.project === undefined || compose.forcedName) continue;
      const stem = namespaceOf(compose.project) ? compose.project : "project";
      compose.project = stem;
      for (let count = 2; taken.has(namespaceOf(compose.project)); count++)
        compose.project = `${stem}-${count}`;
      taken.add(namespaceOf(compose.project));
    }
  }
}

export async function documentsAt(path: string): Promise<Document[]> {
  const documents = parseFile(await readStream(path), path === "-" ? STANDARD_INPUT : path);
  return path !== "-" && isFile(path) ? documents : documents.map(withHelmSource);
}
