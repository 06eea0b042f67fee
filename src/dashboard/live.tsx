// Keeps a page's data loaded, and says so whenever it is not current.
import { type ComponentChildren, createContext, type VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { ApiError } from "../client";
import { sleep } from "../client/time";
import { useSession } from "./session";

const REFRESH_MS = 5_000;
const TYPING_MS = 200;

interface Loaded<Data> {
  key: string;
  data?: Data;
  loadedAt?: number;
  error?: unknown;
}

export interface Live<Data> extends Omit<Loaded<Data>, "key"> {
  /** Loads again as soon as it can. */
  refresh(): void;
}

/** `load` gets its last result. What was loaded under another `key` is never shown. */
export function useLive<Data>(
  key: string,
  load: (signal: AbortSignal, last: Data | undefined) => Promise<Data>,
): Live<Data> {
  const { signOut } = useSession();
  const [loaded, setLoaded] = useState<Loaded<Data>>();
  const wake = useRef(new AbortController());
  const latest = useRef(load);
  latest.current = load;
  const refresh = (): void => wake.current.abort();

  useEffect(() => {
    const leaving = new AbortController();
    const { signal } = leaving;
    document.addEventListener("visibilitychange", refresh, { signal });
    void (async () => {
      let last: Loaded<Data> = { key };
      if (loaded) await sleep(TYPING_MS, signal);
      while (!signal.aborted) {
        wake.current = new AbortController();
        const loadedAt = Date.now();
        if (!document.hidden || !last.loadedAt) {
          last = await latest.current(signal, last.data).then(
            (data) => ({ key, data, loadedAt }),
            (error) => ({ ...last, error }),
          );
          if (signal.aborted) return;
          if (last.error instanceof ApiError && last.error.status.code === 401)
            return signOut(last.error);
          setLoaded(last);
        }
        // A page that takes long to load leaves the service alone for as long again.
        await sleep(Math.min(Math.max(TYPING_MS, Date.now() - loadedAt), REFRESH_MS), signal);
        await sleep(REFRESH_MS, wake.current.signal);
      }
    })();
    return () => leaving.abort();
  }, [key]);

  return { ...(loaded?.key === key ? loaded : {}), refresh };
}

export const IsOld = createContext(false);

export function Failure({
  error,
  children,
}: {
  error: unknown;
  children?: ComponentChildren;
}): VNode {
  return (
    <p class="error" role="alert">
      {error instanceof Error ? error.message : String(error)}
      {children}
    </p>
  );
}

export function Shown<Data>({
  live: { data, error, loadedAt = 0 },
  children,
}: {
  live: Live<Data>;
  children: (data: Data) => ComponentChildren;
}): VNode {
  const failed = error !== undefined;
  return (
    <>
      {failed && (
        <Failure error={error}>
          {data !== undefined && (
            <b>. What is below is out of date: it is from {new Date(loadedAt).toLocaleString()}.</b>
          )}
        </Failure>
      )}
      {data === undefined ? (
        !failed && <p class="soft">Loading…</p>
      ) : (
        <IsOld.Provider value={failed}>
          <div class={failed ? "old" : ""}>{children(data)}</div>
        </IsOld.Provider>
      )}
    </>
  );
}
