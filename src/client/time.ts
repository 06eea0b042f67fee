export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const wake = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, signal?.aborted ? 0 : ms);
    signal?.addEventListener("abort", wake);
  });
}

interface Polling {
  timeoutMs?: number;
  pauseMs?: number;
  signal?: AbortSignal;
}

/** Looks until `look` has a result, which it must once it `isLate`. Rejects when `signal` aborts. */
export async function pollUntil<T>(
  look: (isLate: boolean) => Promise<T | undefined>,
  { timeoutMs = Number.POSITIVE_INFINITY, pauseMs = 500, signal }: Polling = {},
): Promise<T> {
  for (const deadline = Date.now() + timeoutMs; ; await sleep(pauseMs, signal)) {
    signal?.throwIfAborted();
    const result = await look(Date.now() >= deadline);
    if (result !== undefined) return result;
  }
}
