import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { createSecureContext } from "node:tls";
import { reasonOf, UsageError } from "./errors";

export interface TlsFiles {
  cert: string;
  key: string;
  /** The certificate that clients have to trust, if `serve` has made it. */
  authority?: string;
}

export function checkTls(cert: string | undefined, key: string | undefined): TlsFiles | undefined {
  if (cert === undefined && key === undefined) return undefined;
  if (!cert || !key) throw new UsageError("--tls-cert and --tls-key go together");
  try {
    const pem = readPem({ cert, key });
    if (!pem.cert.trim() || !pem.key.trim()) throw new Error("one of them is empty");
    createSecureContext(pem);
  } catch (error) {
    throw new UsageError(
      `cannot use ${cert} and ${key} as a PEM certificate and its key: ${reasonOf(error)}`,
    );
  }
  return { cert: resolve(cert), key: resolve(key) };
}

export function readPem({ cert, key }: TlsFiles): { cert: string; key: string } {
  return { cert: readFileSync(cert, "utf8"), key: readFileSync(key, "utf8") };
}
