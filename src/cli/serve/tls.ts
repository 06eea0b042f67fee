import { mkdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { createSecureContext } from "node:tls";
import { reasonOf, UsageError } from "../terminal";

export interface TlsFiles {
  cert: string;
  key: string;
}

export function checkTls(cert: string | undefined, key: string | undefined): TlsFiles | undefined {
  if (cert === undefined && key === undefined) return undefined;
  if (!cert || !key) throw new UsageError("--tls-cert and --tls-key go together");
  try {
    const pem = { cert: readFileSync(cert, "utf8"), key: readFileSync(key, "utf8") };
    if (!pem.cert.trim() || !pem.key.trim()) throw new Error("one of them is empty");
    createSecureContext(pem);
  } catch (error) {
    throw new UsageError(
      `cannot use ${cert} and ${key} as a PEM certificate and its key: ${reasonOf(error)}`,
    );
  }
  return { cert: resolve(cert), key: resolve(key) };
}

/** Gives them the names that workerd's configuration embeds, without copying the key. Returns the folder. */
export function linkTls({ cert, key }: TlsFiles): string {
  const folder = resolve("tls-links");
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder);
  symlinkSync(cert, join(folder, "tls.crt"));
  symlinkSync(key, join(folder, "tls.key"));
  return folder;
}
