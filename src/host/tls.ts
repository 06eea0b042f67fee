import { lookup } from "node:dns/promises";
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { createSecureContext } from "node:tls";
import ipaddr from "ipaddr.js";
import { reasonOf, UsageError } from "./terminal";

export interface TlsFiles {
  cert: string;
  key: string;
  /** The certificate that clients have to trust, if `serve` has made it. */
  authority?: string;
}

export interface TlsFlags {
  tlsCert?: string;
  tlsKey?: string;
  tlsName?: string[];
  plainHttp?: boolean;
}

/** The names for a certificate of the service's own, if it needs one. */
export async function namesToCertify(
  host: string,
  { tlsCert, tlsName = [], plainHttp }: TlsFlags,
): Promise<string[] | undefined> {
  if ([tlsCert, tlsName[0], plainHttp].filter(Boolean).length > 1)
    throw new UsageError("pass only one of --tls-cert, --tls-name and --plain-http");
  const wrong = tlsName.find(
    (name) => !/^[\w.:*-]{1,253}$/.test(name) || (name.includes(":") && !ipaddr.isValid(name)),
  );
  if (wrong !== undefined)
    throw new UsageError(
      `--tls-name ${wrong} must be a host name or an IP address, without a port`,
    );
  if (tlsCert || plainHttp || !host.trim()) return undefined;
  // A name that does not resolve is for `listen` to tell of.
  const { address } = await lookup(host).catch(() => ({ address: "127.0.0.1" }));
  const isLoopback = ipaddr.process(address).range() === "loopback";
  return isLoopback && tlsName.length === 0 ? undefined : [...tlsName, host];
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
