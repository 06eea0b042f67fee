import type { Decision, HeldPort, LedgerEvent, List, StoredNode, StoredPod } from "../core/answers";
import { ApiError, type CallOptions, type ClientOptions, type Query, Transport } from "./transport";

/** YAML or JSON text, or a value to send as JSON. */
export type Manifest = string | object;

export interface PodRef {
  node: string;
  namespace: string;
  name: string;
}

/** One version of a pod. With the uid, a late call can never touch a successor. */
export interface PodVersion extends PodRef {
  uid: string;
}

export type ManifestOptions = { namespace?: string; profile?: string };

export type AdmitOptions = ManifestOptions & {
  dryRun?: boolean;
  atomic?: boolean;
  replace?: boolean;
  onReject?: "fail" | "unassign" | "wait";
  source?: string;
  ttlSeconds?: number;
};

type Options<T = unknown> = T & CallOptions;
type PageSize = { limit?: number };

/**
 * @example
 * const client = new Client({ url: "http://127.0.0.1:8787", token });
 * const decision = await client.admit("vm-1", yaml, { ttlSeconds: 60 });
 * if (!decision.admitted) console.log(decision.results[0].message);
 */
export class Client {
  private readonly transport: Transport;

  constructor(options: ClientOptions) {
    this.transport = new Transport(options);
  }

  check(body: Manifest, { signal, ...query }: Options<ManifestOptions> = {}): Promise<Decision> {
    return this.transport.send({
      method: "POST",
      path: "/v1/check",
      query,
      body,
      signal,
      repeatable: true,
    });
  }

  /** Sent again only where that cannot add a pod or undo someone's later change. */
  admit(
    node: string,
    body: Manifest,
    { signal, ...query }: Options<AdmitOptions> = {},
  ): Promise<Decision> {
    const repeatable = query.dryRun || !(query.replace || generatesNames(body));
    return this.transport.send({
      method: "POST",
      path: `${nodePath(node)}/pods`,
      query,
      body,
      signal,
      repeatable,
    });
  }

  getPod(pod: PodRef, { signal }: Options = {}): Promise<StoredPod> {
    return this.transport.send({ method: "GET", path: podPath(pod), signal, repeatable: true });
  }

  putPod(
    pod: PodRef,
    body: Manifest,
    {
      signal,
      ...query
    }: Options<
      Pick<AdmitOptions, "source" | "ttlSeconds" | "onReject"> & { create?: boolean }
    > = {},
  ): Promise<StoredPod | Decision> {
    return this.transport.send({
      method: "PUT",
      path: podPath(pod),
      query,
      body,
      signal,
      repeatable: false,
    });
  }

  /** Undefined if an attempt that went unanswered has already deleted it. */
  async deletePod(
    pod: PodVersion,
    { signal, force }: Options<{ force?: boolean }> = {},
  ): Promise<StoredPod | undefined> {
    const query = { uid: pod.uid, force };
    try {
      return await this.transport.send({
        method: "DELETE",
        path: podPath(pod),
        query,
        signal,
        repeatable: true,
      });
    } catch (error) {
      if (isGone(error) && error.afterRetry) return undefined;
      throw error;
    }
  }

  writeStatus(
    pod: PodVersion,
    status: { phase: string; [field: string]: unknown },
    { signal }: Options = {},
  ): Promise<StoredPod> {
    const body = { metadata: { uid: pod.uid }, status };
    return this.transport.send({
      method: "PUT",
      path: `${podPath(pod)}/status`,
      body,
      signal,
      repeatable: true,
    });
  }

  renew(
    pod: PodVersion,
    { signal, ttlSeconds }: Options<{ ttlSeconds?: number }> = {},
  ): Promise<StoredPod> {
    const query = { uid: pod.uid, ttlSeconds };
    return this.transport.send({
      method: "POST",
      path: `${podPath(pod)}/renew`,
      query,
      signal,
      repeatable: true,
    });
  }

  pods(node: string, options: Options<PageSize> = {}): AsyncGenerator<StoredPod> {
    return this.list(`${nodePath(node)}/pods`, options);
  }

  ports(
    node: string,
    options: Options<PageSize & { port?: number }> = {},
  ): AsyncGenerator<HeldPort> {
    return this.list(`${nodePath(node)}/ports`, options);
  }

  events(
    node: string,
    options: Options<PageSize & { port?: number; since?: number }> = {},
  ): AsyncGenerator<LedgerEvent> {
    return this.list(`${nodePath(node)}/events`, options);
  }

  getNode(node: string, { signal }: Options = {}): Promise<StoredNode> {
    return this.transport.send({ method: "GET", path: nodePath(node), signal, repeatable: true });
  }

  putNode(node: string, body: Manifest, { signal }: Options = {}): Promise<StoredNode> {
    return this.transport.send({
      method: "PUT",
      path: nodePath(node),
      body,
      signal,
      repeatable: false,
    });
  }

  patchNode(node: string, body: Manifest, { signal }: Options = {}): Promise<StoredNode> {
    return this.transport.send({
      method: "PATCH",
      path: nodePath(node),
      body,
      signal,
      repeatable: false,
    });
  }

  deleteNode(
    node: string,
    { signal, ...query }: Options<{ uid?: string; force?: boolean }> = {},
  ): Promise<StoredNode> {
    return this.transport.send({
      method: "DELETE",
      path: nodePath(node),
      query,
      signal,
      repeatable: false,
    });
  }

  private async *list<Item>(
    path: string,
    { signal, ...filters }: Options<object>,
  ): AsyncGenerator<Item> {
    let token: string | undefined;
    do {
      const query: Query = { ...filters, continue: token };
      const page: List<Item> = await this.transport.send({
        method: "GET",
        path,
        query,
        signal,
        repeatable: true,
      });
      yield* page.items;
      token = page.metadata.continue;
    } while (token);
  }
}

/** Whether the version that a call named no longer exists, or has given way to a successor. */
export function isGone(error: unknown): error is ApiError {
  return error instanceof ApiError && (error.status.code === 404 || error.status.code === 409);
}

function generatesNames(body: Manifest): boolean {
  return (typeof body === "string" ? body : JSON.stringify(body)).includes("generateName");
}

/** `.` and `..` would be resolved away, and so address another resource. */
function segment(name: string): string {
  if (/^\.*$/.test(name)) throw new TypeError(`${JSON.stringify(name)} is not a name`);
  return encodeURIComponent(name);
}

function nodePath(node: string): string {
  return `/v1/nodes/${segment(node)}`;
}

function podPath({ node, namespace, name }: PodRef): string {
  return `${nodePath(node)}/pods/${segment(namespace)}/${segment(name)}`;
}
