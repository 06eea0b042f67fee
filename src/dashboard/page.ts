import { ApiError, type Client } from "../client";
import { sleep } from "../client/transport";
import { problem, update } from "./dom";

export interface Page {
  client: Client;
  root: HTMLElement;
  /** Aborted when the user leaves the page. */
  signal: AbortSignal;
  signOut: (why: unknown) => void;
}

const REFRESH_MS = 5_000;

/**
 * Loads now, every few seconds while the tab is in view, and whenever the returned function is
 * called. An error goes to `banner`, and what was loaded before stays.
 */
export function keepLoaded(
  { signal, signOut }: Page,
  banner: HTMLElement,
  load: () => Promise<void>,
): () => void {
  let wake = new AbortController();
  void (async () => {
    while (!signal.aborted) {
      wake = new AbortController();
      try {
        if (!document.hidden) {
          await load();
          update(banner);
        }
      } catch (error) {
        if (signal.aborted) return;
        if (error instanceof ApiError && error.status.code === 401) return signOut(error);
        update(banner, problem(error));
      }
      await sleep(200);
      await sleep(REFRESH_MS, wake.signal);
    }
  })();
  const refresh = (): void => wake.abort();
  document.addEventListener("visibilitychange", refresh, { signal });
  return refresh;
}
