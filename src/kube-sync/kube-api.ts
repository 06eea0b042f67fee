// The few calls that kube-sync makes to an API server. The library gives only the credentials,
// since its own calls can neither time out nor be aborted before their answer begins.

import { request as http, type IncomingMessage } from "node:http";
import { request as https, type RequestOptions } from "node:https";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { objectAt } from "../core/json";
import { UsageError } from "../host/errors";
// Not the whole package, whose generated API is 50 MB.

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
/** Nodes are large, and only their names are wanted. */
const AS_METADATA = (kind: string): string =>
  `application/json;as=${kind};g=meta.k8s.io;v=v1, application/json`;

interface Call {
  query?: Record<string, string | undefined>;
  body?: object;
  accept?: string;
  signal?: AbortSignal;
}

export class KubeApi {
  private readonly config = new KubeConfig();

  constructor(
    kubeconfig: string | undefined,
    private readonly stopped: AbortSignal,
  ) {
    if (kubeconfig) this.config.loadFromFile(kubeconfig);
    else this.config.loadFromDefault();
    // The library's last resort is a guess at localhost.
    if (this.config.getCurrentContext() === "loaded-context" || !this.config.getCurrentCluster())
      throw new UsageError("no cluster found: pass --kubeconfig, or set KUBECONFIG");
  }

  async list<Item>(
    path: string,
    query: Call["query"],
    signal?: AbortSignal,
  ): Promise<KubeList<Item>> {
    const accept = path === NODES ? AS_METADATA("PartialObjectMetadataList") : undefined;
    return (await json(await this.send(path, { query, accept, signal }))) as KubeList<Item>;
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

  async create(path: string, body: object): Promise<void> {
    await json(await this.send(path, { body }));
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
    const accept = path === NODES ? AS_METADATA("PartialObjectMetadata") : undefined;
    const input = await this.send(path, { query, accept, signal });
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
    { query = {}, body, accept = "application/json", signal }: Call,
  ): Promise<IncomingMessage> {
    const url = new URL(this.config.getCurrentCluster()?.server + path);
    for (const [key, value] of Object.entries(query)) if (value) url.searchParams.set(key, value);
    const options: RequestOptions = {
      method: body ? "POST" : "GET",
      headers: { Accept: accept, "Content-Type": "application/json" },
      timeout: ANSWER_MS,
    };
    await this.config.applyToHTTPSOptions(options);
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
