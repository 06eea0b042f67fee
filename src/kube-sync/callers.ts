// Who may call the webhook. Most API servers can send no credentials, so a secret is in its path.

import { timingSafeEqual } from "node:crypto";
import { lookup } from "node:dns/promises";
import { readFileSync } from "node:fs";
import ipaddr from "ipaddr.js";
import { digest } from "../core/digest";
import { reasonOf, UsageError } from "../host/errors";
import type { HostPort } from "../host/listen";

export type Accepts = (secret: string) => boolean;

export function isSameSecret(given: string, secret: string): boolean {
  return timingSafeEqual(Buffer.from(digest(given)), Buffer.from(digest(secret)));
}

export async function callersOf(
  { host }: HostPort,
  secretFile: string | undefined,
): Promise<Accepts> {
  if (secretFile) {
    const secret = readSecret(secretFile);
    return (given) => isSameSecret(given, secret);
  }
  const found = host && (await lookup(host).catch(() => undefined));
  if (found && ipaddr.process(found.address).range() === "loopback") return () => true;
  throw new UsageError(
    "--webhook beyond loopback needs --webhook-secret-file, or any pod could call it; make one with openssl rand -hex 32, and register the paths /SECRET/validate and /SECRET/mutate",
  );
}

function readSecret(file: string): string {
  let secret: string;
  try {
    secret = readFileSync(file, "utf8").trim();
  } catch (error) {
    throw new UsageError(`cannot read ${file}: ${reasonOf(error)}`);
  }
  // Kubernetes takes no other characters in the path of a webhook's Service.
  if (/^[a-z\d]{32,253}$/.test(secret)) return secret;
  throw new UsageError(
    `${file} must have one line of 32 to 253 lower-case letters and digits, such as openssl rand -hex 32 prints`,
  );
}
