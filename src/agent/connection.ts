// The agent's one standing connection. It is outgoing, so it works from behind NAT. The service says
// on it when there is something to fetch or to report, and asks for logs. No pod rests on it.

import type { WebSocket } from "ws";
import { sleep } from "../client/time";
import { Transport } from "../client/transport";
import { connection, webSocketClass } from "../host/connect";
import type { FromAgent, ToAgent } from "../protocol/agent";
import type { Kubelet } from "./kubelet";
import { LogSender } from "./log-sender";

export interface ConnectionEvents {
  /** The service may have forgotten the host, or the host may have missed a change. */
  onDoubt(): void;
  onChange(): void;
  /** Whether the last report still holds. A ping in text then says so, which wakes no ledger. */
  mayVouch(): boolean;
  onVouched(): void;
}

const RETRY_MS = 1_000;
const LONGEST_RETRY_MS = 8_000;
/** How often the service is pinged, and how long it has to answer. */
const PING_MS = 10_000;

export async function stayConnected(
  node: string,
  kubelet: Kubelet | undefined,
  events: ConnectionEvents,
  signal: AbortSignal,
): Promise<void> {
  const transport = new Transport(connection());
  const url = transport.urlOf("GET /v1/nodes/{node}/agent", { node }, {}).replace(/^http/, "ws");
  const Socket = await webSocketClass();
  for (let failures = 0; !signal.aborted; ) {
    const socket = new Socket(url, [], { headers: transport.headers });
    failures = (await serve(socket, kubelet, events, signal)) ? 0 : failures + 1;
    // The reports meet the same trouble, and tell of it.
    await sleep(
      Math.min(RETRY_MS * 2 ** failures, LONGEST_RETRY_MS) * (0.5 + Math.random() / 2),
      signal,
    );
  }
}

/** Until the connection ends. False if it never opened. */
function serve(
  socket: WebSocket,
  kubelet: Kubelet | undefined,
  { onDoubt, onChange, mayVouch, onVouched }: ConnectionEvents,
  signal: AbortSignal,
): Promise<boolean> {
  const logs = new LogSender(kubelet, (message: FromAgent) => socket.send(JSON.stringify(message)));
  const end = (): void => socket.terminate();
  let [wasOpen, isAwaited] = [false, true];
  const pings = setInterval(() => {
    if (isAwaited) return end();
    isAwaited = true;
    if (mayVouch()) socket.send("ping");
    else socket.ping();
  }, PING_MS);
  signal.addEventListener("abort", end);
  socket.on("error", end).on("open", () => {
    [wasOpen, isAwaited] = [true, false];
    onDoubt();
  });
  socket.on("pong", () => {
    isAwaited = false;
  });
  socket.on("message", (data) => {
    isAwaited = false;
    const message: ToAgent | undefined = `${data}` === "pong" ? undefined : JSON.parse(`${data}`);
    if (!message) onVouched();
    else if (message.type === "changed") onChange();
    else if (message.type === "report") onDoubt();
    else if ("id" in message) logs.hear(message);
  });
  return new Promise((resolve) =>
    socket.on("close", () => {
      clearInterval(pings);
      signal.removeEventListener("abort", end);
      logs.cancelAll();
      if (wasOpen) onDoubt();
      resolve(wasOpen);
    }),
  );
}
