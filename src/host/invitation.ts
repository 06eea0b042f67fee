// An invitation is one word: the service's URL, a signed token, and the authority to trust for it.

import { X509Certificate } from "node:crypto";
import { decodeJwt } from "jose";
import { ifPossible, UsageError } from "./errors";

export interface Invitation {
  url: string;
  token: string;
  /** Absent for plain HTTP. */
  authority?: X509Certificate;
}

const NO_AUTHORITY = "plain";

export function writeInvitation({ url, token, authority }: Invitation): string {
  const trusted = authority?.raw.toString("base64url") ?? NO_AUTHORITY;
  return [Buffer.from(url).toString("base64url"), token, trusted].join(".");
}

/** A terminal or a chat may have wrapped it. Only the service can tell whether it is good. */
export function readInvitation(written: string): Invitation & { id: string; node?: string } {
  const [address = "", ...rest] = written.replace(/\s/g, "").split(".");
  const url = Buffer.from(address, "base64url").toString();
  const trusted = rest.pop() ?? "";
  const token = rest.join(".");
  const { jti: id, sub: node } = ifPossible(() => decodeJwt(token)) ?? {};
  const authority = ifPossible(() => new X509Certificate(Buffer.from(trusted, "base64url")));
  const isWhole = url.startsWith("https:") ? authority : trusted === NO_AUTHORITY;
  if (id && isWhole && /^https?:\/\/[!-~]+$/.test(url)) return { url, token, authority, id, node };
  throw new UsageError(
    "that is not a whole invitation; paste all of the line that portledger invite prints",
  );
}
