// The few calls that kube-sync makes to an API server. The library gives only the credentials,
// since its own calls can neither time out nor be aborted before their answer begins.

import { readFileSync } from "node:fs";
import { request as http, type IncomingMessage } from "node:http";
import { request as https, type RequestOptions } from "node:https";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
// Not the whole package, whose generated API is 50 MB.
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { objectAt } from "../core/json";
import { UsageError } from "../host/errors";
import { tokenFileOf } from "./token-file";

export interface KubeObject {
  metadata?: { name?: string; resourceVersion?: string };
}

export interface KubeList<Item> {
  items: Item[] | null;
  metadata?: { resourceVersion?: string; continue?: string };
}

export class KubeError extends Error {
  constructor(
    readonly code: number,
    message: string,
  ) {
    super(message);
  }
}

const ANSWER_MS = 10_000;
/** Short, since only its end shows that a quiet watch is alive. */
const WATCH_SECONDS = 30;

interface Call {
  query?: Record<string, string | undefined>;
  method?: string;
  body?: object;
  signal?: AbortSignal;
}

export class KubeApi {
  private readonly config = new KubeConfig();
  private readonly tokenFile: string | undefined;

  constructor(
    kubeconfig: string | undefined,
    private readonly stopped: AbortSignal,
  ) {
    if (kubeconfig) this.config.loadFromFile(kubeconfig);
    else this.config.loadFromDefault();
    // The library's last resort is a guess at localhost.
    if (this.config.getCurrentContext() === "loaded-context" || !this.config.getCurrentCluster())
      throw new UsageError("no cluster found: pass --kubeconfig, or set KUBECONFIG");
    this.tokenFile = tokenFileOf(
      this.config.getContextObject(this.config.currentContext)?.user,
      kubeconfig,
    );
  }

  async list<Item>(
    path: string,
    query: Call["query"],
    signal?: AbortSignal,
  ): Promise<KubeList<Item>> {
    return this.get(path, { query, signal });
  }

  async get<Item>(path: string, call: Call = {}): Promise<Item> {
    return (await json(await this.send(path, call))) as Item;
  }

  /** As it is now. By a list, which needs no further permission. */
  async find<Item extends KubeObject>(
    path: string,
    name: string,
    signal?: AbortSignal,
  ): Promise<Item | undefined> {
    const { items } = await this.list<Item>(
      path,
      { fieldSelector: `metadata.name=${name.replace(/[\\,=]/g, "\\$&")}` },
      signal,
    );
    return items?.find(({ metadata }) => metadata?.name === name);
  }

  async create<Item>(
    path: string,
    body: object,
    query?: Call["query"],
  ): Promise<{ object: Item; warnings?: string }> {
    const response = await this.send(path, { method: "POST", body, query });
    return { object: (await json(response)) as Item, warnings: response.headers.warning };
  }

  async patch(path: string, body: object): Promise<void> {
    await json(await this.send(path, { method: "PATCH", body }));
  }

  async delete(path: string): Promise<void> {
    await json(await this.send(path, { method: "DELETE", query: { gracePeriodSeconds: "0" } }));
  }

  /** Resolves once the server has answered. The events end when it ends the watch. */
  async watch<Item>(
    path: string,
    resourceVersion: string,
    signal: AbortSignal,
  ): Promise<AsyncIterable<{ type: string; object: Item }>> {
    const query = {
      watch: "true",
      resourceVersion,
      allowWatchBookmarks: "true",
      timeoutSeconds: `${WATCH_SECONDS}`,
    };
    const input = await this.send(path, { query, signal });
    input.setTimeout(WATCH_SECONDS * 1000 + ANSWER_MS);
    return (async function* () {
      try {
        for await (const line of createInterface({ input })) if (line) yield JSON.parse(line);
      } finally {
        input.destroy();
      }
    })();
  }

  private async send(
    path: string,
    { query = {}, method = "GET", body, signal }: Call,
  ): Promise<IncomingMessage> {
    const url = new URL(this.config.getCurrentCluster()?.server + path);
    for (const [key, value] of Object.entries(query)) if (value) url.searchParams.set(key, value);
    const type = `application/${method === "PATCH" ? "strategic-merge-patch+json" : "json"}`;
    const options: RequestOptions = {
      method,
      headers: { Accept: "application/json", "Content-Type": type },
      timeout: ANSWER_MS,
    };
    await this.config.applyToHTTPSOptions(options);
    // Each time, since it is renewed.
    const token = this.tokenFile && readFileSync(this.tokenFile, "utf8").trim();
    if (token) options.headers = { ...options.headers, Authorization: `Bearer ${token}` };
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      let answer: IncomingMessage | undefined;
      const sent = (url.protocol === "http:" ? http : https)(
        url,
        { ...options, signal: signal ?? this.stopped },
        (begun) => {
          answer = begun;
          resolve(begun);
        },
      );
      sent.on("timeout", () =>
        (answer ?? sent).destroy(new Error(`no answer from ${url.origin}: timed out`)),
      );
      sent.on("error", reject).end(body && JSON.stringify(body));
    });
    const { statusCode = 0 } = response;
    if (statusCode < 300) return response;
    const { message = response.statusMessage } = objectAt(await json(response).catch(() => ({})));
    throw new KubeError(statusCode, `${statusCode}: ${message}`);
  }
}

export const PODS = "/api/v1/pods";
export const NODES = "/api/v1/nodes";

export function inNamespace(namespace: string, resource: string): string {
  return `/api/v1/namespaces/${encodeURIComponent(namespace)}/${resource}`;
}
