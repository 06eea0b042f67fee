// The package export `portledger/testing`: the real service, for the tests of programs that use it.
/// <reference lib="esnext.disposable" preserve="true" />
import { randomBytes } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Client } from "./client";
import { listen, localAuthorityOf } from "./host/listen";
import { COMPATIBILITY_DATE, DURABLE_OBJECTS } from "./protocol/bindings";
import { startWorkerd, WORKER_BUNDLE, workerdBinary } from "./serve/workerd";

export interface TestService extends AsyncDisposable {
  url: string;
  /** The admin token. */
  token: string;
  client: Client;
  /** Ends the service, and removes its data. */
  stop(): Promise<void>;
}

const newToken = (): string => randomBytes(32).toString("hex");

/**
 * Starts an empty service on a free port of loopback. It ends with this process at the latest.
 *
 * @example
 * const { client, stop } = await start();
 */
export async function start(): Promise<TestService> {
  workerdBinary();
  const listener = await listen("127.0.0.1", 0);
  const [url, token] = [
    `http://${localAuthorityOf(listener.address() as AddressInfo)}`,
    newToken(),
  ];
  const folder = mkdtempSync(join(tmpdir(), "portledger-"));
  const workerd = startWorkerd({
    folder,
    objectsFolder: folder,
    listener,
    env: { PORTLEDGER_ADMIN_TOKEN: token },
    removeAfter: folder,
  });
  listener.close();
  let lastWords = "";
  for (const stream of workerd.output)
    stream.on("data", (text) => {
      lastWords = `${text}`;
    });
  const stop = async (): Promise<void> => {
    if (workerd.child.exitCode === null && workerd.child.signalCode === null)
      workerd.signal("SIGKILL");
    await workerd.exited;
    rmSync(folder, { recursive: true, force: true });
  };
  if (await workerd.ready)
    return { url, token, client: new Client({ url, token }), stop, [Symbol.asyncDispose]: stop };
  await stop();
  throw new Error(`workerd did not start: ${lastWords}`);
}

export interface MiniflareOptions {
  modules: { type: "ESModule"; path: string; contents: string }[];
  compatibilityDate: string;
  durableObjects: Record<string, { className: string; useSQLite: true }>;
  bindings: { PORTLEDGER_ADMIN_TOKEN: string; PORTLEDGER_TESTING: string };
  cf: false;
}

/** For `new Miniflare(...)`, alone or as one of its `workers`. Without `token`, the admin token is a random one. */
export function miniflareOptions({
  token = newToken(),
}: {
  token?: string;
} = {}): MiniflareOptions {
  return {
    modules: [
      { type: "ESModule", path: "portledger.js", contents: readFileSync(WORKER_BUNDLE, "utf8") },
    ],
    compatibilityDate: COMPATIBILITY_DATE,
    durableObjects: Object.fromEntries(
      Object.entries(DURABLE_OBJECTS).map(([name, className]) => [
        name,
        { className, useSQLite: true },
      ]),
    ),
    bindings: { PORTLEDGER_ADMIN_TOKEN: token, PORTLEDGER_TESTING: "true" },
    // Miniflare would otherwise fetch this from Cloudflare.
    cf: false,
  };
}
