// Under a single `portledger serve`, a full disk must not be taken for damage, whose repair throws data away.

import { type StatusError, withCause } from "../../core/errors";
import { timestamp } from "../../core/text";
import { DISK_FULL_FILE } from "../../protocol/bindings";

/** More than it takes to open an object and write to it. */
const PROBE_BYTES = 128 * 1024;
const TRUSTED_MS = 250;

const marker = { exists: false, readAt: 0 };

export function diskFull(): StatusError {
  return withCause(
    "ServiceUnavailable",
    "DiskFull",
    "the disk of the data folder is full, or takes no writes; nothing is damaged, and the service goes on by itself once you have made room",
  );
}

/** As `serve` has found it, which is cheap enough to ask for each request. */
export async function isDiskFull(folder: Fetcher | undefined): Promise<boolean> {
  if (folder && Math.abs(Date.now() - marker.readAt) >= TRUSTED_MS) {
    marker.readAt = Date.now();
    marker.exists = (await folder.fetch(`http://data/${DISK_FULL_FILE}`, { method: "HEAD" })).ok;
  }
  return marker.exists;
}

export async function fullSince(folder: Fetcher | undefined): Promise<string | undefined> {
  const found = await folder?.fetch(`http://data/${DISK_FULL_FILE}`, { method: "HEAD" });
  const modified = Date.parse(found?.headers.get("Last-Modified") ?? "");
  return found?.ok ? timestamp(modified || Date.now()) : undefined;
}

/** After a failure, which may have come before `serve` has noticed. workerd does not give its cause. */
export async function lacksRoom(folder: Fetcher | undefined): Promise<boolean> {
  if (!folder) return false;
  const probe = `http://data/probe-${crypto.randomUUID()}`;
  const fits = await folder.fetch(probe, { method: "PUT", body: new Uint8Array(PROBE_BYTES) }).then(
    ({ ok }) => ok,
    () => false,
  );
  await folder.fetch(probe, { method: "DELETE" }).catch(() => {});
  marker.readAt = 0;
  return !fits || isDiskFull(folder);
}
