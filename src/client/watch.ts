import type { LedgerEvent } from "../core/values";
import { ApiError, isPassing } from "./errors";
import { sleep } from "./time";
import type { Transport } from "./transport";

export interface Socket {
  addEventListener(type: "message", listener: (event: { data: unknown }) => void): void;
  addEventListener(type: "open" | "close" | "error", listener: () => void): void;
  send(message: string): void;
  terminate?(): void;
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

type WithHeaders = new (url: string, protocols: string[], options: object) => Socket;

const WATCH = "GET /v1/nodes/{node}/watch";
const PROTOCOL = "portledger";
const RECONNECT_MS = 1_000;
/** How often the service is pinged, and how long it has to answer. */
const PING_MS = 10_000;
/** A connection can die without a word, so none is trusted for longer. */
const LONGEST_CONNECTION_MS = 5 * 60_000;

/** Reconnects from the last event. Ends with its signal, and throws if it would leave a gap. */
export async function* watch(
  transport: Transport,
  node: string,
  options: WatchOptions,
): AsyncGenerator<LedgerEvent> {
  const { signal, onConnection, WebSocket = globalThis.WebSocket } = options;
  if (!WebSocket) throw new TypeError("there is no WebSocket here; pass one in the options");
  let { since } = options;
  // The package `ws` can send a header. A browser cannot, and traces keep what it can send.
  let sendsHeaders = "terminate" in WebSocket.prototype;
  const connect = async (): Promise<Socket> => {
    const url = transport.urlOf(WATCH, { node }, { since }).replace(/^http/, "ws");
    if (sendsHeaders)
      return new (WebSocket as WithHeaders)(url, [PROTOCOL], { headers: transport.headers });
    const { ticket }: { ticket: string } = await transport.send(
      "POST /v1/nodes/{node}/tickets",
      { node },
      { signal },
    );
    return new WebSocket(url, [PROTOCOL, `ticket.${ticket}`]);
  };
  const unlessOver = (error: unknown): undefined =>
    signal?.aborted ? undefined : unlessPassing(error);
  while (!signal?.aborted) {
    const socket = await connect().catch(unlessOver);
    let opened = false;
    const onOpen = (): void => {
      opened = true;
      onConnection?.(true);
    };
    for await (const event of socket ? eventsOf(socket, onOpen, signal) : []) {
      since = event.revision;
      yield event;
    }
    if (signal?.aborted) return;
    onConnection?.(false);
    // A WebSocket does not say why it failed. Asked plainly, the route does, or else says 400.
    await transport.send(WATCH, { node }, { since, signal }).catch(unlessOver);
    // A subclass of `ws` may drop its options.
    sendsHeaders &&= opened;
    await sleep(RECONNECT_MS * (1 + Math.random()), signal);
  }
}

/** Trouble that may pass only means another try. */
function unlessPassing(error: unknown): undefined {
  const code = error instanceof ApiError ? error.status.code : undefined;
  if (isPassing(error) || code === 400 || code === 429) return undefined;
  throw error;
}

/** Until the connection ends. */
async function* eventsOf(
  socket: Socket,
  onOpen: () => void,
  signal: AbortSignal | undefined,
): AsyncGenerator<LedgerEvent> {
  const inbox: (LedgerEvent | undefined)[] = [];
  let wake = (): void => {};
  const put = (event?: LedgerEvent): void => {
    inbox.push(event);
    wake();
  };
  const end = (): void => put();
  let awaited = true;
  const ping = (): void => {
    awaited = true;
    socket.send("ping");
  };
  socket.addEventListener("open", () => {
    onOpen();
    ping();
  });
  socket.addEventListener("message", ({ data }) => {
    awaited = false;
    if (data !== "pong") put(JSON.parse(`${data}`));
  });
  const pings = setInterval(() => (awaited ? end() : ping()), PING_MS);
  socket.addEventListener("close", end);
  socket.addEventListener("error", end);
  signal?.addEventListener("abort", end);
  const timer = setTimeout(end, signal?.aborted ? 0 : LONGEST_CONNECTION_MS);
  try {
    for (;;) {
      if (inbox.length === 0)
        await new Promise<void>((resolve) => {
          wake = resolve;
        });
      const event = inbox.shift();
      if (!event) break;

      yield event;
    }
  } finally {
    clearTimeout(timer);
    clearInterval(pings);
    signal?.removeEventListener("abort", end);
    // `ws` would wait 30 s for a dead peer to agree.
    if (awaited) socket.terminate?.();
    socket.close();
  }
}
