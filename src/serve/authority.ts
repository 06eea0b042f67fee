// A certificate for a service that was given none. The authority is made once, since clients trust
// it. The certificate is made at each start, since the machine's addresses may have changed.

import { createPrivateKey, KeyObject, webcrypto } from "node:crypto";
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { isIP } from "node:net";
import { hostname, networkInterfaces } from "node:os";
import { resolve } from "node:path";
import * as x509 from "@peculiar/x509";
import { isWildcard } from "../core/ports/claim";
import { ifPossible, reasonOf, UsageError } from "../host/errors";
import type { TlsFiles } from "../host/tls";
import { writeWhole } from "../host/write-whole";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const DAY_MS = 24 * 3600_000;
const AUTHORITY_DAYS = 20 * 365;
/** The most that Apple's systems accept, less the day for clocks that are behind. */
const CERTIFICATE_DAYS = 824;

/** In the working directory. `names` are beside the machine's own. */
export async function ownCertificate(names: readonly string[]): Promise<Required<TlsFiles>> {
  const [authority, authorityKey, cert, key] = ["ca.crt", "ca.key", "tls.crt", "tls.key"].map(
    (name) => resolve("tls", name),
  ) as [string, string, string, string];
  try {
    mkdirSync("tls", { recursive: true, mode: 0o700 });
    if (!existsSync(authority)) await makeAuthority(authority, authorityKey);
    const issuer = new x509.X509Certificate(readFileSync(authority, "utf8"));
    const der = createPrivateKey(readFileSync(authorityKey)).export({
      type: "pkcs8",
      format: "der",
    });
    const keys = await newKeys();
    const certificate = await x509.X509CertificateGenerator.create({
      ...validity(CERTIFICATE_DAYS),
      subject: "CN=Portledger",
      issuer: issuer.subject,
      publicKey: keys.publicKey,
      signingKey: await webcrypto.subtle.importKey("pkcs8", der, ALGORITHM, false, ["sign"]),
      signingAlgorithm: ALGORITHM,
      extensions: [
        new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
        new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
        await x509.AuthorityKeyIdentifierExtension.create(issuer.publicKey),
        new x509.SubjectAlternativeNameExtension(
          withOwnNames(names).map((value) => ({ type: isIP(value) ? "ip" : "dns", value })),
        ),
      ],
    });
    writeKey(key, keys.privateKey);
    writeWhole(cert, `${certificate.toString("pem")}\n`, 0o644);
    return { cert, key, authority };
  } catch (error) {
    throw new UsageError(
      `cannot make a certificate in ${resolve("tls")}: ${reasonOf(error)}; removing that folder makes a new authority, which every client must then trust`,
    );
  }
}

async function makeAuthority(file: string, keyFile: string): Promise<void> {
  const keys = await newKeys();
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    ...validity(AUTHORITY_DAYS),
    // Unique, so that one client can trust the authorities of several services.
    name: `CN=Portledger authority ${webcrypto.randomUUID().slice(0, 8)}`,
    keys,
    signingAlgorithm: ALGORITHM,
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });
  // The key first, so that a crash between the two leaves no authority without one.
  writeKey(keyFile, keys.privateKey);
  writeWhole(file, `${certificate.toString("pem")}\n`, 0o644);
}

function withOwnNames(names: readonly string[]): string[] {
  const addresses = Object.values(ifPossible(networkInterfaces) ?? {})
    .flat()
    .flatMap((each) => each?.address ?? []);
  const all = [...names, hostname(), "localhost", "127.0.0.1", "::1", ...addresses];
  return [...new Set(all.map((name) => name.toLowerCase()))].filter((name) => !isWildcard(name));
}

function validity(days: number): { notBefore: Date; notAfter: Date } {
  return {
    notBefore: new Date(Date.now() - DAY_MS),
    notAfter: new Date(Date.now() + days * DAY_MS),
  };
}

function newKeys(): Promise<webcrypto.CryptoKeyPair> {
  return webcrypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);
}

function writeKey(file: string, key: webcrypto.CryptoKey): void {
  writeWhole(file, `${KeyObject.from(key).export({ type: "pkcs8", format: "pem" })}`, 0o600);
}
