// After a restart or an import, the service gives the kubelet nothing until the host has reported.
// An idle agent would learn of that only at its next heartbeat, so it keeps a watch open.

import type { Client } from "../client";
import { sleep } from "../client/time";
import { webSocketClass } from "../host/connect";

const RETRY_MS = 5_000;

/** Calls `reportSoon` whenever the service may have forgotten the host. Nothing rests on it. */
export async function keepLifeline(
  client: Client,
  node: string,
  reportSoon: () => void,
  signal: AbortSignal,
): Promise<void> {
  const WebSocket = await webSocketClass();
  while (!signal.aborted) {
    let wasOpen = false;
    const onConnection = (open: boolean): void => {
      if (wasOpen && !open) reportSoon();
      wasOpen = open;
    };
    try {
      const since = await client.revision(node, { signal });
      for await (const { reason } of client.watch(node, { since, signal, WebSocket, onConnection }))
        if (reason === "Imported") reportSoon();
    } catch {
      // The reports meet the same trouble, and tell of it.
    }
    await sleep(RETRY_MS, signal);
  }
}
