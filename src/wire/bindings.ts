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

/** Pinned with the toolchain; see docs/development.md. */
export const COMPATIBILITY_DATE = "2026-04-26";

/** It names the class's folder and seeds its ids, so changing it loses the data. */
export function storageKeyOf(className: ObjectClass): string {
  return `portledger-${className}`;
}
