import type { LedgerEvent } from "../core/values";
import { ApiError, NoAnswerError, sleep, type Transport } from "./transport";

export interface Socket {
  addEventListener(type: "message", listener: (event: { data: unknown }) => void): void;
  addEventListener(type: "open" | "close" | "error", listener: () => void): void;
  close(): void;
}

export interface WatchOptions {
  /** The last revision seen. */
  since: number;
  signal?: AbortSignal;
  /** Needed where there is no global one, as in Node 20: pass that of the package `ws`. */
  WebSocket?: new (
    url: string,
    protocols: string[],
  ) => Socket;
  onConnection?: (open: boolean) => void;
}

const RECONNECT_MS = 1_000;
/** A connection can die without a word, so none is trusted for longer. */
const LONGEST_CONNECTION_MS = 5 * 60_000;

/** Reconnects from the last event. Ends with its signal, and throws if it would leave a gap. */
export async function* watch(
  transport: Transport,
  path: string,
  options: WatchOptions,
): AsyncGenerator<LedgerEvent> {
  const { signal, onConnection, WebSocket = Object(globalThis).WebSocket } = options;
  if (!WebSocket) throw new TypeError("there is no WebSocket here; pass one in the options");
  let { since } = options;
  while (!signal?.aborted) {
    const socket: Socket = new WebSocket(
      transport.urlOf(path, { since }).replace(/^http/, "ws"),
      transport.watchProtocols(),
    );
    const inbox: (LedgerEvent | undefined)[] = [];
    let wake = (): void => {};
    const put = (event?: LedgerEvent): void => {
      inbox.push(event);
      wake();
    };
    const end = (): void => put();
    socket.addEventListener("open", () => onConnection?.(true));
    socket.addEventListener("message", ({ data }) => put(JSON.parse(`${data}`)));
    socket.addEventListener("close", end);
    socket.addEventListener("error", end);
    signal?.addEventListener("abort", end);
    const timer = setTimeout(end, LONGEST_CONNECTION_MS);
    try {
      for (;;) {
        if (inbox.length === 0)
          await new Promise<void>((resolve) => {
            wake = resolve;
          });
        const event = inbox.shift();
        if (!event) break;
        since = event.revision;
        yield event;
      }
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", end);
      socket.close();
    }
    if (signal?.aborted) return;
    onConnection?.(false);
    await requireWatchable(transport, path, since);
    await sleep(RECONNECT_MS * (1 + Math.random()), signal);
  }
}

/** A WebSocket does not say why it failed. Asked plainly, the route does, or else says 400. */
async function requireWatchable(transport: Transport, path: string, since: number): Promise<void> {
  try {
    await transport.send({ method: "GET", path, query: { since }, repeatable: false });
  } catch (error) {
    const passing =
      error instanceof NoAnswerError ||
      (error instanceof ApiError && [400, 503].includes(error.status.code));
    if (!passing) throw error;
  }
}
