import { createReadStream, readFileSync, realpathSync, statSync } from "node:fs";
import { StatusError, tooLarge } from "../../core/errors";
import { LIMITS } from "../../core/limits";
import type { Document } from "../../core/location";
import { parseDocuments } from "../../manifest/parse/documents";
import { readText } from "../../manifest/parse/text";
import { ifPossible, reasonOf, UsageError } from "../errors";

export const STANDARD_INPUT = "<stdin>";

/** A pipe, as in `<(helm template .)`, has no real path. */
export function identityOf(path: string): string {
  return ifPossible(() => realpathSync(path)) ?? path;
}

export function access<T>(path: string, action: () => T): T {
  try {
    return action();
  } catch (error) {
    throw new UsageError(`cannot read ${path}: ${reasonOf(error)}`);
  }
}

/** A pipe does not tell its size, so it is read up to the limit. */
export async function readStream(path: string): Promise<Buffer> {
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

export function readBytes(path: string): Buffer {
  const { size } = access(path, () => statSync(path));
  if (size > LIMITS.offlineBytes)
    throw tooLarge(`bytes in ${path}`, size, LIMITS.offlineBytes, { file: path });
  return access(path, () => readFileSync(path));
}

export function isFile(path: string): boolean {
  return ifPossible(() => statSync(path).isFile()) ?? false;
}

export function parseFile(bytes: Buffer, file: string): Document[] {
  try {
    return parseDocuments(readText(bytes, file), file, LIMITS.offlineBytes);
  } catch (error) {
    if (!(error instanceof StatusError) || error.location.file) throw error;
    throw new StatusError(error.reason, `${file}: ${error.message}`, error.causes, { file });
  }
}

/** Helm says which template each document came from. The lines of its output are not that file's. */
export function withHelmSource(document: Document): Document {
  const file = /^# Source: (.+)$/m.exec(document.heading?.() ?? "")?.[1];
  return file ? { ...document, file: file.trim(), lineOf: () => undefined } : document;
}
