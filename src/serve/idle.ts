// The private service ends once nobody has asked it anything for a while.

import { statSync } from "node:fs";
import { type Client, collect } from "../client/client";
import { noteOf } from "../host/local-service";

const IDLE_MS = 1000 * (Number(process.env.PORTLEDGER_IDLE_SECONDS) || 300);

export function endWhenIdle(client: Client, withdraw: () => void): void {
  const usedAt = (): number | undefined =>
    statSync(noteOf(process.pid), { throwIfNoEntry: false })?.mtimeMs;
  const isQuiet = (): boolean => Date.now() - (usedAt() ?? 0) >= IDLE_MS;
  const look = async (): Promise<void> => {
    if (!isQuiet()) return;
    // Without its note, nobody can find it. With a lease, a stop would give that its whole time again.
    const held = usedAt() ? await collect(client.fleetPorts()).catch(() => []) : [];
    if (held.some(({ holder }) => holder.expiresAt) || !isQuiet()) return;
    withdraw();
    process.kill(process.pid);
  };
  setInterval(look, Math.min(IDLE_MS / 4, 2_000)).unref();
}
