// A certificate for a service that was given none. The authority is made once, since clients trust
// it. The certificate is made at each start, since the machine's addresses may have changed.

import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { hostname, networkInterfaces } from "node:os";
import { resolve } from "node:path";
import { isWildcard } from "../core/ports/claim";
import { issue, makeAuthority } from "../host/certificates";
import { ifPossible, reasonOf, UsageError } from "../host/errors";
import type { TlsFiles } from "../host/tls";
import { writeWhole } from "../host/write-whole";

/** The most that Apple's systems accept, less the day for clocks that are behind. */
const CERTIFICATE_DAYS = 824;

/** In the working directory. `names` are beside the machine's own. */
export async function ownCertificate(names: readonly string[]): Promise<Required<TlsFiles>> {
  const [authority, authorityKey, cert, key] = ["ca.crt", "ca.key", "tls.crt", "tls.key"].map(
    (name) => resolve("tls", name),
  ) as [string, string, string, string];
  try {
    mkdirSync("tls", { recursive: true, mode: 0o700 });
    if (!existsSync(authority)) {
      const made = await makeAuthority();
      // The key first, so that a crash between the two leaves no authority without one.
      writeWhole(authorityKey, made.key, 0o600);
      writeWhole(authority, made.cert, 0o644);
    }
    const own = await issue(
      { cert: readFileSync(authority, "utf8"), key: readFileSync(authorityKey, "utf8") },
      { subject: "Portledger", names: withOwnNames(names), days: CERTIFICATE_DAYS },
    );
    writeWhole(key, own.key, 0o600);
    writeWhole(cert, own.cert, 0o644);
    return { cert, key, authority };
  } catch (error) {
    throw new UsageError(
      `cannot make a certificate in ${resolve("tls")}: ${reasonOf(error)}; removing that folder makes a new authority, which every client must then trust`,
    );
  }
}

function withOwnNames(names: readonly string[]): string[] {
  const addresses = Object.values(ifPossible(networkInterfaces) ?? {})
    .flat()
    .flatMap((each) => each?.address ?? []);
  const all = [...names, hostname(), "localhost", "127.0.0.1", "::1", ...addresses];
  return [...new Set(all.map((name) => name.toLowerCase()))].filter((name) => !isWildcard(name));
}
