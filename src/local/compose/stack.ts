// One checkout of a Compose project on one node: its containers, and its claims in the ledger.

import { type Client, collect } from "../../client/client";
import { unlessMissing } from "../../client/errors";
import { pollUntil } from "../../client/time";
import type { Listener } from "../../core/pod/holder";
import { portSet } from "../../core/ports/port-index";
import type { Decision, HeldPort } from "../../core/values";
import { identityOf } from "../../host/files/read";
import { isElsewhere } from "../../host/listeners";
import { hasEnded, thisProcess } from "../../host/processes";
import { namespaceOf, toLabel } from "../../manifest/compose/names";
import { KIND_ANNOTATION, PORTS_ANNOTATION } from "../../manifest/kubernetes/pod-schema";
import type { StoredPod } from "../../protocol/schemas";
import { listWith, Machine, release } from "../machine";
import { OWNER_ANNOTATION, type Owner, ownerOf } from "../owner";
import type { ProjectContainer } from "./config";
import type { Identity } from "./identity";
import type { Compose } from "./program";

const SOURCE = "compose";
/** An agent reports every 2 seconds that the containers' sockets have closed. */
const RELEASE_MS = 6_000;

/** The project's containers. If they turn out to be another checkout's, this one takes another name or stops. */
export async function containersOf(
  compose: Compose,
  identity: Identity,
): Promise<ProjectContainer[]> {
  const containers = await compose.containers(identity.name);
  const other = containers.find(({ folder }) => isElsewhere(folder, compose.folder))?.folder;
  return identity.meet(other && identityOf(other)) ? compose.containers(identity.name) : containers;
}

export class Stack {
  /** Absent if the engine is on another machine. */
  readonly machine: Machine | undefined;
  /** Those that are wanted, as of the last `look`. */
  pods: StoredPod[] = [];
  containers: ProjectContainer[] = [];

  constructor(
    readonly compose: Compose,
    readonly identity: Identity,
    readonly client: Client,
    readonly node: string,
  ) {
    this.machine = compose.isLocal ? new Machine(client, node, compose.engine) : undefined;
  }

  get namespace(): string {
    return namespaceOf(this.identity.name);
  }

  async look(): Promise<void> {
    const { compose, identity } = this;
    const live =
      (await collect(this.client.pods(this.node, { live: true })).catch(unlessMissing)) ?? [];
    const ownPods = (): StoredPod[] =>
      live.filter(
        ({ metadata, status }) =>
          metadata.namespace === this.namespace &&
          status.state !== "Terminating" &&
          metadata.annotations?.[KIND_ANNOTATION] === "ComposeService",
      );
    // Another user's checkout may be on its way up, and two names may make one namespace.
    const rival = ownPods()
      .flatMap((pod) => ownerOf(pod) ?? [])
      .find(
        ({ folder, project }) => isElsewhere(folder, compose.folder) || project !== identity.name,
      );
    identity.meet(rival?.folder);
    this.containers = await containersOf(compose, identity);
    this.pods = ownPods();
  }

  manifest(name: string, service: string, requests: readonly object[]): object {
    const { folder, engine, line } = this.compose;
    const starts = line.command !== "create";
    const owner: Owner = {
      project: this.identity.name,
      folder,
      service,
      engine,
      starts,
      process: thisProcess(),
    };
    const annotations = {
      [KIND_ANNOTATION]: "ComposeService",
      [OWNER_ANNOTATION]: JSON.stringify(owner),
      [PORTS_ANNOTATION]: requests.length > 0 ? requests : undefined,
    };
    return {
      kind: "Pod",
      metadata: { namespace: this.namespace, name, annotations },
      spec: { containers: [{ name: "service", image: "compose" }] },
    };
  }

  /** All or none. Without pods of ours it replaces nothing, so that a checkout which races for the name loses cleanly. */
  admit(
    items: readonly object[],
    listeners: readonly Listener[],
    dryRun?: boolean,
  ): Promise<Decision> {
    return this.client.admit(this.node, listWith(items, listeners), {
      // `apply` may have admitted the project.
      source: this.pods[0]?.status.source ?? SOURCE,
      ...{ dryRun, assumeListeners: true, atomic: true, replace: this.pods.length > 0 },
    });
  }

  /** Replicas are told apart by their count alone, since Compose may skip a number. */
  containerOf(
    pod: StoredPod,
    among: readonly ProjectContainer[] = this.containers,
  ): ProjectContainer | undefined {
    const service = ownerOf(pod)?.service;
    const own = among.filter((each) =>
      service === undefined
        ? pod.metadata.name.replace(/-\d+$/, "") === toLabel(each.service).replace(/-\d+$/, "")
        : each.service === service,
    );
    const stem = toLabel(own[0]?.service ?? "");
    return own[Number(/^-(\d+)$/.exec(pod.metadata.name.slice(stem.length))?.[1] ?? 1) - 1];
  }

  /** Those that have no container, and that no other command is still working on. */
  unused(among?: readonly ProjectContainer[]): StoredPod[] {
    return this.pods.filter((pod) => {
      const { process: by } = ownerOf(pod) ?? {};
      const isOthers = by?.space === thisProcess().space && by.pid !== process.pid && !hasEnded(by);
      return !isOthers && !this.containerOf(pod, among);
    });
  }

  /** On this machine no agent's word is needed that the containers are gone. On another, it waits a while for that. */
  async release(pods: readonly StoredPod[]): Promise<void> {
    const { client, node } = this;
    await release(client, node, pods, false);
    if (pods.some(({ status }) => status.state === "Running")) await this.machine?.clear();
    if (pods.length === 0 || this.machine) return;
    const uids = new Set<unknown>(pods.map(({ metadata }) => metadata.uid));
    const ports = portSet(pods.flatMap(({ status }) => status.ports));
    const lingers = (held: HeldPort): boolean =>
      uids.has(held.holder.uid) ||
      (held.holder.kind === "Listener" && ports.conflicting(held, 1).length > 0);
    const areFree = async (isLate: boolean): Promise<true | undefined> =>
      isLate || !(await collect(client.ports(node))).some(lingers) || undefined;
    await pollUntil(areFree, { timeoutMs: RELEASE_MS, pauseMs: 200 });
  }
}

export function serviceOf(pod: StoredPod): string {
  return ownerOf(pod)?.service ?? pod.metadata.name;
}
