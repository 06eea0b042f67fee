// Finds a Compose project's files and variables, as Compose does.

import { basename, delimiter, dirname, isAbsolute, join, normalize, resolve } from "node:path";
import { own } from "../../core/json";
import type { Document } from "../../core/location";
import { quote } from "../../core/text";
import { type ComposeOptions, openProject } from "../../manifest/compose/compose";
import { readEnvFile } from "../../manifest/compose/env-file";
import type { Variables } from "../../manifest/compose/interpolate";
import { asComposeNames } from "../../manifest/compose/names";
import { layersOf, type ProjectFiles } from "../../manifest/compose/project";
import { readText } from "../../manifest/parse/text";
import type { Source } from "../../manifest/read";
import { ifPossible } from "../errors";
import { identityOf, isFile, parseFile, readBytes } from "./read";

export interface ComposeFlags {
  profile?: string[];
  envFile?: string[];
  projectName?: string;
}

/** In the order in which Compose prefers them. */
const DEFAULT_FILES = ["compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"];
const OVERRIDE_FILES = ["compose", "docker-compose"].flatMap((stem) => [
  `${stem}.override.yml`,
  `${stem}.override.yaml`,
]);

export function isDefaultFile(path: string): boolean {
  return DEFAULT_FILES.includes(basename(path));
}

export function withOverride(path: string): string[] {
  const override = OVERRIDE_FILES.map((name) => join(dirname(path), name)).find(isFile);
  return override && isDefaultFile(path) ? [path, override] : [path];
}

/** The files that Compose would use in `folder`; none if it has no project. */
export function filesIn(
  folder: string,
  flags: ComposeFlags,
  outer: Variables = environment,
): string[] {
  const found = DEFAULT_FILES.map((name) => join(folder, name)).find(isFile);
  // The `.env` of a folder without Compose may be in any syntax.
  const mentioned = envFilesOf(folder, flags).some(
    (file) => isFile(file) && readBytes(file).includes("COMPOSE_FILE"),
  );
  const variables = mentioned ? variablesOf(folder, flags, outer) : outer;
  const listed = variables("COMPOSE_FILE")
    ?.split(variables("COMPOSE_PATH_SEPARATOR") || delimiter)
    .filter(Boolean);
  if (listed?.length) return listed.map((path) => within(folder, path));
  return found ? withOverride(found) : [];
}

export const environment: Variables = (name) => own(process.env, name);

/** For a project that the command line does not name: these settings are about another. */
export const environmentOfOthers: Variables = (name) =>
  name === "COMPOSE_FILE" || name === "COMPOSE_PROJECT_NAME" ? undefined : environment(name);

export function envFilesOf(folder: string, { envFile }: ComposeFlags): string[] {
  const named = envFile ?? environment("COMPOSE_ENV_FILES")?.split(",").filter(Boolean) ?? [];
  const disabled = /^(1|t|true)$/i.test(environment("COMPOSE_DISABLE_ENV_FILE") ?? "");
  return named.length > 0
    ? named
    : [join(folder, ".env")].filter((file) => !disabled && isFile(file));
}

export function variablesOf(folder: string, flags: ComposeFlags, outer: Variables): Variables {
  return under(outer, envFilesOf(folder, flags));
}

/** What the files set, each over the one before. A value that uses a variable takes `outer` first. */
export function readEnvFiles(envFiles: readonly string[], outer: Variables): Map<string, string> {
  const values = new Map<string, string>();
  for (const file of envFiles) readEnvFile(readText(readBytes(file), file), file, outer, values);
  return values;
}

export function under(outer: Variables, envFiles: readonly string[]): Variables {
  const values = readEnvFiles(envFiles, outer);
  return (name) => outer(name) ?? values.get(name);
}

function within(folder: string, path: string): string {
  return isAbsolute(path) ? normalize(path) : join(folder, path);
}

/** Reads each file once, however many projects include or extend it. */
export class ComposeFiles {
  private readonly parsed = new Map<string, Document[]>();

  documentsOf(path: string): Document[] {
    const documents = this.parsed.get(path) ?? parseFile(readBytes(path), path);
    this.parsed.set(path, documents);
    return documents;
  }

  /** The files that a project draws on, as far as it can be read. */
  referredBy({ documents, compose = {} }: Source, folder: string): string[] {
    const used: string[] = [];
    const files = this.seenFrom(folder, (path) => used.push(identityOf(path)));
    ifPossible(() => openProject(layersOf(documents), { ...compose, files }, () => {}));
    return used;
  }

  /** `outer` are the variables from outside the project's own folder. */
  optionsFor(folder: string, flags: ComposeFlags, outer: Variables): ComposeOptions {
    const variables = variablesOf(folder, flags, outer);
    return {
      project: asComposeNames(basename(resolve(folder))),
      forcedName: flags.projectName || variables("COMPOSE_PROJECT_NAME"),
      variables,
      profiles:
        flags.profile ??
        variables("COMPOSE_PROFILES")
          ?.split(",")
          .map((each) => each.trim()),
      files: this.seenFrom(folder, () => {}),
    };
  }

  private seenFrom(folder: string, onRead: (path: string) => void): ProjectFiles {
    return {
      resolve: (path) => resolve(folder, path),
      enter: (inner) => this.seenFrom(within(folder, inner), onRead),
      variables: (outer = environment, envFiles) =>
        under(outer, envFiles.length > 0 ? envFiles : [join(folder, ".env")].filter(isFile)),
      read: (written, from) => {
        const path = within(folder, written);
        if (!isFile(path))
          throw from.invalid(`names ${quote(written)}, but there is no file ${path}`);
        onRead(path);
        return this.documentsOf(path);
      },
    };
  }
}

/** The files that Compose would find from `folder`, which are those of the nearest project at or above it. */
export function findFiles(folder: string, flags: ComposeFlags): string[] {
  const files = filesIn(folder, flags);
  return files.length > 0 || folder === dirname(folder) ? files : findFiles(dirname(folder), flags);
}
