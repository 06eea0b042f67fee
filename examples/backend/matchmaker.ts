// A game backend: each match gets a port on some server of its region, for as long as it lasts.
import { type Client, RefusedError } from "portledger/client";

type Play = (endpoint: string, signal: AbortSignal) => Promise<void>;

/** False if the region is full. `play` must stop when its signal aborts. */
export async function hostMatch(client: Client, region: string, play: Play): Promise<boolean> {
  const lease = await client
    .lease({
      ports: [{ name: "game", protocols: ["UDP"], pool: "games" }],
      nodeSelector: { region },
      ttlSeconds: 60,
    })
    .catch((error) => {
      if (!(error instanceof RefusedError)) throw error;
    });
  if (!lease) return false;
  try {
    await play(`${lease.address}:${lease.ports.game}`, lease.signal);
    return true;
  } finally {
    await lease.release();
  }
}
