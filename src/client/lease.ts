/// <reference lib="esnext.disposable" preserve="true" />

import type { Decision, Result } from "../core/values";
import type { StoredPod } from "../protocol/schemas";
import { ApiError, isGone, isPassing, NoAnswerError } from "./errors";
import type { PortClaim, PortRequest, Toleration } from "./manifests";
import type { PodVersion } from "./refs";
import { pollUntil, sleep } from "./time";
import type { CallOptions } from "./transport";

export interface LeaseOptions<Name extends string = string> extends CallOptions {
  ports: readonly (PortRequest & { name: Name })[];
  /** How long the ports stay held after this program has died. In a cluster, 60 outlasts a takeover. */
  ttlSeconds: number;
  /** Without it, a node is chosen. */
  node?: string;
  nodeSelector?: Record<string, string>;
  tolerations?: readonly Toleration[];
  /** Made up by default. A name that is in use on the node is refused. */
  name?: string;
  namespace?: string;
  labels?: Record<string, string>;
  /** Queue until the ports are free. Needs `node`. A function is told why it waits. */
  wait?: boolean | ((result: Result) => void);
}

export interface Lease<Name extends string = string> extends Required<PodVersion>, AsyncDisposable {
  /** Undefined if the node states none, and no agent reports one. */
  address: string | undefined;
  /** The first port of each request. */
  ports: Record<Name, number>;
  /** Aborts at the release, or while a quarter of the lease is left if it cannot be renewed. Stop using the ports then. */
  signal: AbortSignal;
  /** If this throws, the lease lapses by itself. */
  release(options?: CallOptions): Promise<void>;
}

/** The client's methods that a lease is made of. */
interface Client {
  place(claim: PortClaim, terms: Terms): Promise<Decision>;
  admit(
    node: string,
    claim: PortClaim,
    terms: Terms & { onReject: "wait" | "fail" },
  ): Promise<Decision>;
  getPod(pod: PodVersion, options: CallOptions): Promise<StoredPod>;
  renew(pod: PodVersion, options: CallOptions): Promise<unknown>;
  deletePod(pod: PodVersion, options: CallOptions): Promise<unknown>;
}

type Terms = CallOptions & { ttlSeconds: number };

export class RefusedError extends Error {
  override readonly name = "RefusedError";

  constructor(readonly decision: Decision) {
    super(`${decision.results[0]?.reason}: ${decision.results[0]?.message}`);
  }
}

// Shares of the lease, counted from before the last good renewal was sent, so that the holder is told
// before the service can give its ports to anyone else.
const RENEW_AT = 1 / 6;
const RETRY_AFTER = 0.05;
const GIVE_UP_AT = 0.75;
const LONGEST_TIMER_MS = 2 ** 31 - 1;
const CLEAN_UP_MS = 2_000;

export async function takeLease<Name extends string>(
  client: Client,
  options: LeaseOptions<Name>,
): Promise<Lease<Name>> {
  const { ttlSeconds, signal, wait } = options;
  // Without it, the claim would be held for ever.
  if (typeof ttlSeconds !== "number") throw new TypeError("a lease needs ttlSeconds");
  if (wait && options.node === undefined)
    throw new TypeError("only a lease on a given node can wait");

  let renewedAt = performance.now();
  const decision = await (options.node === undefined
    ? client.place(claimOf(options), { ttlSeconds, signal })
    : client.admit(options.node, claimOf(options), {
        ttlSeconds,
        signal,
        onReject: wait ? "wait" : "fail",
      }));
  const [result] = decision.results;
  if (!result?.uid || !result.node || result.state === "Refused") throw new RefusedError(decision);

  const pod = {
    node: result.node,
    namespace: result.namespace,
    name: result.name,
    uid: result.uid,
  };
  const over = new AbortController();
  const release = async (call?: CallOptions): Promise<void> => {
    over.abort(new Error(`the lease of ${pod.name} was released`));
    await client.deletePod(pod, { signal: call?.signal }).catch((error) => {
      if (!isGone(error)) throw error;
    });
  };
  let { ports } = result;
  try {
    if (!result.admitted) {
      if (typeof wait === "function") wait(result);
      ports = await untilGranted(client, pod, signal);
    }
    if (performance.now() - renewedAt > ttlSeconds * 1000 * RENEW_AT) {
      renewedAt = performance.now();
      await client.renew(pod, { signal });
    }
  } catch (error) {
    await release({ signal: AbortSignal.timeout(CLEAN_UP_MS) }).catch(() => {});
    throw error;
  }
  void keepRenewing(client, pod, ttlSeconds, renewedAt, over.signal).then((why) =>
    over.abort(new Error(`could not renew the lease of ${pod.name}: ${why}`)),
  );
  return {
    ...pod,
    address: result.address,
    ports: Object.fromEntries(ports.map(({ name, hostPort }) => [name, hostPort])),
    signal: over.signal,
    release,
    // With the service away, an error here would only hide that of the block.
    [Symbol.asyncDispose]: () =>
      release().catch((error) => {
        if (!isPassing(error)) throw error;
      }),
  };
}

function claimOf({
  ports,
  name,
  namespace,
  labels,
  nodeSelector,
  tolerations,
}: LeaseOptions): PortClaim {
  const id = crypto.randomUUID();
  return {
    kind: "PortClaim",
    // Unique, so that another lease of this name is refused and does not share the ports.
    metadata: {
      name: name ?? `lease-${id.slice(-12)}`,
      namespace,
      labels,
      annotations: { "portledger/run": id },
    },
    spec: { ports, nodeSelector, tolerations },
  };
}

/** Resolves once the queue has granted the claim; rejects when `signal` aborts. */
async function untilGranted(
  client: Client,
  pod: PodVersion,
  signal?: AbortSignal,
): Promise<Result["ports"]> {
  const look = async (): Promise<Result["ports"] | undefined> => {
    const { metadata, status } = await client.getPod(pod, { signal });
    if (metadata.uid !== pod.uid || status.state === "Ended")
      throw new Error(`claim ${pod.name} was taken out of the queue`);
    return status.state === "Waiting" ? undefined : status.ports;
  };
  return pollUntil(look, { signal });
}

/** Renews until `over`, or until the lease is lost or about to be. Returns why it has stopped. */
export async function keepRenewing(
  client: Client,
  pod: PodVersion,
  ttlSeconds: number,
  since: number,
  over: AbortSignal,
): Promise<string> {
  const ttlMs = Math.min(ttlSeconds * 1000, LONGEST_TIMER_MS);
  let renewedAt = since;
  let failure = "no answer in time";
  for (;;) {
    const due = renewedAt + ttlMs * RENEW_AT - performance.now();
    const left = (): number => renewedAt + ttlMs * GIVE_UP_AT - performance.now();
    await sleep(Math.max(0, Math.min(left(), due > 0 ? due : ttlMs * RETRY_AFTER)), over);
    if (over.aborted || left() <= 0) return failure;
    const sentAt = performance.now();
    try {
      const patience = AbortSignal.timeout(Math.ceil(Math.max(0, Math.min(left(), ttlMs / 4))));
      await client.renew(pod, { signal: AbortSignal.any([over, patience]) });
      renewedAt = sentAt;
    } catch (error) {
      if (isGone(error)) return error.message;
      if (error instanceof ApiError || error instanceof NoAnswerError) failure = error.message;
    }
  }
}
