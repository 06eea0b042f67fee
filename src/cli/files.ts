// From paths on the command line to parsed sources, with Compose projects put together.
import {
  createReadStream,
  existsSync,
  readdirSync,
  readFileSync,
  realpathSync,
  statSync,
} from "node:fs";
import { basename, dirname, extname, join, resolve } from "node:path";
import { parse as parseDotenv } from "dotenv";
import { StatusError, tooLarge } from "../core/errors";
import { own } from "../core/json";
import { LIMITS } from "../core/limits";
import { type Document, Location } from "../core/location";
import { toLabel } from "../manifest/compose/compose";
import { interpolate, type Variables } from "../manifest/compose/interpolate";
import { parseDocuments } from "../manifest/parse/documents";
import { decodeText, readText } from "../manifest/parse/text";
import type { Source } from "../manifest/read";
import { ifPossible, reasonOf, UsageError } from "./terminal";

export const STANDARD_INPUT = "<stdin>";

const COMPOSE_FILE = /^(docker-)?compose\.ya?ml$/;
const OVERRIDE_FILES = ["compose", "docker-compose"].flatMap((stem) => [
  `${stem}.override.yml`,
  `${stem}.override.yaml`,
]);
const MANIFEST_FILE = /\.(ya?ml|json)$/i;
const MANIFEST_KEY = /^[\s"'{-]*(kind|services|containers)["']?\s*:/im;

interface Found {
  path: string;
  discovered: boolean;
}

export async function readSources(
  paths: readonly string[],
  profiles: readonly string[] = [],
): Promise<Source[]> {
  const files = findFiles(paths);
  const overrideOf = new Map(files.map(({ path }) => [path, findOverride(path)]));
  const merged = new Set(
    [...overrideOf.values()].flatMap((path) => (path ? realpathSync(path) : [])),
  );
  const projects = new Set<string>();
  const sources: Source[] = [];
  for (const { path, discovered } of files) {
    if (path !== "-" && merged.has(identityOf(path))) continue;
    const bytes = await readInput(path);
    const documents = parseFile(bytes, path === "-" ? STANDARD_INPUT : path, discovered);
    const override = overrideOf.get(path);
    const variables = variablesFor(dirname(path));
    const isProject = documents.some(
      ({ value }) => "services" in Object(value) || "include" in Object(value),
    );
    const compose = isProject && {
      project: path === "-" ? undefined : projectName(path, projects),
      variables,
      profiles: [
        ...profiles,
        ...(variables("COMPOSE_PROFILES")
          ?.split(",")
          .map((each) => each.trim()) ?? []),
      ],
      overrides: override ? parseFile(readBytes(override), override, false) : [],
    };
    sources.push({ documents, discovered, compose: compose || undefined });
  }
  return sources;
}

/** Each file once, however many paths lead to it. */
function findFiles(paths: readonly string[]): Found[] {
  const found = new Map<string, Found>();
  const entered = new Set<string>();
  const visit = (path: string, named: boolean): void => {
    const stats = access(path, () =>
      statSync(path, { throwIfNoEntry: named || MANIFEST_FILE.test(path) }),
    );
    if (stats?.isDirectory()) {
      if (entered.has(identityOf(path))) return;
      entered.add(identityOf(path));
      for (const name of access(path, () => readdirSync(path)).sort()) {
        if (!name.startsWith(".") && name !== "node_modules") visit(join(path, name), false);
      }
    } else if (named || (stats?.isFile() && MANIFEST_FILE.test(path))) {
      const discovered =
        !named &&
        !/compose/.test(basename(path)) &&
        (found.get(identityOf(path))?.discovered ?? true);
      found.set(identityOf(path), { path, discovered });
    }
  };
  for (const path of paths) {
    if (path === "-") found.set(path, { path, discovered: false });
    else visit(path, true);
  }
  return [...found.values()];
}

/** A pipe, as in `<(helm template .)`, has no real path. */
function identityOf(path: string): string {
  return ifPossible(() => realpathSync(path)) ?? path;
}

function access<T>(path: string, action: () => T): T {
  try {
    return action();
  } catch (error) {
    throw new UsageError(`cannot read ${path}: ${reasonOf(error)}`);
  }
}

/** A pipe does not tell its size, so it is read up to the limit. */
async function readInput(path: string): Promise<Buffer> {
  if (path !== "-" && access(path, () => statSync(path)).isFile()) return readBytes(path);
  const file = path === "-" ? STANDARD_INPUT : path;
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of path === "-" ? process.stdin : createReadStream(path)) {
    size += chunk.length;
    if (size > LIMITS.offlineBytes)
      throw tooLarge(`bytes in ${file}, at least`, size, LIMITS.offlineBytes, { file });
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

function readBytes(path: string): Buffer {
  const { size } = access(path, () => statSync(path));
  if (size > LIMITS.offlineBytes)
    throw tooLarge(`bytes in ${path}`, size, LIMITS.offlineBytes, { file: path });
  return access(path, () => readFileSync(path));
}

function parseFile(bytes: Buffer, file: string, discovered: boolean): Document[] {
  try {
    return parseDocuments(readText(bytes, file), file, LIMITS.offlineBytes);
  } catch (error) {
    // Folders also hold JSON with comments and YAML with private tags. A broken manifest must fail.
    if (!(error instanceof StatusError)) throw error;
    if (discovered && !MANIFEST_KEY.test(decodeText(bytes))) return [];
    if (error.location.file) throw error;
    throw new StatusError(error.reason, `${file}: ${error.message}`, error.causes, { file });
  }
}

function findOverride(path: string): string | undefined {
  if (!COMPOSE_FILE.test(basename(path))) return undefined;
  return OVERRIDE_FILES.map((name) => join(dirname(path), name)).find((candidate) =>
    existsSync(candidate),
  );
}

function projectName(path: string, taken: Set<string>): string {
  const written = COMPOSE_FILE.test(basename(path))
    ? basename(dirname(resolve(path)))
    : basename(path, extname(path));
  const stem = toLabel(written) || "project";
  let name = stem;
  for (let count = 2; taken.has(name); count++) name = `${stem}-${count}`;
  taken.add(name);
  return name;
}

/** The environment, and under it the folder's `.env`, whose values may use each other. */
function variablesFor(folder: string): Variables {
  const file = join(folder, ".env");
  const where = new Location({ value: null, file, number: 1, lineOf: () => undefined });
  let written: Record<string, string> | undefined;
  const values = new Map<string, string | undefined>();
  const lookUp: Variables = (name) => {
    const given = own(process.env, name);
    if (given !== undefined || values.has(name)) return given ?? values.get(name);
    written ??= statSync(file, { throwIfNoEntry: false })?.isFile()
      ? parseDotenv(readText(readBytes(file), file))
      : {};
    const text = own(written, name);
    // Unset while it is worked out, so that `PORT=${PORT:-80}` gives 80.
    values.set(name, undefined);
    values.set(name, text && interpolate(text, lookUp, where.at(name), () => {}));
    return values.get(name);
  };
  return lookUp;
}
