// What this machine really has, beside what the ledger says of it. Nothing here needs an agent.

import { hostname, networkInterfaces } from "node:os";
import pMap from "p-map";
import { type Client, collect } from "../client/client";
import { ApiError, unlessMissing } from "../client/errors";
import type { Listener } from "../core/pod/holder";
import { CONTAINER_ENGINE } from "../core/pod/origin";
import { meetsAny } from "../core/ports/claim";
import type { Claim } from "../core/values";
import type { Container } from "../host/engine";
import { socketOf } from "../host/engine-address";
import {
  type Engines,
  type LocalListener,
  localListeners,
  readEngines,
  toReported,
} from "../host/listeners";
import { hasEnded, isOfThisBoot, thisProcess } from "../host/processes";
import type { StoredPod } from "../protocol/schemas";
import { Memory } from "./compose/memory";
import { type Owner, ownerOf } from "./owner";

export interface Survey extends Engines {
  /** The node's live claims, but for those whose process or containers are gone. */
  pods: StoredPod[];
  abandoned: StoredPod[];
  listeners: LocalListener[];
}

export function thisNodeName(): string {
  return hostname().toLowerCase();
}

/** By its name, or by the address that its agent reports. Undefined if it has no such address. */
export async function isThisMachine(client: Client, node: string): Promise<boolean | undefined> {
  if (node.toLowerCase() === thisNodeName()) return true;
  const reported = (await client.getNode(node).catch(unlessMissing))?.status.reportedAddress;
  if (reported === undefined) return undefined;
  return Object.values(networkInterfaces())
    .flat()
    .some((each) => each?.address === reported);
}

export class Machine {
  constructor(
    private readonly client: Client,
    readonly node: string,
    private readonly engine?: string,
  ) {}

  /** With the processes that have one of the ports `named`. */
  async survey(named: readonly Claim[] = []): Promise<Survey> {
    const live =
      (await collect(this.client.pods(this.node, { live: true })).catch(unlessMissing)) ?? [];
    // Processes before containers: one that ends in between has made its containers by then.
    const idle = live.filter((pod) => {
      const { process } = ownerOf(pod) ?? {};
      return !process || pod.status.state === "Terminating" || hasEnded(process);
    });
    // Anybody may write a claim, so a socket is opened only if this user has used it too.
    const wanted = new Set(idle.map((pod) => ownerOf(pod)?.engine));
    const used = wanted.size > 0 ? Memory.all().map((memory) => memory.read().engine) : [];
    const addresses = [this.engine, ...used.filter((engine) => wanted.has(engine))];
    const engines = await readEngines(addresses.flatMap((each) => socketOf(each ?? "") ?? []));
    const listeners = await localListeners(engines.containers, (socket) =>
      meetsAny([socket], named),
    );
    const gone = new Set(idle.filter((pod) => isAbandoned(pod, engines, listeners)));
    return {
      ...engines,
      listeners,
      pods: live.filter((pod) => !gone.has(pod)),
      abandoned: [...gone],
    };
  }

  /** A survey that also releases what is abandoned, so that it is in nobody's way. */
  async clear(): Promise<Survey> {
    const survey = await this.survey();
    await release(this.client, this.node, survey.abandoned, true);
    return survey;
  }
}

/** Leaves out those that have changed since they were read, or that the token may not touch. */
export async function release(
  client: Client,
  node: string,
  pods: readonly StoredPod[],
  force: boolean,
): Promise<void> {
  const remove = ({
    metadata: { namespace, name, uid, resourceVersion },
  }: StoredPod): Promise<unknown> =>
    client
      .deletePod({ node, namespace, name, uid }, force ? { force, resourceVersion } : {})
      .catch((error) => {
        if (!(error instanceof ApiError && [403, 404, 409].includes(error.status.code)))
          throw error;
      });
  await pMap(pods, remove, { concurrency: 8 });
}

/** A body for `assumeListeners`. */
export function listWith(items: readonly object[], listeners: readonly Listener[]): object {
  return { kind: "List", items, listeners: listeners.map(toReported) };
}

/** Only on evidence: an engine that does not answer may still have the containers. */
function isAbandoned(
  pod: StoredPod,
  { containers, read, warnings }: Engines,
  listeners: readonly Listener[],
): boolean {
  const [owner, { source, ports }] = [ownerOf(pod), pod.status];
  const sawAll = read.size > 0 && warnings.length === 0;
  if (!owner)
    return (
      source === CONTAINER_ENGINE &&
      sawAll &&
      ports.length > 0 &&
      !listeners.some(({ socket }) => meetsAny([socket], ports))
    );
  // Another boot may be another machine of the same name, and a lease lapses by itself.
  if (owner.service === undefined)
    return owner.process !== undefined && (!pod.status.expiresAt || isOfThisBoot(owner.process));
  const sawEngine = owner.engine === undefined ? sawAll : read.has(owner.engine);
  return (
    sawEngine && isFromHere(owner) && !containers.some((each) => isContainerOf(owner, ports, each))
  );
}

/** Another machine has an engine at the same path. */
function isFromHere({ process }: Owner): boolean {
  return !process || process.space === thisProcess().space;
}

function isContainerOf(
  owner: Owner,
  claimed: readonly Claim[],
  { compose, state, ports }: Container,
): boolean {
  return (
    compose !== undefined &&
    compose.project === owner.project &&
    compose.service === owner.service &&
    !(owner.starts && state === "created") &&
    // Plain Compose may have made it again, on other ports.
    (ports.length === 0 || claimed.length === 0 || meetsAny(ports, claimed))
  );
}
