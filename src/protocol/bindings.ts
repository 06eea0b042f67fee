// What the Worker needs of its runtime. `serve` and `portledger/testing` are set up from this, and
// a test holds wrangler.toml to it.

/** The class behind each Durable Object binding. All are backed by SQLite. */
export const DURABLE_OBJECTS = {
  NODE_LEDGER: "NodeLedger",
  FLEET_INDEX: "FleetIndex",
  POD_DIRECTORY: "PodDirectory",
} as const;

export type ObjectClass = (typeof DURABLE_OBJECTS)[keyof typeof DURABLE_OBJECTS];

export const SECRETS = ["PORTLEDGER_ADMIN_TOKEN", "PORTLEDGER_PREVIOUS_ADMIN_TOKEN"] as const;

/** `serve` keeps it beside the objects' folders for as long as the disk is full. */
export const DISK_FULL_FILE = "disk-full";

const LEAST_TOKEN_LENGTH = 24;

/** Whoever has a role token can guess at the admin token offline. */
export function adminTokenFault(token: string): string | undefined {
  if (token.length >= LEAST_TOKEN_LENGTH) return undefined;
  return `is too short: it needs at least ${LEAST_TOKEN_LENGTH} characters; make one with \`openssl rand -hex 32\`, and keep the old one in PORTLEDGER_PREVIOUS_ADMIN_TOKEN until its role tokens are replaced`;
}

/** Pinned with the toolchain; see docs/development.md. */
export const COMPATIBILITY_DATE = "2026-04-26";

/** It names the class's folder and seeds its ids, so changing it loses the data. */
export function storageKeyOf(className: ObjectClass): string {
  return `portledger-${className}`;
}
